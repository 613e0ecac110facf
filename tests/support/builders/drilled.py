"""A drill that has ended, with no Ironic behind it."""

from django.utils import timezone

from inventory.policy.access import SYSTEM
from inventory.services.failover import drills
from inventory.services.operations import operation_requests, progress
from tests.support.builders import fleet


def ended_drill(ironic, problems, **params):
    """Each host that `problems` names by its name fails with that cause, and the others pass."""
    drill = operation_requests.request_operation(SYSTEM, {"kind": "drill", "ironic": ironic.name, "params": params})
    drills.open_checks(drill)
    for check in drill.drill_checks.all():
        cause = problems.get(check.host_name, "")
        outcome = "failed" if cause else "passed"
        drills.save_check(check, outcome=outcome, cause=cause, problem=cause, checked_at=timezone.now())
    if not problems:
        return fleet.run_steps(drill)
    fleet.run_steps(drill, until="drill_hosts")
    progress.fail_step(drill.pk, "drill_hosts", "drill_failed", "Some hosts could not move.")
    return progress.end_operation(drill.pk)
