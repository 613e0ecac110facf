"""One reconcile of one resource: update the records, request at most one operation, and say what to report."""

from dataclasses import replace

from django.db import transaction

from inventory.base.errors import IronyardError
from inventory.metal3 import links
from inventory.metal3.agent_settings import network_remarks, sync_agent_settings
from inventory.metal3.context import PROBLEM_SECONDS, WAITING_SECONDS, ReconcileContext, ReconcileOutcome, error_message
from inventory.metal3.deployment import ensure_image
from inventory.metal3.first_sync import notice_rollback
from inventory.metal3.host_sync import credential_remarks, remember_host, site_remarks, sync_credentials, sync_host
from inventory.metal3.prior_status import record_status
from inventory.metal3.reconcile_delete import reconcile_delete, reconcile_detach
from inventory.metal3.reconcile_live import reconcile_live
from inventory.metal3.resource import CLUSTER_LABEL, CURRENT_IRONIC, DETACHED, DOMAIN_LABEL, BareMetalHost, Inputs
from inventory.models import Host, Resource


def reconcile_resource(link: Resource, resource: BareMetalHost, inputs: Inputs) -> ReconcileOutcome | None:
    """Reconcile the resource and return what to report, or None if its link was deleted meanwhile."""
    actor, obstacle, image = links.actor_for(link.management_cluster), None, None
    record_status(link, resource)
    try:
        if resource.deleting:
            sync_credentials(actor, link, resource, inputs)
        elif DETACHED not in resource.annotations:
            sync_host(actor, link, resource, inputs)
    except IronyardError as error:
        obstacle = error
    try:
        if inputs.config_drive is not None and (wanted := (resource.deployment or {}).get("image")):
            image = ensure_image(actor, wanted)
    except IronyardError as error:
        inputs = replace(inputs, config_drive=None, config_drive_problem=error_message(error))
    with transaction.atomic():
        current, host = links.lock_link(link.pk)
        return (
            _reconcile_locked(ReconcileContext(actor, current, host, resource, inputs, image), obstacle)
            if current
            else None
        )


def _reconcile_locked(context: ReconcileContext, obstacle: IronyardError | None) -> ReconcileOutcome:
    link, resource, outcome = context.link, context.resource, context.outcome
    before = _displayed_fields(context)
    notice_rollback(context, outcome.host)
    sync_agent_settings(link, resource, context.inputs)
    if outcome.host:
        remember_host(link, outcome.host)
        outcome.remarks += credential_remarks(context.inputs, outcome.host)
        outcome.remarks += site_remarks(resource, outcome.host) + network_remarks(
            resource, context.inputs, outcome.host
        )
    if DETACHED in resource.annotations:
        reconcile_detach(context, outcome.host)
    elif resource.deleting:
        reconcile_delete(context, outcome.host)
    elif outcome.host and resource.has_bmc:
        reconcile_live(context, outcome.host, obstacle)
    elif not resource.has_bmc:
        if outcome.host:
            links.withdraw(context.actor, link, outcome.host)
        if outcome.state != "unmanaged":
            outcome.problem = "It has no BMC details any more, so its host is left alone. Put spec.bmc back."
    if obstacle and obstacle.code != "operation_open":
        outcome.problem = error_message(obstacle)
    elif obstacle:
        outcome.requeue_after = WAITING_SECONDS
        outcome.remarks += [] if outcome.host else [obstacle.detail]
    if outcome.problem and not outcome.requeue_after:
        outcome.requeue_after = min(context.intents.due_in or PROBLEM_SECONDS, PROBLEM_SECONDS)
    _note_facts(context)
    link.save()
    if _displayed_fields(context) != before:
        links.announce(context.actor, link)
    return outcome


def _displayed_fields(context: ReconcileContext) -> tuple[object, ...]:
    link = context.link
    return (
        link.governs,
        link.state,
        link.problem,
        list(link.remarks),
        dict(link.unacknowledged),
        link.consumer,
        link.cluster_name,
        link.control_plane,
    )


def _note_facts(context: ReconcileContext) -> None:
    link, resource, outcome = context.link, context.resource, context.outcome
    host = outcome.host = (
        Host.objects.select_related("ironic", "operation", "failure_domain").filter(resource=link).first()
    )
    link.governs = bool(host) and resource.has_bmc and DETACHED not in resource.annotations
    link.state, link.problem, link.remarks = outcome.state, outcome.problem, outcome.remarks
    consumer = resource.spec.get("consumerRef") or {}
    link.consumer = f"{consumer.get('kind', '')}/{consumer.get('name', '')}"[:320] if consumer else ""
    link.cluster_name, link.control_plane = resource.labels.get(CLUSTER_LABEL, ""), context.inputs.control_plane
    outcome.annotations[CURRENT_IRONIC] = host.ironic.name if host and host.ironic else None
    if host and resource.labels.get(DOMAIN_LABEL, "") == link.seen.domain_label:
        outcome.labels[DOMAIN_LABEL] = domain = host.failure_domain.name if host.failure_domain else None
        if domain != resource.labels.get(DOMAIN_LABEL):
            link.seen.written_domain_label = domain
    if host and resource.online and not link.seen.rolled_back:
        link.seen.was_online = True
