"""The steps of a drill, which takes each host through a failover's own steps up to the change of owner.

The drill holds no host and no slot. It works on a few copies at a time, and on one thread except to read BMCs.
"""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from functools import partial

from django.utils import timezone

from inventory.base.connections import borrowed_connection, release_connection
from inventory.base.errors import OperationFailed
from inventory.models import DrillCheck, DrillOutcome, Fencing, Host, Operation
from inventory.policy.moves.bmc_fencing import WOULD_WAIT
from inventory.policy.routing import unavailable
from inventory.policy.steps import FENCE_BMC, STEPS
from inventory.services.failover import drills
from inventory.services.failover.drill_results import Cause, count_outcomes, failures_by_cause
from inventory.services.hosts.bmc_credentials import pending_change
from workflows.bmc import fencing
from workflows.bmc.errors import BmcError
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Busy, IronicError, NoLink, Refused, Unavailable
from workflows.ironic.stale_copies import OWNER_TIMEOUT, remove_stale_copy
from workflows.steps import enrollment, migration
from workflows.steps.drill_run import CopyRun
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

COPIES_AT_ONCE = 10
POLL_SECONDS = 0.3
NAMED_CAUSES = 5
NAMED_HOSTS = 10

REHEARSED_STEPS = {
    "preflight": migration.preflight,
    "copy_node": migration.copy_node,
    "verify_copy": enrollment.verify,
    "adopt_copy": migration.adopt_copy,
}
_LAST_STEP = "drop_copy"
_NEXT_STEP = dict(zip(REHEARSED_STEPS, [*list(REHEARSED_STEPS)[1:], _LAST_STEP], strict=True))
_CAUSES = {
    "copy_node": "{target} could not create the node.",
    "verify_copy": "{target} could not read the BMC.",
    "adopt_copy": "{target} could not give the node the host's state.",
}


@runs_step("list_hosts")
def list_hosts(run: StepRun) -> str:
    run.require_current()
    drills.open_checks(run.operation)
    return f"Managed hosts: {run.operation.drill_checks.count()}."


@runs_step("drill_hosts")
def drill_hosts(run: StepRun) -> str:
    run.require_current()
    checks = run.operation.drill_checks.order_by("pk")
    under_way, waiting = list(checks.exclude(step="")), checks.filter(step="", outcome="")
    if not under_way and not waiting.exists():
        return _report(run)
    if obstacle := unavailable(run.ironic):
        raise OperationFailed(
            f"{_tally(run.operation)} The drill stopped: {run.ironic} {obstacle}.", code="ironic_unavailable"
        )
    if recovery := drills.recovery_on_target(run.operation):
        # Copies under way are finished, so that none runs into its deadline meanwhile.
        pause = f" It gives way to the {recovery.kind} operation of {recovery.subject_name}."
    else:
        pause, room = "", max(0, min(COPIES_AT_ONCE, run.ironic.max_operations) - len(under_way))
        under_way += [check for check in waiting[:room] if _enter(check, "preflight")]
    seconds = POLL_SECONDS
    for check in under_way:
        try:
            _advance(run, check)
        except Unavailable:
            seconds = run.timings.drill_retry
            break
    if at_fence := [check for check in under_way if check.step == FENCE_BMC]:
        release_connection()
        with ThreadPoolExecutor(len(at_fence)) as pool:
            list(pool.map(borrowed_connection()(partial(_check_fence, run)), at_fence))
    raise Pending(_tally(run.operation) + pause, seconds=seconds)


def _enter(check: DrillCheck, step: str, **values: object) -> bool:
    deadline = timezone.now() + timedelta(seconds=STEPS[step].deadline_seconds) if step else None
    return drills.save_check(check, step=step, deadline=deadline, failed_attempts=0, intents={}, **values)


def _conclude(check: DrillCheck, outcome: DrillOutcome, cause: str = "", problem: str = "", **more: object) -> bool:
    step = "" if check.step == "preflight" else _LAST_STEP
    return _enter(check, step, outcome=outcome, cause=cause, problem=problem, checked_at=timezone.now(), **more)


def _advance(run: StepRun, check: DrillCheck) -> None:
    """Take the check through its steps until it has to wait."""
    while check.step in REHEARSED_STEPS:
        if not _try_step(run, check):
            return
    if check.step == _LAST_STEP:
        _drop_copy(run, check)


def _try_step(run: StepRun, check: DrillCheck) -> bool:
    """Call the check's step once, and return whether the check has gone on."""
    if (host := drills.host_to_check(run.operation, check)) is None:
        return _conclude(check, DrillOutcome.SKIPPED)
    if check.step == "preflight":
        drills.save_check(check, host_state=host.state, node_state=host.node_state)
    elif check.step == "copy_node":
        drills.record_copy(run.operation, check)
    copy_run = CopyRun(run, check, host)
    try:
        REHEARSED_STEPS[check.step](copy_run)
    except (Pending, Busy) as wait:
        if not _is_overdue(check):
            return False
        detail = wait.detail if isinstance(wait, Pending) else str(wait)
        problem = f"'{copy_run.step.title}' did not finish by its deadline. {detail or ''}".strip()
    except NoLink as error:
        if not _is_overdue(check):
            raise
        problem = f"'{copy_run.step.title}' did not finish by its deadline. {error}"
    except Unavailable as error:
        drills.save_check(check, failed_attempts=check.failed_attempts + 1)
        if check.failed_attempts < run.timings.max_attempts:
            raise
        problem = f"'{copy_run.step.title}' failed after {run.timings.max_attempts} attempts. {error}"
    except Refused as error:
        problem = f"'{copy_run.step.title}' was refused. {error}"
    except OperationFailed as failure:
        problem = failure.detail
    else:
        following = _NEXT_STEP[check.step]
        if following == _LAST_STEP and host.ironic and host.ironic.fencing == Fencing.BMC:
            following = FENCE_BMC
        return _conclude(check, DrillOutcome.PASSED) if following == _LAST_STEP else _enter(check, following)
    return _fail(run, check, host, problem.replace(copy_run.host.name, host.name))


