"""The step between an onboarding's inspection and its first change to the machine."""

from inventory.base.errors import OperationFailed
from inventory.models import Operation
from inventory.policy.onboarding import frozen_profile
from inventory.policy.profile_choice import choice_of
from inventory.policy.refusals import duplicate_refusal
from inventory.services.discovery.apply_rules import rule_refusal
from inventory.services.operations import progress
from workflows.steps.registry import runs_step
from workflows.steps.step_run import StepRun


@runs_step("choose_profile")
def choose_profile(run: StepRun) -> str:
    # The inspection may have shown that the machine is another host's.
    if refused := duplicate_refusal(run.host) or rule_refusal(run.operation, run.host):
        raise OperationFailed(refused.detail, code=refused.code)
    plan = run.operation.plan
    if "wanted" not in plan:
        choice = choice_of(run.host)
        if choice.conflict:
            raise OperationFailed(
                f"{run.host}: {choice.conflict} Nothing was flashed or erased, and a retry goes on from here.",
                code="profile_conflict",
            )
        plan = plan | frozen_profile(choice.profile)
        progress.while_current(run.id, run.name, lambda: Operation.objects.filter(pk=run.id).update(plan=plan))
    if not plan["profile"]:
        return "No profile matches, so the host is only cleaned."
    return f"The profile is {plan['profile']}. Later edits to it do not change this operation."
