"""Plans `configure` and `burn_in` from Ironyard's records: what changes, whether it reboots, and whether it erases.

An accepted request keeps its plan. Its steps apply only its `wanted`, and reboot or erase only if it says so.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from inventory.base.errors import Conflict, IronyardError
from inventory.models import Host, HostState, Profile, Reading
from inventory.models.profiles import PARTS
from inventory.policy.configuration import PART_TITLES, compare, stated_parts
from inventory.policy.configuration_checks import (
    configuration_refusal,
    erasure_refusal,
    parts_to_change,
    support_refusal,
)
from inventory.policy.profile_choice import ProfileChoice, choices_of

Json = dict[str, Any]

SERVICE_FAILED = "service failed"
BURN_IN_TESTS = {"cpu_seconds": "CPUs", "memory_seconds": "memory", "gpu_seconds": "GPUs", "disk_seconds": "disks"}
NO_CANCELLING = "A flash that has begun cannot be cancelled."


def wanted_of(profile: Profile) -> Json:
    """Return what the profile states, as an operation's plan holds it."""
    return {name: value for name, value in (profile.wanted | {"burn_in": profile.burn_in}).items() if value}


def plan_configurations(hosts: Sequence[Host], params: Json) -> list[Json | IronyardError]:
    readings = Reading.objects.prefetch_related("registry").in_bulk([host.pk for host in hosts])
    return _each(hosts, lambda host, choice: _configuration(host, params, choice, readings.get(host.pk)))


def plan_burn_ins(hosts: Sequence[Host], params: Json) -> list[Json | IronyardError]:
    return _each(hosts, lambda host, choice: _burn_in(host, params, choice))


def _each(hosts: Sequence[Host], plan: Callable[[Host, ProfileChoice], Json]) -> list[Json | IronyardError]:
    choices, found = choices_of(hosts), list[Json | IronyardError]()
    for host in hosts:
        try:
            found.append(plan(host, choices[host.pk]))
        except Conflict as refused:
            found.append(refused)
    return found


def _stated(host: Host, params: Json, choice: ProfileChoice, names: Sequence[str]) -> tuple[Json, str | None]:
    """Return what is wanted under these names, and the profile that states it unless the params do."""
    if given := {name: params[name] for name in names if params.get(name)}:
        return given, None
    if not (profile := params.get("profile") or choice.profile):
        why = f": {choice.conflict}" if choice.conflict else " has no profile. Name one on the host, or in the request."
        raise Conflict(f"{host}{why}", code="profile_conflict" if choice.conflict else "no_profile")
    return {name: value for name, value in wanted_of(profile).items() if name in names}, profile.name


def _configuration(host: Host, params: Json, choice: ProfileChoice, reading: Reading | None) -> Json:
    parts = params.get("parts", PARTS)
    stated, profile = _stated(host, params, choice, PARTS) if parts else ({}, None)
    wanted, notes = {part: stated[part] for part in parts if part in stated}, list[str]()
    left_out = ""
    if "raid" in parts_to_change(wanted, reading) and (refused := erasure_refusal(host, "building RAID")):
        if "parts" in params or not profile or len(wanted) == 1:
            raise refused
        del wanted["raid"]
        notes.append(left_out := "RAID is left out, because it is not built on a running or protected host.")
    if refused := configuration_refusal(host, wanted, reading):
        raise refused

    changing = parts_to_change(wanted, reading)
    changes = list(_changes(wanted, reading))
    if params.get("refresh") and (reread := [part for part in stated_parts(wanted) if part != "raid"]):
        for part in reread:
            if refused := support_refusal(host, part, wanted, reading):
                raise refused
        changing += reread
        changes.append("The BMC is read again, and whatever differs then is applied.")
    if host.running and host.node_state == SERVICE_FAILED:
        changes.insert(0, "The node's last servicing failed. It is returned to active, which restarts the machine.")
    if "raid" in changing:
        _require_consent(host, params, "Building RAID")
        notes.append("The disks are inspected again afterwards, and root device hints that no longer fit are replaced.")
    if "firmware" in changing:
        notes.append(NO_CANCELLING)
    if host.state == HostState.FAILED:
        notes.append("The host is failed now, and becomes enrolled.")
    if changes and host.running:
        notes.append("The running system gets no shutdown. Drain it first.")
    return {
        "wanted": wanted,
        "profile": profile,
        "changes": changes,
        "notes": notes,
        "reboots": bool(changes),
        "erases": "raid" in changing,
        "cancellable": "firmware" not in changing,
        "running": host.running,
        "left_out": left_out,
    }


def _changes(wanted: Json, reading: Reading | None) -> Iterator[str]:
    comparison = compare(wanted, reading)
    for part in PARTS:
        yield from map(str, comparison.of(part))
        if part == "raid" and part in comparison.unread:
            yield "RAID is not known, because Ironic records only what it has built. It is built anew."
        elif part in comparison.unread:
            yield f"{PART_TITLES[part]}: not read yet. The BMC is read first, and whatever differs is applied."


def _require_consent(host: Host, params: Json, work: str) -> None:
    if params.get("erase") is False:
        raise Conflict(
            f'{work} would erase the disks of {host}, and the request says "erase": false. Leave one of them out.',
            code="would_erase",
        )


def _burn_in(host: Host, params: Json, choice: ProfileChoice) -> Json:
    wanted, profile = _stated(host, params, choice, ["burn_in"])
    if not wanted:
        raise Conflict(f"The profile {profile} has no burn-in. Add one, or give the tests' times.", code="no_burn_in")
    tests = wanted["burn_in"]
    if erases := "disk_seconds" in tests:
        if refused := erasure_refusal(host, "the disk test"):
            raise refused
        _require_consent(host, params, "The disk test")
    return {
        "wanted": wanted,
        "profile": profile,
        "changes": [f"Stress the {part} for {tests[key]:,} s." for key, part in BURN_IN_TESTS.items() if key in tests],
        "notes": ["The disk test overwrites every disk."] if erases else [],
        "reboots": True,
        "erases": erases,
        "cancellable": True,
    }
