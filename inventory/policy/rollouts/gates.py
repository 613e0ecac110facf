"""The checks of a wave's gate that need only the records. The worker adds the HTTP check."""

from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import TypedDict
from uuid import UUID

from inventory.models import RolloutHost, RolloutHostState, Wave
from inventory.policy.rollouts.availability import with_hosts
from inventory.policy.rollouts.host_checks import HEALTH, NODES, POWER, Fault, faults_of, has_node, must_serve

NAMED_HOSTS = 5


class Result(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    # There is no current reading yet, so it has neither passed nor failed.
    WAITING = "waiting"
    # It does not apply to this wave.
    NOT_CHECKED = "not_checked"


class Check(TypedDict):
    name: str
    result: str
    detail: str


def check_of(name: str, result: Result, detail: str) -> Check:
    return {"name": name, "result": result.value, "detail": detail}


def first_few(sentences: Sequence[str]) -> str:
    """Join the sentences about the first few hosts, and count the rest."""
    more = len(sentences) - NAMED_HOSTS
    return " ".join(sentences[:NAMED_HOSTS]) + (f" There are {more} more." if more > 0 else "")


def _current_faults(members: Sequence[RolloutHost]) -> list[Fault]:
    return faults_of(with_hosts(RolloutHost.objects.filter(pk__in=[member.pk for member in members])))


def why_not_back(members: Sequence[RolloutHost]) -> dict[RolloutHost, str]:
    """Say what keeps hosts from giving up their places after their operations. Those that are back are left out."""
    faults = defaultdict[UUID | None, list[str]](list)
    for fault in _current_faults(members) if members else ():
        faults[fault.host.pk].append(str(fault))
    return {member: " ".join(dict.fromkeys(faults[member.host_id])) for member in members if member.host_id in faults}


def is_unknown(member: RolloutHost) -> bool:
    """Return whether only a current reading is missing, as during a failover. That is no failure of the host."""
    faults = _current_faults([member])
    return bool(faults) and not any(fault.known for fault in faults)


def check_wave(wave: Wave) -> list[Check]:
    """Check the hosts that the wave has operated on, except for those that were skipped."""
    ended = with_hosts(
        wave.hosts.filter(state__in=[RolloutHostState.SUCCEEDED, RolloutHostState.FAILED]).order_by("pk")
    )
    touched = [
        member
        for member in ended
        if member.host
        and (member.state == RolloutHostState.SUCCEEDED or (member.operation and member.operation.started_at))
    ]
    faults, serving = faults_of(touched), sum(map(must_serve, touched))
    return [
        *([_check_canary(ended)] if wave.canary else []),
        _check(POWER, faults, serving, "Hosts that are on", "No host of this wave is meant to be running."),
        _check(HEALTH, faults, len(touched), "Hosts with no new or critical problem", "No host was operated on."),
        _check(
            NODES,
            faults,
            sum(map(has_node, touched)),
            "Nodes that are Ready",
            "No running host of this wave is in a cluster with a kubeconfig.",
        ),
    ]


def _check_canary(ended: Sequence[RolloutHost]) -> Check:
    """Fail for any failed host, whatever `max_failures` allows. Its host may be up, as after a refused image."""
    if failed := [member for member in ended if member.state == RolloutHostState.FAILED]:
        return check_of("canary", Result.FAILED, first_few([f"{each} failed: {each.error_detail}" for each in failed]))
    if not ended:
        return check_of("canary", Result.NOT_CHECKED, "Every host of the canary was skipped.")
    return check_of("canary", Result.PASSED, f"Operations that succeeded: {len(ended)}.")


def _check(name: str, faults: Sequence[Fault], checked: int, passed: str, not_checked: str) -> Check:
    if found := sorted((fault for fault in faults if fault.check == name), key=lambda fault: not fault.known):
        result = Result.FAILED if found[0].known else Result.WAITING
        return check_of(name, result, first_few([str(fault) for fault in found]))
    if not checked:
        return check_of(name, Result.NOT_CHECKED, not_checked)
    return check_of(name, Result.PASSED, f"{passed}: {checked}.")
