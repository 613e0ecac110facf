"""Matches Nodes with machines, with no database or network. Where it is unsure, it links nothing and says why."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from inventory.workload.identities import MachineIdentity
from inventory.workload.nodes import KubeNode

UUID_LABEL = "metal3.io/uuid"
SIGNS = {
    "system_uuid": "system UUID",
    "provider_id": "provider ID",
    "label": f"label {UUID_LABEL}",
    "name": "name",
    "address": "address",
}
# What firmware reports when nobody has set one.
_STOCK_UUIDS = {UUID(int=0), UUID(int=2**128 - 1), UUID("00020003-0004-0005-0006-000700080009")}
MOST_NAMES_LISTED = 5

# A sign, and the value that a machine and a Node must share.
Key = tuple[str, str]


@dataclass
class Matches:
    # By host id: its Node, and the sign that showed it.
    links: dict[str, tuple[KubeNode, str]] = field(default_factory=dict)
    # Why there is no link in spite of a sign: by host id, and by the Node's name.
    machine_conflicts: dict[str, str] = field(default_factory=dict)
    node_conflicts: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Tier:
    of_machine: Callable[[MachineIdentity], list[Key]]
    of_node: Callable[[KubeNode], list[Key]]
    strong: bool = False


def _system_uuid(text: str) -> str:
    """Normalise a system UUID across both byte orders, on which firmware and kernels disagree. A stock one gives ""."""
    try:
        spellings = {UUID(text), UUID(bytes_le=UUID(text).bytes)}
    except ValueError:
        return ""
    return "" if spellings & _STOCK_UUIDS else str(min(spellings))


def _strong_of_machine(machine: MachineIdentity) -> list[Key]:
    by_id = [(sign, each) for sign in ("provider_id", "label") for each in machine.ids]
    return [("system_uuid", _system_uuid(machine.system_uuid)), ("provider_id", machine.resource), *by_id]


def _strong_of_node(node: KubeNode) -> list[Key]:
    """Return the Node's strong signs. A provider ID ends in a UUID, or is metal3://namespace/host/machine."""
    scheme, _, path = node.provider_id.lower().partition("://")
    return [
        ("system_uuid", _system_uuid(node.system_uuid)),
        ("provider_id", path.rpartition("/")[2]),
        ("provider_id", path.rpartition("/")[0] if scheme == "metal3" else ""),
        ("label", node.labels.get(UUID_LABEL, "").lower()),
    ]


def _by_address(holder: MachineIdentity | KubeNode) -> list[Key]:
    return [("address", address) for address in holder.addresses]


_TIERS = (
    _Tier(_strong_of_machine, _strong_of_node, strong=True),
    _Tier(lambda machine: [("name", machine.name)], lambda n: [("name", n.name), ("name", n.name.partition(".")[0])]),
    _Tier(_by_address, _by_address),
)


def match(machines: Sequence[MachineIdentity], nodes: Sequence[KubeNode]) -> Matches:
    """Link machines and Nodes, by the strongest signs first. A weaker sign never overrides a link or a conflict."""
    found = Matches()
    for tier in _TIERS:
        pairs = _pairs(tier, machines, nodes)
        nodes_of, machines_of = defaultdict(list), defaultdict(list)
        for machine, node, _ in pairs:
            nodes_of[machine.host_id].append(node.name)
            machines_of[node.name].append(machine.name)
        for machine, node, sign in pairs:
            conflict = _ambiguity(machine, node, sign, nodes_of[machine.host_id], machines_of[node.name])
            if conflict := conflict or ("" if tier.strong else _contradiction(machine, node, sign)):
                found.machine_conflicts.setdefault(machine.host_id, conflict)
                found.node_conflicts.setdefault(node.name, conflict)
            else:
                found.links[machine.host_id] = (node, sign)
        machines = [each for each in machines if each.host_id not in nodes_of]
        nodes = [each for each in nodes if each.name not in machines_of]
    return found


def _pairs(
    tier: _Tier, machines: Sequence[MachineIdentity], nodes: Sequence[KubeNode]
) -> list[tuple[MachineIdentity, KubeNode, str]]:
    holders = defaultdict(list)
    for machine in machines:
        for key in tier.of_machine(machine):
            holders[key].append(machine)
    pairs: dict[tuple[str, str, str], tuple[MachineIdentity, KubeNode, str]] = {}
    for node in nodes:
        for sign, value in tier.of_node(node):
            for machine in holders.get((sign, value), []) if value else []:
                pairs.setdefault((node.name, machine.name, machine.host_id), (machine, node, sign))
    return [pairs[key] for key in sorted(pairs)]


def _ambiguity(
    machine: MachineIdentity, node: KubeNode, sign: str, its_nodes: list[str], its_machines: list[str]
) -> str:
    if len(its_nodes) > 1:
        return f"The Nodes {_listed(its_nodes)} all match {machine.name}. Delete those that are out of date."
    if len(its_machines) > 1:
        weak = sign in ("name", "address")
        advice = f"Label it {UUID_LABEL} with its host's id." if weak else "Correct the sign that is wrong."
        return f"Node {node.name} matches the machines {_listed(its_machines)}. {advice}"
    return ""


def _contradiction(machine: MachineIdentity, node: KubeNode, sign: str) -> str:
    ours, theirs = _system_uuid(machine.system_uuid), _system_uuid(node.system_uuid)
    if not (ours and theirs):
        return ""
    return (
        f"Node {node.name} has the {SIGNS[sign]} of {machine.name}, but another system UUID. If it is this machine, "
        f"label it {UUID_LABEL}={machine.host_id}."
    )


def _listed(names: list[str]) -> str:
    return ", ".join(names[:MOST_NAMES_LISTED]) + (" and more" if len(names) > MOST_NAMES_LISTED else "")
