"""What a board swap makes of a node's ports and port groups. `replaced` is the host's `replaced_macs`."""

from typing import Any

Json = dict[str, Any]
Replaced = dict[str, str | None]


def successors(before: list[str], after: list[str]) -> Replaced:
    """Pair the MACs that went with those that came, in their order. One with no successor maps to None."""
    new = iter(mac for mac in after if mac not in before)
    return {mac: next(new, None) for mac in before if mac not in after}


def ports_after(ports: list[Json], replaced: Replaced, boot_mac: str | None) -> list[Json]:
    """Return the ports with their new addresses. A port goes if its MAC has no successor, or that has a port."""
    taken, kept = {port["address"] for port in ports}, []
    for port in ports:
        if port["address"] not in replaced:
            kept.append(port)
        elif (mac := replaced[port["address"]]) and mac not in taken:
            taken.add(mac)
            boots = mac == boot_mac and not port.get("portgroup_uuid")
            kept.append(port | {"address": mac} | ({"pxe_enabled": True} if boots else {}))
    return kept


def portgroups_after(groups: list[Json], replaced: Replaced) -> list[Json]:
    """Return the port groups with their new addresses. A bond usually has the MAC of one of its members."""
    return [group | {"address": replaced.get(group.get("address") or "") or group.get("address")} for group in groups]


def parts_after(parts: Json, replaced: Replaced, boot_mac: str | None) -> Json:
    """Return a node's snapshot as it is once its ports have followed."""
    if not replaced or "ports" not in parts:
        return parts
    groups = portgroups_after(parts.get("portgroups", []), replaced)
    return parts | {"ports": ports_after(parts["ports"], replaced, boot_mac), "portgroups": groups}
