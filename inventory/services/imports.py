"""Creating and updating host records from a file. Nothing here touches a machine."""

from typing import Any

from django.db import transaction

from inventory import events
from inventory.access import Actor
from inventory.errors import Forbidden, InvalidInput
from inventory.formats import read_file
from inventory.locks import Channel, Lock, hold_until_commit, notify
from inventory.models import Event, FailureDomain, FormerHost, Host, HostState, Role
from inventory.schemas.base import checked
from inventory.schemas.imports import ImportOptionsSchema
from inventory.services.health import note_health
from inventory.services.imports_plan import Plan
from inventory.services.imports_report import ImportRefused, Report

NEEDS_A_ROLE = "This needs the operator role for a site. Ask an administrator for it."
_ROWS_A_STATEMENT = 500


def may_import(actor: Actor) -> bool:
    return any(actor.may(Role.OPERATOR, site_id) for _, site_id in actor.grants)


def import_file(actor: Actor, content: bytes, options: Any, *, shown_plan: str | None = None) -> Report:
    """With `shown_plan`, a preview's `plan`, it goes ahead only if it would still do just that."""
    asked = checked(ImportOptionsSchema, options)
    if site := asked.get("site"):
        actor.require(Role.OPERATOR, site)
    elif not may_import(actor):
        raise Forbidden(NEEDS_A_ROLE)
    reading = read_file(content)
    if not site and reading.hosts and not any(record.site for record in reading.hosts):
        raise InvalidInput({"site": ["The file does not say which site its hosts are in. Give one."]})
    if asked["dry_run"]:
        return Plan(actor, reading, site, lock=False).report
    with transaction.atomic():
        hold_until_commit(Lock.NAMES)
        plan = Plan(actor, reading, site, lock=True)
        if shown_plan is not None and shown_plan != plan.report.plan:
            raise ImportRefused(
                plan.report, "Hosts have changed since the preview. Check it again.", code="plan_changed"
            )
        _refuse_errors(plan.report, asked["skip_errors"])
        _save(actor, plan)
    _offer_next_steps(plan)
    return plan.report


def _refuse_errors(report: Report, skip_errors: bool) -> None:
    errors = report.reading.errors
    if errors and (report.unusable or not skip_errors):
        count = "an error, at" if len(errors) == 1 else f"{len(errors):,} errors, the first at"
        advice = "" if report.unusable else " Or skip the bad rows."
        raise ImportRefused(report, f"The import has {count} {errors[0].where}: {errors[0].message}{advice}")


def _save(actor: Actor, plan: Plan) -> None:
    created, changed = plan.having("created"), plan.having("changed")
    domains = {id(host.failure_domain): host.failure_domain for _, host in (*created, *changed)}
    FailureDomain.objects.bulk_create([each for each in domains.values() if each and not each.pk], _ROWS_A_STATEMENT)
    FormerHost.objects.bulk_create([entry.former for entry, _ in changed if entry.former], _ROWS_A_STATEMENT)
    for entry, host in (*created, *changed):
        entry.row.id = host.pk
        host.version += 1
        note_health(host)
    # An upsert, because `bulk_update` builds a CASE for each column, at many times the cost. The hosts are locked.
    columns = [column.name for column in Host._meta.concrete_fields if not column.primary_key]
    for start in range(0, len(changed), _ROWS_A_STATEMENT):
        part = changed[start : start + _ROWS_A_STATEMENT]
        hosts = [host for _, host in part]
        Host.objects.bulk_create(hosts, update_conflicts=True, unique_fields=["id"], update_fields=columns)
        Event.objects.bulk_create([events.unsaved(actor, "edited", host, entry.changes) for entry, host in part])
    for start in range(0, len(created), _ROWS_A_STATEMENT):
        hosts = [host for _, host in created[start : start + _ROWS_A_STATEMENT]]
        events.record_many(actor, "created", Host.objects.bulk_create(hosts))
    if changed:
        notify(Channel.EVENTS)
        notify(Channel.OPERATIONS)
    plan.report.imported = True


def _offer_next_steps(plan: Plan) -> None:
    for entry, host in plan.having("created", "changed", "unchanged"):
        if entry.record.running and not host.running:
            continue
        waits = host.state in (HostState.NEW, HostState.DISCOVERED) and not host.operation_id
        if waits and host.bmc_address and host.has_bmc_credentials:
            plan.report.ready["adopt" if host.running else "enroll"].append(host.pk)
