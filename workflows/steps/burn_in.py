"""The steps that have the agent stress a free machine's hardware for a set time."""

from inventory.base.errors import OperationFailed
from inventory.nodes.node_fields import Node
from inventory.policy.configuration_checks import erasure_refusal
from inventory.policy.configuration_plan import BURN_IN_TESTS
from workflows.steps.manual_steps import (
    await_steps,
    has_sent_steps,
    ironic_step,
    ready_for_steps,
    return_to_state,
    send_steps,
    settled_node,
    wanted_by,
)
from workflows.steps.registry import runs_step
from workflows.steps.step_run import StepRun

BURN_IN_FAILED = "burn_in_failed"
# Each test's step, and the key of `driver_info` that bounds it. The agent's default is a day, or no limit.
_TESTS = {
    "cpu_seconds": ("burnin_cpu", "agent_burnin_cpu_timeout"),
    "memory_seconds": ("burnin_memory", "agent_burnin_vm_timeout"),
    "gpu_seconds": ("burnin_gpu", "agent_burnin_gpu_timeout"),
    "disk_seconds": ("burnin_disk", "agent_burnin_fio_disk_runtime"),
}


def _tests(run: StepRun) -> dict[str, int]:
    wanted = wanted_by(run).get("burn_in") or {}
    return {test: wanted[test] for test in _TESTS if test in wanted}


@runs_step("burn_in")
def burn_in(run: StepRun) -> str:
    if not (tests := _tests(run)):
        return "No test is wanted."
    if not has_sent_steps(run):
        erases = "disk_seconds" in tests
        if erases and (refused := erasure_refusal(run.host, "the disk test")):
            raise OperationFailed(refused.detail, code=refused.code)
        node = ready_for_steps(run, settled_node(run))
        node = run.patch(node, {f"driver_info/{_TESTS[test][1]}": seconds for test, seconds in tests.items()})
        send_steps(run, node, [ironic_step("deploy", _TESTS[test][0]) for test in tests], erases=erases, abortable=True)
    remove_burn_in_keys(run, await_steps(run))
    return f"Passed: {', '.join(BURN_IN_TESTS[test] for test in tests)}. The figures are in the agent's log."


def remove_burn_in_keys(run: StepRun, node: Node) -> Node:
    """Remove the times that this operation has set, which would otherwise stay on the node and travel in a move."""
    return run.patch(node, {f"driver_info/{_TESTS[test][1]}": None for test in _tests(run)})


@runs_step("finish_burn_in")
def finish_burn_in(run: StepRun) -> str:
    node = run.node()
    run.require_settled(node)
    return f"The node is in {return_to_state(run, node)['provision_state']}."
