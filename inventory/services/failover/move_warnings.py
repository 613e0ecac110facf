"""Finds risks: signs that a host's move may fail.

A risk counts against readiness and fails a dry run. Unlike an obstacle of `portability`, it is not certain, so a real
move still tries.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Max

from inventory.models import Event, Host, HostArchive, Ironic, Step, StepState
from inventory.nodes import next_boot
from inventory.nodes.masked_values import unmasked
from inventory.nodes.node_fields import stamp_of
from inventory.policy.moves import bmc_fencing, portability
from inventory.services.failover.drill_results import HostOutcome, drill_outcomes
from inventory.services.hosts.host_records import BMC_FAILED

_STEPS_ON_TARGET = ("copy_node", "verify_copy", "adopt_copy")
_HOST_SETTINGS = ("name", "bmc_address", "bmc_username", "bmc_password", "bmc_verify_tls", "boot_mac")
_VIRTUAL_MEDIA = ("redfish-virtual-media", "idrac-redfish-virtual-media", "redfish-https")
_KERNEL_AND_RAMDISK = ("deploy_kernel", "deploy_ramdisk")
_AGENT_IMAGES = ["deploy_iso", "redfish_deploy_iso", *_KERNEL_AND_RAMDISK]


class MoveRisk(NamedTuple):
    """A sign that a move may fail. The summary names no host, so that hosts can be counted by it."""

    summary: str
    cause: str = ""

    def __str__(self) -> str:
        return f"{self.summary} {self.cause}".strip()


class _Attempt(NamedTuple):
    time: datetime
    failure: MoveRisk | None
    drill: HostOutcome | None = None


@dataclass
class Evidence:
    risks: dict[UUID, list[MoveRisk]] = field(default_factory=dict)
    # The hosts that have passed a drill to the target, with no edit since that could change the result.
    checked: set[UUID] = field(default_factory=set)
    # The side effects of fencing each host at its BMC, as its drill found them.
    fence_warnings: dict[UUID, list[str]] = field(default_factory=dict)


def evidence_about(hosts: Sequence[Host], source: Ironic, target: Ironic, *, fenced_at_bmc: bool = False) -> Evidence:
    """Gather what is known about moving these hosts of the source to the target."""
    attempts = _current_attempts(hosts, source, target)
    evidence = Evidence(checked={pk for pk, attempt in attempts.items() if not attempt.failure})
    images = _missing_agent_images(hosts, source, target)
    # One host that passed without them shows that the target's conductors have images of their own.
    if images.keys() & evidence.checked:
        images = {}
    for host in hosts:
        attempt = attempts.get(host.pk)
        found = (images.get(host.pk), (attempt and attempt.failure) or _failing_bmc(host, attempt))
        if risks := [risk for risk in found if risk]:
            evidence.risks[host.pk] = risks
        if fenced_at_bmc:
            _add_fence(evidence, host, attempt.drill if attempt else None)
    return evidence


def _add_fence(evidence: Evidence, host: Host, drill: HostOutcome | None) -> None:
    """Add what is known about fencing the host at its BMC. A drill under another policy did not check that."""
    if drill and drill.fenceable:
        evidence.fence_warnings[host.pk] = drill.fence_warnings
        return
    evidence.checked.discard(host.pk)
    if cause := bmc_fencing.known_obstacle(host) or (drill and drill.fenceable is False and drill.problem):
        evidence.risks.setdefault(host.pk, []).append(MoveRisk(bmc_fencing.WOULD_WAIT, cause))


def _failing_bmc(host: Host, passed: _Attempt | None) -> MoveRisk | None:
    causes = [problem["detail"] for problem in host.health_problems if problem["kind"] == "bmc_unreachable"]
    if host.error_code == BMC_FAILED:
        settled = host.operations.filter(error_detail=host.error_detail, finished_at__lt=passed.time) if passed else ()
        causes += [] if settled else [host.error_detail]
    return MoveRisk("Its BMC could not be read the last time.", causes[0]) if causes else None


def _current_attempts(hosts: Sequence[Host], source: Ironic, target: Ironic) -> dict[UUID, _Attempt]:
    """Return each host's latest drill or move to the target, unless the host or the target was edited since."""
    ids = {host.pk for host in hosts}
    attempts = {pk: _attempt_of(drill, target) for pk, drill in drill_outcomes(source, target).items() if pk in ids}
    steps = Step.objects.filter(operation__target=target, operation__host__ironic=source, name__in=_STEPS_ON_TARGET)
    ended = steps.filter(state__in=(StepState.SUCCEEDED, StepState.FAILED))
    ended = ended.filter(operation__host__in=ids) if len(ids) == 1 else ended
    latest = ended.order_by("operation__host_id", "-finished_at").distinct("operation__host_id")
    for pk, state, time, error in latest.values_list("operation__host", "state", "finished_at", "error"):
        if pk in ids and time and (pk not in attempts or attempts[pk].time < time):
            attempts.pop(pk, None)
            if state == StepState.FAILED:
                attempts[pk] = _Attempt(time, MoveRisk(f"Its last move to {target} failed.", error))
    if not attempts:
        return {}
    edits = _last_edits("host", map(str, attempts), _HOST_SETTINGS)
    of_target = _last_edits("ironic", [target.name], ("url", "driver_info", "network_interface")).get(target.name)
    return {
        pk: attempt
        for pk, attempt in attempts.items()
        if all(edit < attempt.time for edit in (edits.get(str(pk)), of_target) if edit)
    }


