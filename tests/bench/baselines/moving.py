"""A script that moves a running node with no BMC write. It records nothing, checks nothing, and cannot resume."""

from uuid import uuid4

from deploy.lab.manifest import BMC_PASSWORD

NODE_FIELDS = (
    "uuid",
    "name",
    "driver",
    "boot_interface",
    "deploy_interface",
    "properties",
    "extra",
    "resource_class",
    "automated_clean",
)
PORT_FIELDS = ("uuid", "address", "node_uuid", "pxe_enabled", "extra")
# With the `ramdisk` interface, adoption writes nothing to the BMC. It demands an ISO, and never fetches it.
HARMLESS = {"instance_info": {"deploy_interface": "ramdisk", "boot_iso": "http://127.0.0.1:9/none.iso"}}


def running_node(machine, driver_info):
    """As the script would have read it."""
    node = dict.fromkeys(NODE_FIELDS) | {
        "uuid": str(uuid4()),
        "name": machine.name,
        "driver": "redfish",
        "boot_interface": "redfish-virtual-media",
        "deploy_interface": "direct",
        "driver_info": driver_info | machine.driver_info,
        "properties": {"capabilities": "boot_mode:uefi"},
        "extra": {},
        "instance_info": {},
        "protected": True,
    }
    return {"node": node, "ports": [{"address": machine.boot_mac, "node_uuid": node["uuid"]}], "portgroups": []}


def read(source, uuid):
    return {
        "node": source.get(f"nodes/{uuid}"),
        "ports": source.get("ports", node=uuid, detail="true")["ports"],
        "portgroups": source.get("portgroups", node=uuid, detail="true")["portgroups"],
    }


def build(target, record, **afterwards):
    node = record["node"]
    document = {field: node[field] for field in NODE_FIELDS} | HARMLESS | {"maintenance": True}
    target.write("POST", "nodes", document | {"driver_info": node["driver_info"] | {"redfish_password": BMC_PASSWORD}})
    for collection in ("portgroups", "ports"):
        for part in record[collection]:
            target.write("POST", collection, {field: part[field] for field in PORT_FIELDS if field in part})
    target.transition(node["uuid"], "manage", "manageable")
    target.transition(node["uuid"], "adopt", "active")
    wanted = {field: node[field] for field in (*HARMLESS, "protected")} | afterwards
    patch = [{"op": "add", "path": f"/{field}", "value": value} for field, value in wanted.items()]
    target.write("PATCH", f"nodes/{node['uuid']}", patch)


def adopt(target, record):
    """The half that is left when the source is dead."""
    build(target, record, maintenance=False)


def migrate(source, target, uuid):
    source.write("PUT", f"nodes/{uuid}/maintenance", {"reason": "moving"})
    build(target, read(source, uuid))
    source.write("PATCH", f"nodes/{uuid}", [{"op": "add", "path": "/protected", "value": False}])
    source.write("DELETE", f"nodes/{uuid}")
    target.write("DELETE", f"nodes/{uuid}/maintenance")
