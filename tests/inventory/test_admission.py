import pytest
from django.utils import timezone

from inventory.base.errors import Conflict, InvalidInput, OperationFailed
from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.action_rows import AGENT_ONLY_STEPS, CLAIM_STEPS
from inventory.policy.actions import ACTIONS
from inventory.policy.steps import FENCE_BMC, STEPS, SWITCH_COPIES
from inventory.services.hosts import host_records
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.scheduling.admission import admit_queued
from tests.support.builders.by_hand import side_by_side
from workflows.steps.registry import STEP_FUNCTIONS

ONLY_IN_PLANS = (FENCE_BMC, SWITCH_COPIES, "provide")


def after_admission(operation):
    admit_queued()
    return Operation.objects.get(pk=operation.pk)


def test_every_step_is_defined_has_a_function_and_belongs_to_a_kind():
    assert (
        {
            name
            for action in ACTIONS.values()
            for name in action.steps + action.undo_steps + CLAIM_STEPS + AGENT_ONLY_STEPS + ONLY_IN_PLANS
        }
        == set(STEPS)
        == set(STEP_FUNCTIONS)
    )


@pytest.mark.parametrize(
    ("kind", "state", "params"),
    [
        ("clean", "available", {}),
        ("provision", "available", {"image": "os"}),
        ("rebuild", "provisioned", {"image": "os"}),
        ("deprovision", "provisioned", {}),
    ],
)
def test_a_protected_host_refuses_whatever_erases_when_asked_and_again_at_admission(records, kind, state, params):
    host = records.host(state=state, ironic=records.ironic("a"))
    queued = records.request(kind, host, **params)
    host_records.edit_host(SYSTEM, host.pk, {"protected": True})

    assert after_admission(queued).error_code == "protected"
    with pytest.raises(Conflict, match="is protected"):
        records.request(kind, host, **params)
    assert Host.objects.get().state == state


@pytest.mark.parametrize(
    ("params", "field", "cause"),
    [
        ({}, "params.image", "required"),
        ({"image": "nope"}, "params.image", "no image named nope"),
        ({"image": "os", "userdata": "x"}, "params.userdata", "user_data"),
        ({"image": "os", "user_data": "#cloud-config\na: 1\n b: marker"}, "params.user_data", "YAML at line 3"),
        ({"image": "os", "user_data": '{"ignition": marker'}, "params.user_data", "JSON at line 1"),
        ({"image": "os", "user_data": "x" * (2**20 + 1)}, "params.user_data", "1 MiB"),
        ({"image": "os", "network_data": [1]}, "params.network_data", "JSON object"),
    ],
)
def test_bad_params_are_named_and_never_echoed(records, params, field, cause):
    with pytest.raises(InvalidInput) as refusal:
        records.request("provision", records.host(state="available"), **params)
    assert cause in refusal.value.errors[field][0]
    assert "marker" not in str(refusal.value)
    assert not Operation.objects.exists()


def test_routing_takes_the_least_loaded_ironic_that_can_and_says_why(records):
    busy = records.ironic("busy")
    for name, fields in {
        "idle": {},
        "down": {"status": "down"},
        "closed": {"accepts_hosts": False},
        "ipmi-only": {"drivers": {"ipmi": {"boot": ["ipxe"]}}},
        "no-ipxe": {"drivers": {"redfish": {"boot": ["redfish-https"]}}},
        "grouped": {"groups": ["row-b"]},
        "abroad": {"site": "fra"},
    }.items():
        records.ironic(name, **fields)
    records.host("old", state="enrolled", ironic=busy)
    plain, grouped, named = (
        records.host("plain"),
        records.host("grouped", conductor_group="Row-B"),
        records.host("named"),
    )

    started = [
        records.request("enroll", plain),
        records.request("enroll", grouped),
        records.request("enroll", named, ironic="closed"),
    ]

    assert [after_admission(operation).ironic.name for operation in started] == ["idle", "grouped", "closed"]
    reason = Host.objects.get(name="plain").routing_reason
    assert "(idle had 0, busy had 1)" in reason
    for passed_over in (
        "down is down",
        "closed does not accept",
        "the redfish driver.",
        "ipxe boot",
        "the default group",
    ):
        assert passed_over in reason


def test_a_queued_erasure_expires_and_sends_nothing(records):
    host = records.host(state="provisioned", ironic=records.ironic("a", status="down"))
    operation = records.request("deprovision", host)
    assert "Waiting for a, which is down" in after_admission(operation).note

    Operation.objects.update(expires_at=timezone.now())

    assert after_admission(operation).error_code == "expired"
    assert (Host.objects.get().state, Host.objects.get().operation) == ("provisioned", None)


def test_an_admitted_erasure_that_would_be_sent_too_late_expires_too(records):
    operation = after_admission(
        records.request("deprovision", records.host(state="provisioned", ironic=records.ironic("a")))
    )
    progress.begin_attempt(operation.pk, "erase")
    Operation.objects.update(expires_at=timezone.now())

    with pytest.raises(OperationFailed, match="could not start in time"):
        progress.commit_intent(operation.pk, "erase", "deleted", None, erases=True)


def test_a_queued_operation_is_cancelled_at_once(records):
    operation = records.request("enroll", records.host())

    assert cancel_operation(SYSTEM, operation.pk).state == "cancelled"
    assert {step.state for step in operation.steps.all()} == {"skipped"}


def test_a_key_gives_the_same_operation_even_once_the_host_is_gone(records):
    host = records.host()
    first = records.request("forget", host, key="k")

    assert records.request("forget", host, key="k") == first
    with pytest.raises(Conflict, match="another request"):
        records.request("forget", records.host("other"), key="k")


@pytest.mark.usefixtures("transactional_db")
def test_of_racing_requests_one_is_accepted_and_the_rest_name_it(records):
    host, keyed = records.host(), records.host("keyed")

    outcomes = side_by_side(lambda: records.request("enroll", host))
    (accepted,) = [outcome for outcome in outcomes if isinstance(outcome, Operation)]

    assert sum(isinstance(outcome, Conflict) and str(accepted.pk) in outcome.detail for outcome in outcomes) == 7
    assert len({outcome.pk for outcome in side_by_side(lambda: records.request("enroll", keyed, key="k"))}) == 1


@pytest.mark.usefixtures("transactional_db")
def test_racing_dispatchers_never_exceed_a_limit(records):
    records.ironic("a", max_operations=3)
    for number in range(12):
        records.request("enroll", records.host(f"h{number}"))

    assert side_by_side(admit_queued) == [None] * 8

    assert Operation.objects.filter(state="running").count() == 3


def test_an_operation_that_breaks_admission_holds_up_no_other(records, caplog):
    records.ironic("a")
    broken, sound = (records.request("enroll", records.host(name)) for name in ("broken", "sound"))
    Operation.objects.filter(pk=broken.pk).update(kind="from-a-newer-release")

    assert after_admission(sound).state == "running"
    assert str(broken.pk) in caplog.text
