"""Finds what a node needs from the Ironic that holds it, and what another Ironic lacks of that."""

from typing import Any

from inventory.models import DriftKind, Host, HostArchive, HostState, Ironic, drift_of
from inventory.nodes import masked_values, node_secrets
from inventory.nodes.instance_claims import describe_foreign_claim, is_claimed_elsewhere
from inventory.nodes.network_interfaces import NEUTRON_INTERFACES, chosen_interface, vifs_of
from inventory.nodes.next_boot import boot_needs_of, boot_obstacles
from inventory.policy.address_spaces import address_obstacle
from inventory.policy.drift import node_agrees
from inventory.policy.routing import lacking, lacking_conductor

Json = dict[str, Any]

# Without these the machine could not be run as before. For the rest, the target's default will do.
ESSENTIAL_INTERFACES = ("boot", "deploy", "management", "network", "power", "storage")
OPTIONAL_INTERFACES = ("bios", "console", "firmware", "inspect", "raid", "rescue", "vendor")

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
    """Return those of the record's fields that are set to something other than their default."""
    return {field: record[field] for field in fields if record.get(field) not in (None, _DEFAULTS.get(field))}


def needs_of(snapshot: Json) -> Json:
    node, ports = snapshot["node"], snapshot.get("ports", [])
    records = [(node, NODE_FIELDS), *((port, PORT_FIELDS) for port in ports)]
    records += [(group, PORTGROUP_FIELDS) for group in snapshot.get("portgroups", [])]
    used = [(fields[field], field) for record, fields in records for field in carried(record, fields)]
    minor, field = max(used, default=(0, ""))
    ties = {
        "it is the child of another node": node.get("parent_node"),
        "it has child nodes": snapshot.get("children"),
        "it boots from volumes": node.get("storage_interface") not in (None, "noop", "fake"),
        "a Neutron port is attached to it": vifs_of(snapshot),
    }
    return {
        "driver": node["driver"],
        "interfaces": {kind: node[f"{kind}_interface"] for kind in ESSENTIAL_INTERFACES},
        "api": {"minor": minor, "field": field},
        "ties": [tie for tie, holds in ties.items() if holds],
        "children": [child["uuid"] for child in snapshot.get("children", [])],
        "vifs": vifs_of(snapshot),
        "password": node_secrets.has_password(node),
        "secrets": node_secrets.other_secrets(node),
        "masked_driver_info": sorted(masked_values.masked_keys(node["driver_info"])),
        "masked_boot": masked_values.masked_boot_values(node),
        "has_ports": bool(ports),
        **boot_needs_of(node),
    }


def may_be_running(host: Host) -> bool:
    """Return whether the machine may run a system, so that its node must be rebuilt as `active`.

    That also keeps a system safe that someone deployed without Ironyard.
    """
    if host.state == HostState.FAILED:
        return host.node_state == "active"
    return host.state == HostState.PROVISIONED or not node_agrees(host.state, host.node_state or "manageable")


def _signs_of_another_owner(host: Host) -> list[str]:
    """List the signs that someone else runs the machine, so that a new node would be a second owner."""
    signs = [f"It is the same machine as {host.twin}."] if host.twin else []
    for drift in drift_of(host):
        elsewhere = drift.kind == DriftKind.DUPLICATE and drift.ironic_id != host.ironic_id
        tampered = drift.kind == DriftKind.CHANGED and node_agrees(host.state, host.node_state or "")
        signs += [drift.detail] if elsewhere or tampered else []
    if is_claimed_elsewhere(host) and (claimed := describe_foreign_claim(host.instance_uuid)) not in signs:
        signs.append(claimed)
    return signs


def obstacles(host: Host, needs: Json, target: Ironic, *, running: bool | None = None) -> list[str]:
    """List why the target could not take the host, by our records. `needs` is empty for a host that has had no node."""
    problems = [f"The node cannot leave its Ironic: {tie}." for tie in needs.get("ties", [])]
    problems += _signs_of_another_owner(host)
    problems += filter(None, [address_obstacle(host, target)])
    if host.agent_only:
        problems.append("It has no BMC credentials, and its agent answers to one Ironic alone. Set them.")
    elif host.lacks_password or (needs.get("password") and not host.bmc_password_sealed):
        problems.append("Ironyard lacks its BMC password, which Ironic never gives back. Set it.")
    running = may_be_running(host) if running is None else running
    problems += _masked(host, needs, target, running)
    lacks = _lacks(host, needs, target, running)
    if running:
        problems += boot_obstacles(host, needs, target)
    return problems + [f"{target} {lack}." for lack in lacks]


def _masked(host: Host, needs: Json, target: Ironic, running: bool) -> list[str]:
    """Name the values, other than the BMC password, that Ironic masks and that the copy cannot do without."""
    problems = []
    if keys := node_secrets.unsupplied(needs.get("secrets", []), host.ironic, target):
        problems.append(
            f"Its driver needs {', '.join(keys)}, which Ironic never gives back. "
            f"Add each to the Default driver_info of {host.ironic or target}."
        )
    if running and needs.get("masked_boot") and (keys := _unknown_boot_values(host)):
        problems.append(
            f"It runs from memory, and Ironic masks a secret in its {', '.join(keys)}, so another Ironic could not "
            "boot it again. Give the node a value with no secret in it, or provision the host through Ironyard."
        )
    return problems


def _unknown_boot_values(host: Host) -> list[str]:
    archive = HostArchive.objects.only("snapshot_sealed", "deployment_sealed").filter(host=host).first()
    if not (archive and (node := archive.snapshot.get("node"))):
        return []
    known = {
        "instance_info": masked_values.restored(node["instance_info"], archive.deployment),
        "driver_info": node["driver_info"] | (host.ironic.driver_info if host.ironic else {}),
    }
    return masked_values.masked_boot_values(node | known)


def _lacks(host: Host, needs: Json, target: Ironic, running: bool) -> list[str]:
    if not needs:
        return list(filter(None, [lacking(target, host)]))
    driver = needs["driver"]
    if driver not in target.drivers:
        return [f"does not offer the {driver} driver"]
    network = chosen_interface(target, driver, needs["interfaces"]["network"], running=running)
    advice = ". Set its network interface to one that it offers" if network in NEUTRON_INTERFACES else ""
    lacks = [
        f"does not offer the {name} {kind} interface{advice if kind == 'network' else ''}"
        for kind, name in (needs["interfaces"] | {"network": network}).items()
        if name not in target.offers(driver, kind)
    ]
    if int((target.api_version or "1.0").partition(".")[2]) < needs["api"]["minor"]:
        lacks.append(
            f"offers API {target.api_version}, and the field {needs['api']['field']} needs 1.{needs['api']['minor']}"
        )
    return lacks + list(filter(None, [lacking_conductor(target, driver, host.conductor_group)]))
