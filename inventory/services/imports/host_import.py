"""Creates and updates host records from a file. Nothing here touches a machine."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import transaction

from inventory import events
from inventory.base.bulk_insert import copy_rows, copying
from inventory.base.errors import InvalidInput
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.base.query_plans import analyze_after_writing
from inventory.formats import read_file
from inventory.models import Event, FailureDomain, FormerHost, Host, HostState, Role
from inventory.policy.access import Actor
from inventory.policy.moves.recovery_priority import ironics_in_recovery, recovery_in_the_way
from inventory.policy.profile_choice import choices_of
from inventory.serializers.base import validate
from inventory.serializers.imports import ImportOptionsSerializer
from inventory.serializers.profiles import choice_fields
from inventory.services.hosts.health import note_health
from inventory.services.imports.import_report import ImportRefused, Report
from inventory.services.imports.plan import Entry, ImportPlan

NEEDS_A_ROLE = "This needs the operator role for a site. Ask an administrator for it."
_ROWS_A_STATEMENT = 500
_ROWS_A_COPY = 5000


def may_import(actor: Actor) -> bool:
    return actor.may_anywhere(Role.OPERATOR)


def import_file(actor: Actor, content: bytes, options: Any, *, shown_plan: str | None = None) -> Report:
    """Import a file's hosts.

    With `shown_plan`, a preview's `plan`, it goes ahead only if it would still do just that.
    """
    actor.require_for_body(Role.OPERATOR, options)
    asked = validate(ImportOptionsSerializer, options)
    if site := asked.get("site"):
        actor.require(Role.OPERATOR, site)
    reading = read_file(content)
    if not site and reading.hosts and not any(record.site for record in reading.hosts):
        raise InvalidInput({"site": ["The file does not say which site its hosts are in. Give one."]})
    if asked["dry_run"]:
        return ImportPlan(actor, reading, site).report
    with transaction.atomic():
        hold_until_commit(Lock.HOSTS)
        plan = ImportPlan(actor, reading, site)
        carry_out(actor, plan, partial(_check, plan.report, shown_plan, asked["skip_errors"]))
    return plan.report


def carry_out(actor: Actor, plan: ImportPlan, check: Callable[[], None]) -> None:
    """Write a plan that this transaction made under `Lock.HOSTS`.

    `check` raises to refuse it. It runs first, and again whenever a row had to be planned anew.
    """
    check()
    # New hosts come first. Nobody can wait for them, and existing hosts are then locked for the shortest time.
    _save_created(actor, plan.having("created"))
    analyze_after_writing(len(plan.having("created", "changed")), Host, FailureDomain, FormerHost, Event)
    _save_changed(actor, plan, check)
    _save_addresses(plan)
    for entry, host in plan.having("created"):
        entry.row.id = host.pk
    plan.report.imported = True
    _offer_next_steps(plan)


def _check(report: Report, shown_plan: str | None, skip_errors: bool) -> None:
    if shown_plan is not None and shown_plan != report.plan:
        raise ImportRefused(report, "Hosts have changed since the preview. Check it again.", code="plan_changed")
    _refuse_errors(report, skip_errors)


def _refuse_errors(report: Report, skip_errors: bool) -> None:
    errors = report.reading.errors
    if errors and (report.unusable or not skip_errors):
        count = "an error, at" if len(errors) == 1 else f"{len(errors):,} errors, the first at"
        advice = "" if report.unusable else " Or skip the bad rows."
        raise ImportRefused(report, f"The import has {count} {errors[0].where}: {errors[0].message}{advice}")


def _save_created(actor: Actor, created: list[tuple[Entry, Host]]) -> None:
    for start in range(0, len(created), _ROWS_A_COPY):
        hosts, recorded = _ready_to_save([host for _, host in created[start : start + _ROWS_A_COPY]]), []
        with copying(Host) as insert:
            for host in hosts:
                insert(host)
                # PostgreSQL indexes the earlier hosts meanwhile. All that a new host refers to is in memory.
                recorded.append(events.unsaved(actor, "created", host, data=events.serialize_unsaved(host)))
        choices = choices_of(hosts)
        for host, event in zip(hosts, recorded, strict=True):
            event.data |= choice_fields(choices[host.pk])
        copy_rows(recorded)
    if created:
        notify(Channel.EVENTS)


def _save_changed(actor: Actor, plan: ImportPlan, check: Callable[[], None]) -> None:
    """Lock and write the hosts part by part. Those that a failover or a recovery is moving come last."""
    moving = ironics_in_recovery()
    changed = sorted(plan.having("changed"), key=lambda each: (each[1].ironic_id in moving, each[1].pk))
    locked: list[Host] = []
    for start in range(0, len(changed), _ROWS_A_STATEMENT):
        if refused := recovery_in_the_way(locked):
            raise ImportRefused(plan.report, refused.detail, code=refused.code)
        entries = [entry for entry, _ in changed[start : start + _ROWS_A_STATEMENT]]
        if plan.lock(entries):
            check()
        locked += [entry.host for entry in entries if entry.host]
        _write(actor, [(entry, entry.host) for entry in entries if entry.host and entry.row.outcome == "changed"])
    if changed:
        notify(Channel.EVENTS)
        notify(Channel.OPERATIONS)


def _save_addresses(plan: ImportPlan) -> None:
    created = [host for _, host in plan.having("created") if host.interfaces]
    plan.addresses.save(created + [host for entry, host in plan.having("changed") if "interfaces" in entry.changes])


def _write(actor: Actor, changed: list[tuple[Entry, Host]]) -> None:
    hosts = _ready_to_save([host for _, host in changed])
    FormerHost.objects.bulk_create([entry.former for entry, _ in changed if entry.former])
    # An upsert, because `bulk_update` builds a CASE for each column, at many times the cost. The hosts are locked.
    columns = [column.name for column in Host._meta.concrete_fields if not column.primary_key]
    Host.objects.bulk_create(hosts, update_conflicts=True, unique_fields=["id"], update_fields=columns)
    shown = zip(changed, events.serialize_all(hosts), strict=True)
    copy_rows([events.unsaved(actor, "edited", host, entry.changes, data) for (entry, host), data in shown])


def _ready_to_save(hosts: list[Host]) -> list[Host]:
    domains = {id(host.failure_domain): host.failure_domain for host in hosts}
    FailureDomain.objects.bulk_create([each for each in domains.values() if each and not each.pk])
    for host in hosts:
        # This stores the id of a failure domain that had none when it was assigned.
        host.failure_domain = host.failure_domain
        host.version += 1
        note_health(host)
    return hosts


def _offer_next_steps(plan: ImportPlan) -> None:
    for entry, host in plan.having("created", "changed", "unchanged"):
        if entry.record.running and not host.running:
            continue
        waits = host.state in (HostState.NEW, HostState.DISCOVERED) and not host.operation_id
        if waits and host.bmc_address and host.has_bmc_credentials:
            plan.report.ready["adopt" if host.running else "enroll"].append(host.pk)
