"""A kind that is added as a row, a step and a form is guarded like any other. `test_faults` runs one on the lab."""

from dataclasses import replace

import pytest
from django.utils import timezone

from console.pages.operations.action_forms import FORMS, ActionForm
from inventory.base.errors import Conflict, InvalidInput, OperationFailed
from inventory.models import Host, HostState, Operation
from inventory.policy.actions import ACTIONS, HOST_ACTIONS, add_actions
from inventory.policy.drift import node_agrees
from inventory.policy.kinds import Action
from inventory.policy.steps import StepDefinition
from inventory.services.operations import progress
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.builders.clustered import as_running, cluster, free_hosts, hosts_of
from tests.support.stepping import poll
from workflows.activities.planning import calls_for
from workflows.ironic.transport import Transport
from workflows.steps.registry import runs_step

pytestmark = pytest.mark.usefixtures("toy_kinds")


def refusal_of(records, kind, host, **params):
    with pytest.raises(Conflict) as raised:
        records.request(kind, host, **params)
    return raised.value


@pytest.fixture
def control_plane(records):
    free_hosts(records, each=1)
    return hosts_of(as_running(cluster()), "control_plane")


class ScriptedNode:
    """Stands in for Ironic, because the lab's machines cannot be serviced. The test sets the node's state."""

    def __init__(self, host, state, monkeypatch):
        self.writes = []
        self.fields = {"uuid": str(host.node_uuid), "driver": "redfish", "driver_info": {}}
        self.fields["extra"] = {"ironyard": {"host": str(host.pk), "epoch": host.epoch}}
        self.enter(state)
        monkeypatch.setattr(Transport, "call", lambda _, *call, **options: self._answer(*call))
        monkeypatch.setattr("workflows.steps.prepare.tampering", lambda node, host: None)

    def enter(self, state):
        self.fields |= {"provision_state": state, "provision_updated_at": timezone.now().isoformat()}

    def _answer(self, method, path, body=None):
        if method != "GET":
            self.writes.append(body)
        return dict(self.fields)


def flash_of(component):
    update = {"interface": "firmware", "step": "update", "args": {"settings": [{"component": component}]}}
    return {"target": "service", "service_steps": [update]}


def test_a_repeated_step_runs_once_with_each_of_its_arguments_in_an_activity_of_its_own(
    records, control_plane, monkeypatch
):
    node = ScriptedNode(control_plane[0], "active", monkeypatch)
    operation = records.request("toy_flash", control_plane[0], components=["bmc", "bios"])
    names, titles = zip(*operation.steps.values_list("name", "title"), strict=True)
    dispatch()

    for name in names:
        assert not poll(operation, name)
        node.enter("service wait")
        assert not poll(operation, name)
        node.enter("active")
        assert poll(operation, name)

    assert titles == ("Flash the firmware (bmc)", "Flash the firmware (bios)")
    assert [(call.name, call.holds) for call in calls_for(names)] == [("toy_flash", [name]) for name in names]
    assert node.writes == [flash_of("bmc"), flash_of("bios")]
    assert (fresh(operation).state, fresh(control_plane[0]).state) == ("succeeded", "provisioned")


def test_a_cancelled_flash_is_not_aborted_and_holds_its_host_until_ironic_is_done(records, control_plane, monkeypatch):
    node = ScriptedNode(control_plane[0], "active", monkeypatch)
    operation = records.request("toy_flash", control_plane[0], components=["bios"])
    dispatch()
    poll(operation, "toy_flash:bios")
    node.enter("service wait")

    assert progress.begin_rollback(operation.pk, "cancelled", "cancelled", "") == ["abort"]
    assert not poll(operation, "abort")
    node.enter("active")
    assert poll(operation, "abort")
    assert node.writes == [flash_of("bios")]


@pytest.mark.parametrize(
    ("kind", "step", "call", "state", "aborts"),
    [
        ("clean", "erase", "provide", "clean wait", True),
        ("inspect", "inspect", "inspect", "inspect wait", True),
        ("clean", "erase", "provide", "service wait", False),
    ],
)
def test_an_intent_of_an_earlier_release_is_aborted_as_it_was_then(
    records, monkeypatch, kind, step, call, state, aborts
):
    host = records.host(state="enrolled", ironic=records.ironic("main"))
    node, operation = ScriptedNode(host, state, monkeypatch), records.request(kind, host)
    dispatch()
    run_steps(operation, until=step)
    stored = {"marker": ["manageable", None], "erases": kind == "clean", "at": 1.0, "accepted": True}
    operation.steps.filter(name=step).update(intents={call: stored})

    assert progress.begin_rollback(operation.pk, "cancelled", "cancelled", "")[0] == "abort"
    assert poll(operation, "abort") == aborts
    assert node.writes == [{"target": "abort"}] * aborts


