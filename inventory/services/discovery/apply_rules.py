"""Applies a site's rules to a machine that has just been discovered, and carries out their actions."""

from datetime import datetime, timedelta
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from inventory.base.connections import isolated
from inventory.base.errors import Conflict, IronyardError
from inventory.base.locks import Channel, Lock, notify, try_hold_until_commit
from inventory.base.reasons import with_reason
from inventory.base.row_locks import try_lock_host
from inventory.machine.bmc import parse_bmc
from inventory.machine.bmc_from_agent import fields_in, proposed_address, why_no_address
from inventory.machine.names import as_label
from inventory.models import OPEN_STATES, DiscoveryRule, FailureDomain, Host, Intake, Operation, RuleAction
from inventory.policy import discovery_patterns
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.duplicate_bmcs import rival_for_bmc
from inventory.services.hosts.duplicates import not_told_apart, possible_duplicates
from inventory.services.hosts.host_records import lock_host, save_host
from inventory.services.operations.operation_requests import accept_for_host, validate_params

_KINDS = {
    RuleAction.ENROLL: ("enroll",),
    RuleAction.ONBOARD: ("onboard",),
    RuleAction.PROVISION: ("enroll", "clean", "provision"),
}


def apply_rules(host: Host, booted_at: datetime | None) -> None:
    """Apply the rules to a host that is not saved yet. `booted_at` is when its Ironic discovered it."""
    assert host.hardware and host.ironic
    facts = discovery_patterns.facts_of(host.hardware, host.ironic.name)
    words = {fact: values[0] for fact, values in facts.items() if values}
    rules = host.site.discovery_rules.order_by("priority", "name")
    fitting = [(rule, words | kept) for rule in rules if (kept := _matches(rule, facts)) is not None]
    duplicates = possible_duplicates(host)
    notes = duplicates + ([f"Rules that match: {', '.join(rule.name for rule, _ in fitting)}."] if fitting else [])
    for rule, known in fitting:
        labels = {key: value[:255] for key, template in rule.labels.items() if (value := _filled(template, known))}
        host.labels = labels | host.labels
        if not host.failure_domain and (domain := as_label(_filled(rule.failure_domain, known))):
            host.failure_domain = FailureDomain.objects.get_or_create(site=host.site, name=domain)[0]
    if rule_with_credential := next((rule for rule, _ in fitting if rule.bmc_username), None):
        notes += _give_credential(host, rule_with_credential)
    with_action = [rule for rule, _ in fitting if rule.action != RuleAction.NONE]
    # At one priority, a name must not decide between keeping a machine and erasing it.
    acting = min(with_action, key=lambda rule: (rule.priority, rule.action != RuleAction.HOLD), default=None)
    if acting and acting.action == RuleAction.HOLD:
        notes.append(f"Rule {acting} keeps it in the inbox.")
    elif acting:
        if cause := "it may be a present or former host" if duplicates else _why_not_applied(host, acting, booted_at):
            notes.append(f"Rule {acting} did not {acting.action} it, because {cause}.")
        else:
            Intake.objects.create(host=host, rule=acting)
            notify(Channel.OPERATIONS)
    host.discovery_note = " ".join(notes)


def _matches(rule: DiscoveryRule, facts: dict[str, list[str]]) -> dict[str, str] | None:
    """Match a rule against the facts. One that erases nothing may name the `(none)` of a ramdisk with no host name."""
    if rule.action in (RuleAction.HOLD, RuleAction.ENROLL) and not facts["hostname"]:
        facts = facts | {"hostname": ["(none)"]}
    return discovery_patterns.matches(rule.match, facts)


def _filled(template: str, known: dict[str, str]) -> str:
    """Fill in the template, or return "" if the machine lacks a fact that it names."""
    try:
        fields_in(template, tuple(known))
    except ValueError:
        return ""
    return template.format(**known)


def _give_credential(host: Host, rule: DiscoveryRule) -> list[str]:
    address = host.bmc_address or proposed_address(host.hardware, rule.bmc_address)
    if not address:
        return [f"It got no credential from rule {rule}, because it {why_no_address(host.hardware, rule.bmc_address)}."]
    bmc = parse_bmc(address)
    if holder := rival_for_bmc(host, bmc):
        return [f"It got no credential from rule {rule}, because the BMC that it reported may be that of {holder}."]
    host.bmc_address, host.bmc_identity, host.bmc_verify_tls = address, bmc.identity, rule.bmc_verify_tls
    host.bmc_username, host.bmc_password, host.agent_only = rule.bmc_username, rule.bmc_password, False
    host.generation += 1
    return []


