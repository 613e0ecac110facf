"""Operations that earlier releases left in flight refer to these names, in the database and in Temporal.

The lists are literal on purpose. Add the names of each new release, and remove none.
"""

import asyncio
import json
import time
import uuid
from contextlib import suppress
from datetime import timedelta

import pytest
from temporalio import workflow
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from inventory.base.errors import OperationFailed
from inventory.policy.actions import ACTIONS
from inventory.policy.steps import STEPS
from tests.support.builders.by_hand import dispatch, run_steps
from tests.support.fleet import WorkerThread
from tests.support.proxy import Proxy
from tests.support.stepping import poll
from workflows.steps.registry import STEP_FUNCTIONS

# Each kind, with the steps and undo steps that the release could plan for it.
KINDS = {
    "enroll": "register verify",
    "inspect": "prepare inspect store_hardware restore_state abort undo_inspect",
    "clean": "prepare erase abort",
    "provision": "prepare set_image deploy restart abort",
    "rebuild": "prepare set_image deploy abort unset_image",
    "deprovision": "prepare erase abort",
    "power": "prepare power",
    "maintenance": "set_maintenance",
    "adopt": "take_charge mark_node preflight copy_node verify_copy adopt_copy switch_owner release drop_copy",
    "migrate": "read_source preflight fence_source copy_node verify_copy adopt_copy switch_owner remove_source release "
    "drop_copy unfence_source",
    "forget": "remove_node",
    "rehome": "preflight copy_node verify_copy adopt_copy switch_owner remove_source release drop_copy",
    "restore_node": "preflight copy_node verify_copy adopt_copy switch_owner release drop_copy",
    "drain": "move_hosts stop_batch",
    "failover": "check_standby fence interrupt move_hosts stop_batch",
    "recover": "restore_hosts stop_batch",
    "provision_cluster": "enroll_machines clean_machines provision_control_plane provision_workers halt_machines",
    "scale_cluster": "provision_control_plane provision_workers erase_workers erase_control_plane release_machines "
    "halt_machines",
    "replace_machine": "provision_control_plane provision_workers erase_workers erase_control_plane release_machines "
    "halt_machines",
    "stop_cluster": "stop_workers stop_control_plane halt_machines",
    "start_cluster": "start_control_plane start_workers halt_machines",
    "adopt_cluster": "adopt_machines halt_machines",
    "delete_cluster": "erase_workers erase_control_plane release_machines halt_machines",
}
STEP_NAMES = sorted({name for names in KINDS.values() for name in names.split()})
# All the names of the second release.
SECOND_KINDS = """
    adopt adopt_cluster boot_once burn_in clean configure delete_cluster deprovision drain drill enroll failover
    forget inspect inspect_out_of_band maintenance migrate onboard power provision provision_cluster rebuild recover
    rehome replace_machine rescue restore_node retire rotate_bmc_password scale_cluster start_cluster stop_cluster
    unrescue verify_bmc_password
"""
SECOND_STEPS = """
    abort adopt_copy adopt_machines apply_bios attach_iso boot_once build_raid burn_in change_bmc_password
    check_deployment check_iso check_standby choose_profile clean_machines copy_node deploy drill_hosts drop_copy
    drop_drill_copies end_bmc_sessions enroll_machines erase erase_control_plane erase_disks erase_workers fence
    fence_bmc fence_source finish_burn_in finish_configuration flash halt_machines inspect inspect_disks interrupt
    list_hosts mark_node move_hosts power power_off preflight prepare provide provision_control_plane
    provision_workers push_bmc_password read_bmc_hardware read_configuration read_source register release
    release_machines release_node remove_node remove_source rescue reset_boot_device restart restore_hosts
    restore_state retire_node set_image set_maintenance settle_bmc_password start_control_plane start_workers
    stop_batch stop_control_plane stop_workers store_hardware switch_copies switch_owner take_charge undeploy
    undo_boot_once undo_configuration undo_inspect undo_rescue unfence_source unrescue unset_image verify
    verify_bmc_password verify_copy
"""
SECOND_GROUPS = """
    build_copy check_move enroll_node finish_inspection finish_move prepare_deployment
"""

# The key under which a step records a call before it sends it, and an operation that makes the call:
# (key, step, kind, params, the host's state, the node's state).
INTENTS = [
    ("manage", "verify", "enroll", {}, "new", "enroll"),
    ("manage", "verify_copy", "adopt", {}, "new", "enroll"),
    ("adopt", "adopt_copy", "adopt", {}, "new", "manageable"),
    ("inspect", "inspect", "inspect", {}, "enrolled", "manageable"),
    ("provide", "erase", "clean", {}, "enrolled", "manageable"),
    ("deleted", "erase", "deprovision", {}, "provisioned", "active"),
    ("active", "deploy", "provision", {"image": "os"}, "available", "available"),
    ("rebuild", "deploy", "rebuild", {"image": "os"}, "provisioned", "active"),
    *((key, "power", "power", {"action": key}, "provisioned", "active") for key in ("on", "off", "soft_off", "reboot")),
]


def test_every_released_kind_and_step_is_known():
    assert (len(KINDS), len(STEP_NAMES)) == (23, 48)
    assert KINDS.keys() - ACTIONS.keys() == set()
    assert set(STEP_NAMES) - STEPS.keys() == set()
    assert set(STEP_NAMES) - STEP_FUNCTIONS.keys() == set()