def test_a_kind_that_says_nothing_has_its_work_aborted_and_its_host_failed(records, monkeypatch):
    host = records.host(state="enrolled", ironic=records.ironic("main"))
    node, operation = ScriptedNode(host, "manageable", monkeypatch), records.request("toy_scrub", host)
    dispatch()
    run_steps(operation, until="toy_scrub:quick")
    poll(operation, "toy_scrub:quick")
    node.enter("clean wait")

    assert progress.begin_rollback(operation.pk, "cancelled", "cancelled", "") == ["abort"]
    assert poll(operation, "abort")
    progress.end_operation(operation.pk)

    assert [write["target"] for write in node.writes] == ["clean", "abort"]
    assert fresh(host).state == "failed"


def test_a_kind_that_says_nothing_is_refused_on_a_protected_host_up_to_the_last_moment(records, monkeypatch):
    host = records.host(state="enrolled", ironic=records.ironic("main"))
    node, operation = ScriptedNode(host, "manageable", monkeypatch), records.request("toy_scrub", host)
    dispatch()
    run_steps(operation, until="toy_scrub:quick")
    Host.objects.update(protected=True)

    with pytest.raises(OperationFailed) as failure:
        poll(operation, "toy_scrub:quick")
    progress.end_operation(operation.pk)

    assert (failure.value.code, node.writes) == ("protected", [])
    assert refusal_of(records, "toy_scrub", host).code == "protected"


def test_a_kind_that_says_nothing_of_quorum_is_held_to_it_until_its_host_has_booted(records, control_plane):
    first, second, third = control_plane
    flash = records.request("toy_flash", first, components=["bios"])

    assert "has an open toy_flash operation" in refusal_of(records, "toy_flash", second, components=["bios"]).detail
    assert refusal_of(records, "power", second, action="reboot").code == "quorum"
    dispatch()
    run_steps(flash)
    assert "may still be booting" in refusal_of(records, "toy_flash", second, components=["bios"]).detail
    assert records.request("toy_flash", third, components=["bios"], override_quorum=True).state == "queued"


def test_only_a_declared_node_state_is_spared_from_being_drift():
    assert node_agrees("provisioned", "service failed")
    assert not node_agrees("available", "service failed")
    assert not node_agrees("enrolled", "clean failed")


@pytest.mark.parametrize(("components", "words"), [([], "nothing to do"), (["bios", "bios"], "(bios)' twice")])
def test_params_that_give_no_usable_plan_are_refused(records, control_plane, components, words):
    with pytest.raises(InvalidInput) as raised:
        records.request("toy_flash", control_plane[0], components=components)

    assert words in raised.value.detail
    assert not Operation.objects.exists()


def test_the_console_offers_a_new_kind_with_its_icon_warning_form_and_quorum(admin_client, control_plane):
    first, second = (f"/hosts/{host.pk}/" for host in control_plane[:2])

    assert "icon-cpu-chip" in admin_client.get(first).text
    assert "A flash that has begun cannot be cancelled." in admin_client.get(f"{first}toy_flash/").text
    accepted = admin_client.post(f"{first}toy_flash/", {"key": "k", "components": ["bios"]}, follow=True)
    assert "Flash the firmware (bios)" in accepted.text
    assert "Taking it down will be refused" in admin_client.get(f"{second}toy_flash/").text


def test_the_console_wants_the_hosts_name_for_a_kind_that_says_nothing(admin_client, records):
    host = records.host(state="available", ironic=records.ironic("main"))

    reply = admin_client.post(f"/hosts/{host.pk}/toy_scrub/", {"key": "k"})

    assert list(reply.context["form"].errors) == ["typed_name"]
    assert "This may erase every disk of h" in reply.text


def test_every_required_param_has_a_field_in_its_kinds_form():
    for kind, action in HOST_ACTIONS.items():
        required = {name for name, field in action.params().fields.items() if field.required}

        assert required <= FORMS.get(kind, ActionForm).base_fields.keys(), f"{kind} needs a form; see `form_for`."


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"kind": "clean"}, "in the table twice"),
        ({"steps": ("polish",)}, "polish, which is not defined"),
        ({"own_steps": (StepDefinition("erase", "Erase"),)}, "exists already"),
        ({"changes_power": False}, "erase touches the machine"),
        ({"undo_steps": ("release_node",)}, "while Ironic is at work"),
        ({"allowed_from": (HostState.PROVISIONED,)}, "erased host provisioned"),
    ],
)
def test_a_row_that_contradicts_itself_is_refused(fields, words):
    with pytest.raises(ValueError, match=words):
        add_actions(replace(Action("mistake", "Mistake", "It is wrong.", steps=("erase",)), **fields))

    assert "mistake" not in ACTIONS


def test_a_step_cannot_be_given_a_second_function():
    with pytest.raises(ValueError, match="erase has a function already"):
        runs_step("erase")(lambda run: "")
