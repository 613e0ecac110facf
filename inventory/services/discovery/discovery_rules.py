"""Creates, edits and deletes each site's discovery rules. `apply_rules` applies them."""

from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from inventory import events
from inventory.base.errors import NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import DiscoveryRule, Role, RuleAction
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.discovery import DiscoveryRuleSerializer
from inventory.services.editing import Edit, require_free_name


def visible_rules(actor: Actor) -> QuerySet[DiscoveryRule]:
    return actor.visible(DiscoveryRule.objects.select_related("site", "image").order_by("priority", "name"))


def get_rule(actor: Actor, name: str) -> DiscoveryRule:
    if rule := visible_rules(actor).filter(name=name).first():
        return rule
    raise NotFound(f"There is no discovery rule named {name}.")


@transaction.atomic
def create_rule(actor: Actor, data: Any) -> DiscoveryRule:
    actor.require_for_body(Role.ADMIN, data)
    hold_until_commit(Lock.DISCOVERY_RULES)
    values = validate(DiscoveryRuleSerializer, data)
    actor.require(Role.ADMIN, values["site"])
    require_free_name(DiscoveryRule, values["name"])
    rule = DiscoveryRule()
    for field, value in values.items():
        setattr(rule, field, value)
    _arm(actor, rule)
    events.record(actor, "created", rule)
    return rule


@transaction.atomic
def edit_rule(actor: Actor, name: str, data: Any) -> DiscoveryRule:
    """Edit a rule. Hosts that it has begun on stay as their present operation leaves them."""
    actor.require(Role.ADMIN, get_rule(actor, name).site)
    hold_until_commit(Lock.DISCOVERY_RULES)
    rule = get_rule(actor, name)
    actor.require(Role.ADMIN, rule.site)
    values = validate(DiscoveryRuleSerializer, data, rule)
    actor.require(Role.ADMIN, values.get("site", rule.site))
    require_free_name(DiscoveryRule, values.get("name"), rule)
    edit = Edit(rule)
    edit.assign(values)
    if changes := edit.changes():
        rule.intakes.all().delete()
        _arm(actor, rule)
        events.record(actor, "edited", rule, changes)
    return rule


def _arm(actor: Actor, rule: DiscoveryRule) -> None:
    acts = rule.action == RuleAction.ENROLL or rule.erases
    rule.armed_at, rule.armed_by = (timezone.now(), actor.name) if acts else (None, "")
    if rule.action != RuleAction.PROVISION:
        rule.image, rule.user_data = None, ""
    rule.save()


@transaction.atomic
def delete_rule(actor: Actor, name: str) -> None:
    actor.require(Role.ADMIN, get_rule(actor, name).site)
    hold_until_commit(Lock.DISCOVERY_RULES)
    rule = get_rule(actor, name)
    actor.require(Role.ADMIN, rule.site)
    events.record(actor, "deleted", rule)
    rule.delete()
