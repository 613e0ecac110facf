"""Nodes that another client of a lab Ironic made or changed."""

from inventory.models import Host
from tests.support.waiting import wait_for


def call(ironic, method, path, body=None):
    reply = ironic.request(method, path, body)
    assert reply.ok, reply.text
    return reply.json() if reply.content else None


def patch(ironic, node, **values):
    changes = [{"op": "add", "path": f"/{path.replace('__', '/')}", "value": value} for path, value in values.items()]
    return call(ironic, "PATCH", f"nodes/{node}", changes)


def someone_elses_running_node(fleet, name="legacy-1"):
    ironic, machine = fleet.lab.ironics["ams-1"], fleet.machines.take()
    machine.install()
    document = {"name": name, "driver": "redfish", "boot_interface": "redfish-virtual-media", "extra": {"team": "db"}}
    document |= {"driver_info": machine.driver_info | ironic.driver_info}
    document |= {"instance_info": {"root_device": {"serial": f"s== {machine.hardware.disks[1]['serial']}"}}}
    node = call(ironic, "POST", "nodes", document)["uuid"]
    call(ironic, "POST", "ports", {"node_uuid": node, "address": machine.boot_mac})
    for verb, state in [("manage", "manageable"), ("adopt", "active")]:
        wait_for(lambda: ironic.request("PUT", f"nodes/{node}/states/provision", {"target": verb}).ok)  # noqa: B023
        wait_for(lambda: call(ironic, "GET", f"nodes/{node}")["provision_state"] == state)  # noqa: B023
    return wait_for(Host.objects.filter(name=name, state="provisioned", boot_mac=machine.boot_mac).first), machine
