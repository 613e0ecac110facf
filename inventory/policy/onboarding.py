"""The action table's row that takes a new machine to `available` in one operation."""

from collections.abc import Sequence

from inventory.models import Host, HostState, Profile
from inventory.policy.configuration_actions import CONFIGURE_STEPS
from inventory.policy.configuration_checks import failed_host_refusal
from inventory.policy.configuration_plan import NO_CANCELLING, wanted_of
from inventory.policy.erasure_actions import erasing_by
from inventory.policy.kinds import Action, Params, Request
from inventory.policy.profile_choice import NAMED, choices_of
from inventory.policy.steps import PlannedStep, StepDefinition
from inventory.serializers.onboard_params import OnboardParams

_ENROLL = ("register", "verify")
_PREPARE = ("prepare", "inspect", "store_hardware", "choose_profile", *CONFIGURE_STEPS, "burn_in")
# A retry finds the host in one of these.
_ENROLLED = (HostState.ENROLLED, HostState.FAILED)


def frozen_profile(profile: Profile | None) -> Params:
    """Return the part of an onboarding's plan that its later steps apply."""
    return {"profile": profile and profile.name, "wanted": wanted_of(profile) if profile else {}}


def _freeze(hosts: Sequence[Host], params: Params) -> list[Params]:
    """Freeze a profile that someone has named. One that a selector chooses has to wait for the inspection."""
    choices = choices_of(hosts)
    named = {pk: choice.profile for pk, choice in choices.items() if choice.source == NAMED}
    return [_plan(host, params.get("profile") or named.get(host.pk)) for host in hosts]


def _plan(host: Host, profile: Profile | None) -> Params:
    source = f"the profile {profile}" if profile else "the profile whose selector matches then, if any"
    changes = [
        "Inspect it." if host.state in _ENROLLED else "Enroll and inspect it.",
        f"Apply the firmware, BIOS settings, RAID and burn-in of {source}.",
        "Erase the disks, and make it available.",
    ]
    plan = {"changes": changes, "notes": [NO_CANCELLING], "reboots": True, "erases": True, "cancellable": False}
    return plan | (frozen_profile(profile) if profile else {})


def _steps(request: Request) -> list[PlannedStep]:
    enroll = () if request.host and request.host.state in _ENROLLED else _ENROLL
    inspection = {"method": method} if (method := request.params.get("inspect_method")) else {}
    steps = [PlannedStep(name, inspection if name == "inspect" else {}) for name in (*enroll, *_PREPARE)]
    if method := request.params.get("erase_method"):
        return steps + erasing_by(method, "erase_disks", "provide")
    return [*steps, PlannedStep("erase")]


ONBOARD = Action(
    "onboard",
    "Onboard",
    "Enrolls and inspects the host, applies its profile, burns it in, erases every disk and makes it available.",
    steps=(*_ENROLL, *_PREPARE, "erase"),
    undo_steps=("abort", "undo_configuration", "release_node"),
    own_steps=(StepDefinition("choose_profile", "Choose the profile", touches_machine=False),),
    plan=_steps,
    freeze=_freeze,
    params=OnboardParams,
    rolls_out=False,
    allowed_from=(HostState.NEW, HostState.DISCOVERED, *_ENROLLED, HostState.RETIRED),
    on_discovered=True,
    refuses=failed_host_refusal,
    ends_in=HostState.AVAILABLE,
    takes_down=False,
    restarts=False,
    icon="rocket-launch",
    noun="onboarding",
    data_loss="erases every disk",
    warning=NO_CANCELLING,
)
