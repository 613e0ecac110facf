"""These pages show and edit each site's discovery rules."""

from functools import cached_property
from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.urls import reverse

from console.filters import SiteFilters
from console.pages.common.editor import Editor
from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from console.pages.discovery.inbox import InboxTab
from console.pages.discovery.rule_form import MATCH, RuleForm
from inventory.events import serialize
from inventory.models import DiscoveryRule, ImageFormat, Role
from inventory.policy.access import Actor
from inventory.serializers.discovery import ERASURE_WARNING
from inventory.services.discovery import discovery_rules
from inventory.services.images import visible_images
from inventory.services.sites import visible_sites


def _administered(actor: Actor) -> list[str]:
    return [site.name for site in visible_sites(actor) if actor.may(Role.ADMIN, site.pk)]


def _why_not_add(actor: Actor) -> str | None:
    if _administered(actor):
        return None
    if actor.may(Role.ADMIN):
        return "A rule belongs to a site. Add a site first."
    return "This needs the admin role for a site. Ask an administrator for it."


class RuleList(InboxTab):
    template = "console/rules/list.html"
    filter_set = SiteFilters
    order = ("priority", "name")

    def visible(self) -> QuerySet[DiscoveryRule]:
        return discovery_rules.visible_rules(self.actor)

    def content(self) -> dict[str, Any]:
        return super().content() | {"cannot_add": _why_not_add(self.actor)}


class RuleEditor(Editor):
    template = "console/rules/edit.html"
    section = "inbox"

    @cached_property
    def rule(self) -> DiscoveryRule | None:
        return discovery_rules.get_rule(self.actor, self.kwargs["name"]) if "name" in self.kwargs else None

    def form(self, data: Any) -> RuleForm:
        rule, sites = self.rule, _administered(self.actor)
        form = RuleForm(data, self._shown(sites))
        images = visible_images(self.actor).exclude(format=ImageFormat.LIVE_ISO).values_list("name", "name")
        form.fields["site"].widget.choices = [("", "Choose a site"), *((name, name) for name in sites)]
        form.fields["image"].widget.choices = [("", "Choose an image"), *images]
        for secret in ("bmc_password", "user_data"):
            if rule and getattr(rule, f"{secret}_sealed"):
                form.fields[secret].help_text = "It is stored. Leave this empty to keep it."
        return form

    def _shown(self, sites: list[str]) -> dict[str, Any]:
        if not (rule := self.rule):
            site = self.request.GET.get("site") or (sites[0] if len(sites) == 1 else "")
            defaults = DiscoveryRule()
            return {"site": site} | {name: getattr(defaults, name) for name in ("priority", "action", "bmc_verify_tls")}
        return serialize(rule) | {MATCH + fact: pattern for fact, pattern in rule.match.items()}

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.ADMIN, self.rule.site) if self.rule else _why_not_add(self.actor)
        return {"rule": self.rule, "obstacle": obstacle, "warning": ERASURE_WARNING, "back": reverse("rules")}

    def save(self, form: RuleForm) -> str:
        if self.rule:
            rule = discovery_rules.edit_rule(self.actor, self.rule.name, form.values)
        else:
            rule = discovery_rules.create_rule(self.actor, form.values)
        messages.success(self.request, f"Rule {rule} is saved. It applies to machines discovered from now on.")
        return reverse("rules")


class DeleteRule(RecordDialog):
    template = "console/rules/delete.html"
    section = "inbox"

    @cached_property
    def rule(self) -> DiscoveryRule:
        return discovery_rules.get_rule(self.actor, self.kwargs["name"])

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.ADMIN, self.rule.site)
        return {"rule": self.rule, "at_work": self.rule.intakes.count(), "obstacle": obstacle, "back": reverse("rules")}

    def submit(self, form: ConfirmationForm) -> str:
        discovery_rules.delete_rule(self.actor, self.rule.name)
        messages.success(self.request, f"Rule {self.rule} is deleted.")
        return reverse("rules")
