"""Two kinds as a developer would add them: a row, a step and a form. Only the `toy_kinds` fixture may run this file."""

from django import forms
from rest_framework import serializers

from console.pages.operations.action_forms import ActionForm, form_for
from inventory.models import HostState
from inventory.policy.actions import add_actions
from inventory.policy.kinds import Action
from inventory.policy.steps import HOUR, PlannedStep, StepDefinition
from inventory.serializers.params import QuorumParams
from workflows.steps.prepare import make_manageable, require_expected_node
from workflows.steps.registry import runs_step


class FlashParams(QuorumParams):
    components = serializers.ListField(child=serializers.ChoiceField(["bmc", "bios"]))


add_actions(
    # This row says nothing of what it does to a machine.
    Action(
        "toy_scrub",
        "Scrub",
        "Runs two of Ironic's clean steps.",
        steps=("prepare", "toy_scrub", "restore_state"),
        own_steps=(StepDefinition("toy_scrub", "Scrub the disks"),),
        plan=lambda request: (
            "prepare",
            PlannedStep("toy_scrub:quick", {"step": "erase_devices_metadata"}),
            PlannedStep("toy_scrub:full", {"step": "erase_devices"}),
            "restore_state",
        ),
    ),
    Action(
        "toy_flash",
        "Flash",
        "Updates the firmware of a running host.",
        steps=("toy_flash",),
        own_steps=(StepDefinition("toy_flash", "Flash the firmware", 3 * HOUR),),
        plan=lambda request: [
            PlannedStep(f"toy_flash:{part}", {"component": part}) for part in request.params["components"]
        ],
        params=FlashParams,
        allowed_from=(HostState.PROVISIONED,),
        erases_disks=False,
        leaves_node_in=("service failed",),
        icon="cpu-chip",
        warning="A flash that has begun cannot be cancelled.",
    ),
)


@runs_step("toy_scrub")
def scrub(run):
    node = run.node() if run.sent("clean") else make_manageable(run, require_expected_node(run))
    run.transition(node, "clean", "manageable", clean_steps=[{"interface": "deploy", **run.step.arguments}])
    return f"Ironic has run {run.step.arguments['step']}."


@runs_step("toy_flash")
def flash(run):
    node = run.node() if run.sent("service") else require_expected_node(run)
    update = {"interface": "firmware", "step": "update", "args": {"settings": [run.step.arguments]}}
    run.transition(node, "service", "active", abortable=False, service_steps=[update])
    return "The firmware is updated."


@form_for("toy_flash")
class FlashForm(ActionForm):
    components = forms.MultipleChoiceField(choices=[("bmc", "BMC"), ("bios", "BIOS")])