def _check_fence(run: StepRun, check: DrillCheck) -> None:
    """Check that the host could be fenced at its BMC. It comes last, so a failure means that all else passed."""
    if (host := drills.host_to_check(run.operation, check)) is None:
        _conclude(check, DrillOutcome.SKIPPED)
    elif pending_change(host) and not _is_overdue(check):
        # A login with a password that is being changed could lock the account.
        return
    else:
        try:
            if pending_change(host):
                raise fencing.CannotFence("A change of its BMC credentials is not settled.")
            fencing.require_no_obstacle(host)
            warnings = fencing.check_fence(host, run.timings.bmc_timeout)
        except BmcError as error:
            problem = fencing.cause_of(error, host)
            _conclude(check, DrillOutcome.FAILED, f"{WOULD_WAIT} {problem}", problem, fenceable=False)
        else:
            _conclude(check, DrillOutcome.PASSED, fenceable=True, fence_warnings=warnings)


def _fail(run: StepRun, check: DrillCheck, host: Host, problem: str) -> bool:
    # A move that began meanwhile puts the host's real node on the target, which the preflight takes for a clash.
    if drills.host_to_check(run.operation, check) is None:
        return _conclude(check, DrillOutcome.SKIPPED)
    if check.step == "preflight":
        problem = problem.removeprefix(f"{run.ironic} cannot take {host}. ").removesuffix(" Nothing was changed.")
    cause = _CAUSES[check.step].format(target=run.ironic) if check.step in _CAUSES else problem
    return _conclude(check, DrillOutcome.FAILED, cause, problem)


def _is_overdue(check: DrillCheck) -> bool:
    return check.deadline is not None and timezone.now() >= check.deadline


def _drop_copy(run: StepRun, check: DrillCheck) -> None:
    """Delete the check's copy. One that cannot be deleted in time is left to the observer."""
    client = IronicClient(run.ironic, before_write=run.require_current)
    try:
        remove_stale_copy(client, drills.record_copy(run.operation, check))
    except IronicError as error:
        if not isinstance(error, Refused) and not _is_overdue(check):
            return
    _enter(check, "")


def _tally(drill: Operation) -> str:
    counts = count_outcomes(drill)
    tally = f"{counts.get(DrillOutcome.PASSED, 0)} of {sum(counts.values())} could move to {drill.target}."
    if skipped := counts.get(DrillOutcome.SKIPPED):
        tally += f" Not checked, because they were moved or forgotten meanwhile: {skipped}."
    return tally + (f" Still to check: {counts['']}." if "" in counts else "")


def _report(run: StepRun) -> str:
    drill = run.operation
    seconds = (timezone.now() - (drill.started_at or drill.created_at)).total_seconds()
    report = f"{_tally(drill)} The drill took {seconds:.0f} s."
    if left := drill.drill_copies.filter(cleared_at=None).count():
        report += f" Copies that stay in maintenance until {run.ironic} lets them be deleted: {left}."
    report += _fence_report(drill)
    if causes := failures_by_cause(drill):
        listed = " ".join(map(_describe, causes[:NAMED_CAUSES]))
        more = f" Further causes: {len(causes) - NAMED_CAUSES}." if len(causes) > NAMED_CAUSES else ""
        raise OperationFailed(f"{report} {listed}{more} Fix the causes, then drill again.", code="drill_failed")
    run.note = report
    return _tally(drill)


def _fence_report(drill: Operation) -> str:
    found = list(drill.drill_checks.filter(fenceable=True).values_list("fence_warnings", flat=True))
    warnings = Counter(warning for each in found for warning in each).most_common(NAMED_CAUSES)
    listed = "".join(f" For {count} of them: {warning}" for warning, count in warnings)
    return f" Hosts whose BMCs offer what the fence needs: {len(found)}.{listed}" if found else ""


def _describe(cause: Cause) -> str:
    names = ", ".join(check.host_name for check in cause.checks[:NAMED_HOSTS])
    more = f" and {len(cause.checks) - NAMED_HOSTS} more" if len(cause.checks) > NAMED_HOSTS else ""
    return f"{names}{more}: {cause.text}"


@runs_step("drop_drill_copies")
def drop_drill_copies(run: StepRun) -> str:
    """Delete the drill's copies. They are in maintenance, and the observer deletes those that cannot go now."""
    copies = run.operation.drill_copies.filter(cleared_at=None)
    client = IronicClient(run.ironic, timeout=OWNER_TIMEOUT)
    with suppress(Unavailable):
        for tombstone in copies.all():
            with suppress(Busy, Refused):
                remove_stale_copy(client, tombstone)
        timeout = timedelta(seconds=run.timings.drill_cleanup_timeout)
        if copies.exists() and run.step.started_at and run.polled_at - run.step.started_at < timeout:
            raise Pending(seconds=POLL_SECONDS)
    if left := copies.count():
        return f"Copies that stay in maintenance until {run.ironic} lets them be deleted: {left}."
    return f"No copy is left in {run.ironic}."
