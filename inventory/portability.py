"""What a node asks of the Ironic that holds it, and what another Ironic lacks of that."""

from typing import Any

from inventory import node_states
from inventory.encryption import MASK
from inventory.models import DriftKind, Host, HostState, Ironic, drift_of
from inventory.routing import lacking, lacking_conductor

Json = dict[str, Any]

# Without these the machine could not be run as before. For the rest, the target's default will do.
ESSENTIAL_INTERFACES = ("boot", "deploy", "management", "network", "power", "storage")
OPTIONAL_INTERFACES = ("bios", "console", "firmware", "inspect", "raid", "rescue", "vendor")
# Adoption with any other deploy interface may eject media or change secure boot.
ADOPTION_INTERFACE = "ramdisk"
HARMLESS_DEPLOY_INTERFACES = ("fake", "noop")

# The fields that a move carries over, each with the API minor version that brought it, if later than our floor.
NODE_FIELDS = dict.fromkeys(
    ("description", "extra", "lessee", "network_data", "properties", "resource_class", "retired", "retired_reason"), 0
) | {"shard": 82, "disable_power_off": 95, "instance_name": 104}
PORT_FIELDS = dict.fromkeys(
    (
        "uuid",
        "address",
        "extra",
        "is_smartnic",
        "local_link_connection",
        "physical_network",
        "portgroup_uuid",
        "pxe_enabled",
    ),
    0,
) | {"name": 88, "description": 97, "vendor": 100, "category": 101, "available_for_dynamic_portgroup": 111}
PORTGROUP_FIELDS = dict.fromkeys(
    ("uuid", "address", "extra", "mode", "name", "properties", "standalone_ports_supported"), 0
) | {"physical_network": 102, "category": 103}
ALLOCATION_FIELDS = dict.fromkeys(("uuid", "extra", "name", "owner", "resource_class", "traits"), 0)
_DEFAULTS = {"disable_power_off": False, "available_for_dynamic_portgroup": True}


def carried(record: Json, fields: dict[str, int]) -> Json:
    """Those of the fields that say something."""
    return {field: record[field] for field in fields if record.get(field) not in (None, _DEFAULTS.get(field))}


def password_key(node: Json) -> str | None:
    """Where the node keeps its BMC's password, if it has one."""
    family = "redfish" if node["driver"] == "idrac" else node["driver"]
    key = f"{family}_password"
    return key if node["driver_info"].get(key) == MASK else None


def needs_of(snapshot: Json) -> Json:
    node, ports = snapshot["node"], snapshot.get("ports", [])
    records = [(node, NODE_FIELDS), *((port, PORT_FIELDS) for port in ports)]
    records += [(group, PORTGROUP_FIELDS) for group in snapshot.get("portgroups", [])]
    used = [(fields[field], field) for record, fields in records for field in carried(record, fields)]
    minor, field = max(used, default=(0, ""))
    ties = {
        "it is the child of another node": node.get("parent_node"),
        "it boots from volumes": node.get("storage_interface") not in (None, "noop", "fake"),
        "a Neutron port is attached to it": any(
            (port.get("internal_info") or {}).get("tenant_vif_port_id") for port in ports
        ),
    }
    return {
        "driver": node["driver"],
        "interfaces": {kind: node[f"{kind}_interface"] for kind in ESSENTIAL_INTERFACES},
        "api": {"minor": minor, "field": field},
        "ties": [tie for tie, holds in ties.items() if holds],
    }


def may_be_running(host: Host) -> bool:
    """Then its node is rebuilt as `active`. That keeps a system safe that someone deployed behind our back."""
    if host.state == HostState.FAILED:
        return host.node_state == "active"
    return host.state == HostState.PROVISIONED or not node_states.agrees(host.state, host.node_state or "manageable")


def _doubts(host: Host) -> list[str]:
    """Signs that someone else runs the machine, so that a new node would be a second owner."""
    doubts = [f"It is the same machine as {host.twin}."] if host.twin else []
    for drift in drift_of(host):
        elsewhere = drift.kind == DriftKind.DUPLICATE and drift.ironic_id != host.ironic_id
        tampered = drift.kind == DriftKind.CHANGED and node_states.agrees(host.state, host.node_state or "")
        doubts += [drift.detail] if elsewhere or tampered else []
    return doubts


def obstacles(host: Host, needs: Json, target: Ironic, *, running: bool | None = None) -> list[str]:
    """Why the target could not take the host, by our records. `needs` is empty for a host that has had no node."""
    problems = [f"The node cannot leave its Ironic: {tie}." for tie in needs.get("ties", [])]
    problems += _doubts(host)
    if host.agent_only:
        problems.append("It has no BMC credentials, and its agent answers to one Ironic alone. Set them.")
    elif not host.recoverable:
        problems.append("Ironyard lacks its BMC password, which Ironic never gives back. Set it.")
    lacks = _lacks(host, needs, target)
    driver = needs.get("driver") or (host.bmc.needs.driver if host.bmc else "")
    running = may_be_running(host) if running is None else running
    harmless = needs.get("interfaces", {}).get("deploy") in HARMLESS_DEPLOY_INTERFACES
    if (
        running
        and not harmless
        and driver in target.drivers
        and ADOPTION_INTERFACE not in target.offers(driver, "deploy")
    ):
        lacks.append(f"does not offer the {ADOPTION_INTERFACE} deploy interface, which adoption needs to spare the BMC")
    return problems + [f"{target} {lack}." for lack in lacks]


def _lacks(host: Host, needs: Json, target: Ironic) -> list[str]:
    if not needs:
        return list(filter(None, [lacking(target, host)]))
    driver = needs["driver"]
    if driver not in target.drivers:
        return [f"does not offer the {driver} driver"]
    lacks = [
        f"does not offer the {name} {kind} interface"
        for kind, name in needs["interfaces"].items()
        if name not in target.offers(driver, kind)
    ]
    if int((target.api_version or "1.0").partition(".")[2]) < needs["api"]["minor"]:
        lacks.append(
            f"offers API {target.api_version}, and the field {needs['api']['field']} needs 1.{needs['api']['minor']}"
        )
    return lacks + list(filter(None, [lacking_conductor(target, driver, host.conductor_group)]))
