"""All that a host is outside Ironyard, flattened so that two moments can be compared path by path."""

NUDGE = "test/nudge"
# Ironic's periodic tasks write none of these.
NODE_FIELDS = [
    "uuid",
    "name",
    "driver",
    "driver_info",
    "properties",
    "instance_info",
    "instance_uuid",
    "extra",
    "network_data",
    "provision_state",
    "maintenance",
    "protected",
    "automated_clean",
    "disable_power_off",
    "owner",
    "lessee",
    "resource_class",
    "conductor_group",
]
METADATA = ("uid", "labels", "annotations", "finalizers", "ownerReferences", "deletionTimestamp")


def flatten(value, path=""):
    if not isinstance(value, dict | list):
        return {} if value is None else {path: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, part in parts for at, leaf in flatten(part, f"{path} {key}".lstrip()).items()}


def _document(found):
    metadata = {key: found["metadata"].get(key) for key in METADATA}
    (metadata["annotations"] or {}).pop(NUDGE, None)
    status = {key: value for key, value in found.get("status", {}).items() if key != "lastUpdated"}
    status["conditions"] = {each["type"]: each["status"] for each in status.get("conditions", [])}
    # It follows Ironic's power sync, which may come during any step.
    status["conditions"].pop("Healthy", None)
    return {"metadata": metadata, "spec": found["spec"], "status": status}


def _node(ironic, uuid):
    reply = ironic.request("GET", f"nodes/{uuid}")
    if reply.status_code == 404:
        return None
    node = {key: value for key, value in reply.json().items() if key in NODE_FIELDS or key.endswith("_interface")}
    ports = ironic.request("GET", f"nodes/{uuid}/ports/detail").json()["ports"]
    return node | {"ports": {port["address"]: port["pxe_enabled"] for port in ports}}


def snapshot(metal3, ironics, machine):
    resource, hardware_data = metal3.get(machine.name), metal3.hardware_data(machine.name)
    nodes = filter(None, (_node(ironic, resource["status"]["provisioning"]["ID"]) for ironic in ironics))
    return flatten(
        {
            "resource": _document(resource),
            "hardwaredata": hardware_data and _document(hardware_data),
            "secret": _document(metal3.kube.get(f"{metal3.secrets}/{machine.name}-bmc") | {"spec": None}),
            "node": next(nodes),
            "machine": {fact: getattr(machine, fact)() for fact in ("power", "running", "disks", "media")},
        }
    )


def changes(before, after):
    """Each is `added`, `removed` or `changed` and a path, with the two values. Go leaves out what is false or zero."""
    return {
        f"{'added' if path not in before else 'removed' if path not in after else 'changed'} {path}": (
            before.get(path),
            after.get(path),
        )
        for path in sorted(before | after)
        if before.get(path) != after.get(path) and (before.get(path), after.get(path)) != (False, None)
    }
