"""These pages show and edit profiles, and show how the fleet complies with them. None touches a machine."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from console.countable_hosts import countable_hosts
from console.pages.common.base import Page
from console.pages.common.dialog import Dialog
from console.pages.common.editor import Editor
from console.pages.common.forms import ConfirmationForm
from console.pages.fleet.profile_form import ProfileForm
from inventory.base.errors import InvalidInput
from inventory.models import Profile, Role
from inventory.policy.access import Actor
from inventory.policy.configuration import PART_TITLES, stated_parts
from inventory.policy.host_facts import facts_of_key
from inventory.policy.profile_choice import with_profile
from inventory.services import profiles
from inventory.services.hosts.compliance import ModelCompliance, count_compliance, fleet_compliance
from inventory.services.hosts.host_counts import CountableHosts
from inventory.services.sites import visible_sites


def _totals(rows: list[ModelCompliance]) -> dict[str, int]:
    counts = ("hosts", "compliant", "differs", "unknown", "conflicts")
    return {name: sum(getattr(row, name) for row in rows) for name in counts}


def _stated(profile: Profile) -> list[str]:
    return [PART_TITLES[part] for part in stated_parts(profile.wanted)] + (["Burn-in"] if profile.burn_in else [])


def _hosts_with(actor: Actor, profile: Profile) -> CountableHosts:
    visible = CountableHosts.visible_to(actor)
    return visible.narrowed(with_profile(visible.hosts, profile.name), facts_of_key("profile"))


class ProfileList(Page):
    template = "console/profiles/list.html"
    section = "profiles"

    def content(self) -> dict[str, Any]:
        visible = list(profiles.visible_profiles(self.actor))
        counted = count_compliance(CountableHosts.visible_to(self.actor)) if visible else []
        return {
            "rows": [
                (each, _stated(each), _totals([row for row in counted if row.profile == each])) for each in visible
            ],
            "totals": _totals(counted),
            "cannot_edit": self.actor.lacks(Role.ADMIN),
        }


class ProfileDetail(Page):
    template = "console/profiles/detail.html"
    section = "profiles"

    def content(self) -> dict[str, Any]:
        profile = profiles.get_profile(self.actor, self.kwargs["name"])
        models = fleet_compliance(_hosts_with(self.actor, profile))
        return {"profile": profile, "models": models, "cannot_edit": self.actor.lacks(Role.ADMIN)}


class FleetCompliance(Page):
    template = "console/profiles/compliance.html"
    section = "profiles"

    def get(self, request: Any, **_: Any) -> HttpResponse:
        try:
            models = fleet_compliance(countable_hosts(self.actor, request.GET))
        except InvalidInput as refusal:
            return self.show(400, errors=refusal.errors)
        return self.show(models=models, totals=_totals(models))

    def content(self) -> dict[str, Any]:
        return {"sites": visible_sites(self.actor).values_list("name", flat=True)}


class ProfileEditor(Editor):
    template = "console/profiles/edit.html"
    section = "profiles"

    @cached_property
    def profile(self) -> Profile | None:
        return profiles.get_profile(self.actor, self.kwargs["name"]) if "name" in self.kwargs else None

    def form(self, data: Any) -> ProfileForm:
        return ProfileForm(data, self.profile)

    def content(self) -> dict[str, Any]:
        lacking = self.actor.lacks(Role.ADMIN)
        back = reverse("profile", args=[self.profile.name]) if self.profile else reverse("profiles")
        return {"profile": self.profile, "obstacle": lacking and lacking.detail, "back": back}

    def save(self, form: ProfileForm) -> str:
        if self.profile:
            profile = profiles.edit_profile(self.actor, self.profile.name, form.values(only_edits=True))
        else:
            profile = profiles.create_profile(self.actor, form.values(only_edits=False))
        messages.success(self.request, f"{profile} is saved. No machine changes until you configure it.")
        return reverse("profile", args=[profile.name])


class DeleteProfile(Dialog):
    template = "console/profiles/delete.html"
    section = "profiles"

    @cached_property
    def profile(self) -> Profile:
        return profiles.get_profile(self.actor, self.kwargs["name"])

    def content(self) -> dict[str, Any]:
        refused = self.actor.lacks(Role.ADMIN) or profiles.deletion_refusal(self.profile)
        return {
            "profile": self.profile,
            "matched": _hosts_with(self.actor, self.profile).count_by_facts("state").total(),
            "obstacle": refused and refused.detail,
            "back": reverse("profile", args=[self.profile.name]),
        }

    def submit(self, form: ConfirmationForm) -> str:
        profiles.delete_profile(self.actor, self.profile.name)
        return self.profile.name

    def lead_to(self, name: str) -> HttpResponse:
        messages.success(self.request, f"{name} is deleted.")
        return self.go_to(reverse("profiles"))