def _attempt_of(drill: HostOutcome, target: Ironic) -> _Attempt:
    could_move = not drill.problem or drill.fenceable is False
    failure = None if could_move else MoveRisk(f"It failed its last drill to {target}.", drill.problem)
    return _Attempt(drill.drilled_at, failure, drill)


def _last_edits(kind: str, ids: Iterable[str], fields: Sequence[str]) -> dict[str, datetime]:
    edits = Event.objects.filter(object=kind, object_id__in=list(ids), changes__has_any_keys=list(fields))
    return dict(edits.values_list("object_id").annotate(Max("time")))


def missing_images(boot_interface: str, driver_info: Mapping[str, Any]) -> list[str]:
    """Return the keys that Ironic's boot interface demands before it adopts a node, and that are not set."""
    has_iso = driver_info.get("deploy_iso") or driver_info.get("redfish_deploy_iso")
    if boot_interface in _VIRTUAL_MEDIA and not has_iso:
        return [key for key in _KERNEL_AND_RAMDISK if not driver_info.get(key)]
    return []


def _missing_agent_images(hosts: Sequence[Host], source: Ironic, target: Ironic) -> dict[UUID, MoveRisk]:
    """Find the running hosts that have agent images which a move does not carry, and would get none from the target.

    A move carries neither the source's defaults nor a masked value.
    Where the source sets none either, the images come from ironic.conf, which Ironic's API does not show.
    """
    ours, theirs = source.driver_info, target.driver_info
    if all(theirs.get(key) for key in _KERNEL_AND_RAMDISK):
        return {}
    running = [host for host in hosts if portability.may_be_running(host)]
    archives = HostArchive.objects.filter(host__in=running).only("snapshot_sealed")
    if not ours:
        archives = archives.filter(needs__masked_driver_info__has_any_keys=_AGENT_IMAGES)
    nodes = {archive.pk: archive.snapshot.get("node", {}) for archive in archives}
    risks = {}
    for host in running:
        node = nodes.get(host.pk, {})
        if node.get("automated_clean") is False or node.get("deploy_interface") in next_boot.HARMLESS_DEPLOY_INTERFACES:
            continue
        boot = node.get("boot_interface") or (host.bmc.needs.boot[0] if host.bmc else "")
        defaults = {*stamp_of(node).get("defaults", []), *ours}
        own = {key: value for key, value in node.get("driver_info", {}).items() if key not in defaults}
        if (missing := missing_images(boot, unmasked(own) | theirs)) and not missing_images(boot, own | ours):
            keys = " and ".join(missing) + ", or deploy_iso"
            risks[host.pk] = MoveRisk(
                f"{target} has no agent image, which Ironic needs to adopt a running host. Edit it, and add {keys} "
                "to its Default driver_info. If its ironic.conf sets them, a drill will show that."
            )
    return risks
