"""Running hosts as rows, with all that a warm copy is built from."""

from inventory.services.hosts.snapshots import store_snapshot

INTERFACES = {
    "boot": "ipxe",
    "deploy": "direct",
    "management": "redfish",
    "network": "noop",
    "power": "redfish",
    "storage": "noop",
}
NODE = {"driver": "redfish", "driver_info": {}, "instance_info": {}} | {
    f"{kind}_interface": name for kind, name in INTERFACES.items()
}
WITHOUT_NOOP = {"redfish": {kind: [name] for kind, name in INTERFACES.items()}}
DRIVERS = {"redfish": WITHOUT_NOOP["redfish"] | {"management": ["noop", "redfish"]}}


def host_to_copy(records, ironic, name="h"):
    host = records.host(name, state="provisioned", ironic=ironic)
    host.node_state, host.observed_generation = "active", host.generation
    store_snapshot(host, {"node": NODE | {"extra": {}}})
    host.save()
    return host