def _why_not_applied(host: Host, rule: DiscoveryRule, booted_at: datetime | None) -> str | None:
    if other := not_told_apart(host):
        return f"nothing tells it apart from {other}"
    if not booted_at or not rule.armed_at or booted_at < rule.armed_at:
        return "its Ironic had discovered it before the rule was saved"
    if timezone.now() - booted_at > timedelta(seconds=settings.QUEUE_EXPIRY_SECONDS):
        return "its Ironic discovered it too long ago"
    return None


def advance_intakes() -> None:
    for host_id in Intake.objects.exclude(operation__state__in=OPEN_STATES).values_list("host", flat=True):
        with isolated(f"The discovery rule at work on host {host_id}"):
            _advance(host_id)


@transaction.atomic
def _advance(host_id: UUID) -> None:
    # An import that is under way may hold a record of the same machine, so the rule waits for its end.
    if not (try_hold_until_commit(Lock.HOSTS, Lock.DISCOVERY_RULES) and try_lock_host(host_id)):
        return
    host = lock_host(host_id)
    intake = Intake.objects.select_related("rule__image", "operation").filter(host=host_id).first()
    if host is None or intake is None or (intake.operation and intake.operation.is_open):
        return
    try:
        with transaction.atomic():
            if _ask_for_next(host, intake):
                return
        outcome = f"Rule {intake.rule} has {intake.rule.action}ed it."
    except IronyardError as refused:
        outcome = f"Rule {intake.rule} stopped. {refused.detail}"
    intake.delete()
    host.refresh_from_db()
    host.discovery_note = f"{host.discovery_note} {outcome}".strip()
    save_host(SYSTEM, host)


def _ask_for_next(host: Host, intake: Intake) -> bool:
    """Request the rule's next operation. Return False once nothing is left to request."""
    rule, latest = intake.rule, intake.operation
    kinds = _KINDS[RuleAction(rule.action)]
    if latest and latest.state != "succeeded":
        raise Conflict(f"Its {latest.kind} ended as {latest.state}.")
    if latest and latest.kind == kinds[-1]:
        return False
    actor = Actor(f"(rule {rule.name})", SYSTEM.grants)
    if other := host.operations.exclude(actor=actor.name).first():
        raise Conflict(f"{other.actor} has asked for a {other.kind} meanwhile.")
    if host.protected:
        raise Conflict("The host has been protected meanwhile.")
    if host.allocation:
        raise Conflict(f"The allocation {host.allocation} has taken the host meanwhile.")
    # A record of the machine may have been entered since it was discovered.
    if duplicates := possible_duplicates(host):
        raise Conflict(duplicates[0])
    since = latest.finished_at if latest and latest.finished_at else intake.created_at
    if timezone.now() - since > timedelta(seconds=settings.QUEUE_EXPIRY_SECONDS):
        raise Conflict("It could not go on in time.")
    action = ACTIONS[kinds[kinds.index(latest.kind) + 1 if latest else 0]]
    params = {"image": str(rule.image), "user_data": rule.user_data or None} if action.deploys else {}
    with with_reason(f"It was discovered, and matches the rule {rule.name}, whose action is {rule.action}."):
        intake.operation = accept_for_host(actor, action, host, validate_params(actor, action, params))
    Operation.objects.filter(pk=intake.operation.pk).update(plan=intake.operation.plan | {"rule": rule.name})
    intake.save()
    return True


def rule_refusal(operation: Operation, host: Host) -> Conflict | None:
    """Repeat a rule's checks within an operation that it asked for, before that changes the machine."""
    if not (rule := operation.plan.get("rule")):
        return None
    if not Intake.objects.filter(host=host, operation=operation).exists():
        return Conflict(f"Rule {rule} was edited or deleted, so nothing was flashed or erased.", code="plan_changed")
    if duplicates := possible_duplicates(host):
        return Conflict(f"{duplicates[0]} So rule {rule} has flashed and erased nothing.", code="duplicate")
    return None
