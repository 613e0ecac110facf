"""A script that takes a machine from nothing to a deployed image, with openstacksdk."""

import time

import openstack

# The fastest of 0.2, 0.5, 1 and 2, which is what the SDK's own waits take.
POLL_SECONDS = 0.5
MOST_POLLS = 2000


def connect(url):
    options = {"auth_type": "none", "baremetal_endpoint_override": url, "api_timeout": 120}
    connection = openstack.connect(load_yaml_config=False, load_envvars=False, **options)
    connection.session.session.trust_env = False
    list(connection.baremetal.drivers())
    return connection.baremetal


def _transition(baremetal, node, verb, goal, **options):
    baremetal.set_node_provision_state(node, verb, **options)
    for _ in range(MOST_POLLS):
        time.sleep(POLL_SECONDS)
        seen = baremetal.get_node(node.id, fields=["uuid", "provision_state", "last_error"])
        assert not seen.last_error, seen
        if seen.provision_state == goal:
            return
    raise TimeoutError(f"Node {node.name} is still in {seen.provision_state}.")


def provision(baremetal, machine, driver_info, image, user_data):
    node = baremetal.create_node(
        name=machine.name,
        driver="redfish",
        boot_interface="redfish-virtual-media",
        driver_info=driver_info | machine.driver_info,
        properties={"capabilities": "boot_mode:uefi"},
    )
    baremetal.create_port(node_id=node.id, address=machine.boot_mac)
    _transition(baremetal, node, "manage", "manageable")
    _transition(baremetal, node, "provide", "available")
    wanted = {"image_source": image.url, "image_checksum": image.checksum, "image_disk_format": image.format}
    baremetal.patch_node(node, [{"op": "add", "path": "/instance_info", "value": wanted}])
    drive = {"user_data": user_data, "meta_data": {"hostname": machine.name}}
    _transition(baremetal, node, "active", "active", config_drive=drive)