def test_every_name_of_the_second_release_is_known():
    assert set(SECOND_KINDS.split()) - ACTIONS.keys() == set()
    assert set(SECOND_STEPS.split()) - (STEPS.keys() & STEP_FUNCTIONS.keys()) == set()
    assert set(SECOND_GROUPS.split()) - {step.group.name for step in STEPS.values() if step.group} == set()


@workflow.defn
class CallActivities:
    """Calls each activity once, and returns its result or the type of its error."""

    @workflow.run
    async def run(self, task_queue: str, calls: dict[str, list]) -> dict:
        async def call(name):
            try:
                return await workflow.execute_activity(
                    name,
                    args=calls[name],
                    task_queue=task_queue,
                    start_to_close_timeout=timedelta(seconds=60),
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
            except ActivityError as error:
                return error.cause.type

        return dict(zip(calls, await asyncio.gather(*map(call, calls)), strict=True))


@pytest.fixture
def task_queue(transactional_db, temporal, settings, timings):
    """The product's worker polls this queue."""
    temporal.start()
    settings.TEMPORAL_ADDRESS, settings.TEMPORAL_TASK_QUEUE = temporal.address, f"test-{uuid.uuid4()}"
    worker = WorkerThread(timings)
    worker.start()
    yield settings.TEMPORAL_TASK_QUEUE
    worker.stop()


def test_the_worker_takes_every_released_activity_and_workflow_type_with_its_released_arguments(temporal, task_queue):
    """The operation does not exist, which only our own code answers with `restored`."""
    operation_id = str(uuid.uuid4())
    calls = {name: [operation_id] for name in (*STEP_NAMES, "end_operation")}
    calls["run_steps"] = [operation_id, ["register", "verify"]]
    calls["begin_wind_down"] = [operation_id, {"state": "failed", "code": "bmc_failed", "detail": "No answer."}]
    step = {"name": "prepare", "title": "Check the node", "deadline_seconds": 300, "holds": []}
    plan = {"operation_id": operation_id, "steps": [step], "ending": None}

    async def error_of(client, kind):
        with pytest.raises(WorkflowFailureError) as failure:
            await client.execute_workflow(kind, plan, id=f"{kind}-{operation_id}", task_queue=task_queue)
        return failure.value.cause.type

    async def call_all():
        client, own = await Client.connect(temporal.address), f"caller-{operation_id}"
        async with (
            asyncio.timeout(90),
            Worker(client, task_queue=own, workflows=[CallActivities], workflow_runner=UnsandboxedWorkflowRunner()),
        ):
            answers = await client.execute_workflow(
                CallActivities.run, args=[task_queue, calls], id=own, task_queue=own
            )
            return answers, await asyncio.gather(*(error_of(client, kind) for kind in KINDS))

    answers, errors = asyncio.run(call_all())

    assert answers.pop("begin_wind_down") == []
    assert answers.pop("end_operation")["code"] == "restored"
    assert answers == dict.fromkeys([*STEP_NAMES, "run_steps"], "restored")
    assert errors == ["restored"] * len(KINDS)


@pytest.fixture
def idle_ironic():
    """It accepts every call, and its node never changes, so only an intent keeps a step from calling again."""
    server = Proxy(upstream=None)
    server.node = {}
    server.meddle = lambda call: (200, json.dumps(server.node).encode())
    yield server
    server.close()


@pytest.mark.parametrize(("key", "name", "kind", "params", "host_state", "node_state"), INTENTS)
def test_a_call_that_the_release_has_sent_is_not_sent_again(
    records, idle_ironic, key, name, kind, params, host_state, node_state
):
    ironic = records.ironic("main", url=idle_ironic.url)
    host = records.host(state=host_state, ironic=None if host_state == "new" else ironic)
    operation = records.request(kind, host, **params)
    dispatch()
    run_steps(operation, until=name)
    idle_ironic.node = node_of(host, node_state)
    step = operation.steps.filter(name=name)

    poll(operation, name)
    assert (len(idle_ironic.verbs()), list(step.get().intents)) == (1, [key])

    marker = None if kind == "power" else [node_state, None]
    step.update(intents={key: {"marker": marker, "erases": False, "at": time.time(), "accepted": True}})
    with suppress(OperationFailed):
        poll(operation, name)
    assert len(idle_ironic.verbs()) == 1


def node_of(host, state):
    unset = "provision_updated_at target_power_state last_error reservation instance_uuid owner updated_at"
    return dict.fromkeys(unset.split()) | {
        "uuid": str(host.node_uuid),
        "created_at": "2026-01-01T00:00:00+00:00",
        "provision_state": state,
        "power_state": "power on",
        "driver": "redfish",
        "driver_info": {"redfish_address": "https://127.0.0.1", "redfish_system_id": f"/{host.name}"},
        "boot_interface": "ipxe",
        "deploy_interface": "direct",
        "inspect_interface": "redfish",
        "automated_clean": True,
        "maintenance": False,
        "protected": False,
        **{field: {} for field in ("driver_internal_info", "instance_info", "properties", "extra")},
    }
