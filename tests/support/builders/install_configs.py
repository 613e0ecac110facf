"""Small install-configs. Nothing contacts their addresses."""

import json

import yaml

SECRETS = ("marker-pull", "marker-ssh", "marker-proxy", "marker-bundle", "marker-libvirt", "marker-mirror")


def ignition(pool):
    """Spaced as no serialiser would, and with what a template engine would trip on."""
    merge = json.dumps([{"source": f"https://192.0.2.5:22623/config/{pool}"}])
    return f'{{ "ignition":{{"version":"3.2.0",  "config":{{"merge":{merge}}}}},\n"note":"{{{{ marker-ign }}}} é"}}\n'


IGNITION = {"control_plane_user_data": ignition("master"), "worker_user_data": ignition("worker")}


def without_nulls(mapping):
    return {key: value for key, value in mapping.items() if value is not None}


def nmstate(address):
    ipv4 = {"enabled": True, "dhcp": False, "address": [{"ip": address, "prefix-length": 24}]}
    return {"interfaces": [{"name": "eno1", "type": "ethernet", "state": "up", "ipv4": ipv4}]}


def host(number, role=None, scheme="redfish-virtualmedia", **fields):
    bmc = {"address": f"{scheme}://198.51.100.{number}", "username": "root", "password": "marker-password"}
    entry = {"name": f"h{number}", "role": role, "bootMACAddress": f"52:54:00:00:0a:{number:02}", "bmc": bmc}
    return without_nulls(entry | fields)


def install_config(hosts=None, *, masters=1, workers=1, top=None, **baremetal):
    """A good one, unless told otherwise. None leaves a key out."""
    platform = {
        "apiVIPs": ["192.0.2.5"],
        "ingressVIPs": ["192.0.2.6"],
        "provisioningNetwork": "Managed",
        "libvirtURI": "qemu+ssh://marker-libvirt@192.0.2.2/system",
        "clusterOSImage": f"http://u:marker-mirror@192.0.2.2/os.qcow2?sha256={'a' * 64}",
        **baremetal,
        "hosts": hosts or [host(1, "master"), host(2, "worker")],
    }
    document = {
        "apiVersion": "v1",
        "baseDomain": "example.test",
        "metadata": {"name": "ocp"},
        "networking": {"machineNetwork": [{"cidr": "192.0.2.0/24"}]},
        "controlPlane": {"name": "master", "replicas": masters},
        "compute": [{"name": "worker", "replicas": workers}],
        "platform": {"baremetal": without_nulls(platform)},
        "pullSecret": '{"auths":{"registry.example.test":{"auth":"marker-pull"}}}',
        "sshKey": "ssh-ed25519 marker-ssh",
        "proxy": {"httpProxy": "http://u:marker-proxy@192.0.2.3:3128"},
        "additionalTrustBundle": "marker-bundle",
    }
    return yaml.safe_dump(without_nulls(document | (top or {})), sort_keys=False).encode()
