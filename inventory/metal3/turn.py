"""One turn of one resource: bring the records up to date, ask for at most one operation, and say what to report."""

from dataclasses import replace

from django.db import transaction

from inventory.errors import IronyardError
from inventory.metal3 import links
from inventory.metal3.deployment import ensure_image
from inventory.metal3.leaving import delete, detach
from inventory.metal3.meeting import notice_rollback
from inventory.metal3.pursuit import PROBLEM_SECONDS, WAITING_SECONDS, Outcome, Turn, words_of
from inventory.metal3.records import OWN_LABEL, keep_credentials, keep_record, remember_host, site_remarks
from inventory.metal3.resource import CLUSTER_LABEL, CURRENT_IRONIC, DETACHED, DOMAIN_LABEL, BareMetalHost, Inputs
from inventory.metal3.serving import serve
from inventory.models import Host, Resource


def take_turn(link: Resource, resource: BareMetalHost, inputs: Inputs) -> Outcome | None:
    """None if the link has gone meanwhile."""
    actor, obstacle, image = links.actor_for(link.management_cluster), None, None
    try:
        if resource.deleting:
            keep_credentials(actor, link, resource, inputs)
        elif DETACHED not in resource.annotations:
            keep_record(actor, link, resource, inputs)
    except IronyardError as error:
        obstacle = error
    try:
        if inputs.config_drive is not None and (wanted := (resource.deployment or {}).get("image")):
            image = ensure_image(actor, wanted)
    except IronyardError as error:
        inputs = replace(inputs, config_drive=None, config_drive_problem=words_of(error))
    with transaction.atomic():
        current, host = links.lock_link(link.pk)
        return _take(Turn(actor, current, host, resource, inputs, image), obstacle) if current else None


def _take(turn: Turn, obstacle: IronyardError | None) -> Outcome:
    link, resource, outcome = turn.link, turn.resource, turn.outcome
    before = _shown(turn)
    notice_rollback(turn, outcome.host)
    if outcome.host:
        remember_host(link, outcome.host)
        outcome.remarks += site_remarks(resource, outcome.host)
    if DETACHED in resource.annotations:
        detach(turn, outcome.host)
    elif resource.deleting:
        delete(turn, outcome.host)
    elif outcome.host and resource.has_bmc:
        serve(turn, outcome.host, obstacle)
    elif not resource.has_bmc:
        if outcome.host:
            links.withdraw(turn.actor, link, outcome.host)
        if outcome.state != "unmanaged":
            outcome.problem = "It has no BMC details any more, so its host is left alone. Put spec.bmc back."
    if obstacle and obstacle.code != "operation_open":
        outcome.problem = words_of(obstacle)
    elif obstacle:
        outcome.again_in = WAITING_SECONDS
        outcome.remarks += [] if outcome.host else [obstacle.detail]
    if outcome.problem and not outcome.again_in:
        outcome.again_in = min(turn.intents.due_in or PROBLEM_SECONDS, PROBLEM_SECONDS)
    _note_facts(turn)
    link.save()
    if _shown(turn) != before:
        links.announce(turn.actor, link)
    return outcome


def _shown(turn: Turn) -> tuple[object, ...]:
    link = turn.link
    return (
        link.governs,
        link.state,
        link.problem,
        list(link.remarks),
        link.consumer,
        link.cluster_name,
        link.control_plane,
    )


def _note_facts(turn: Turn) -> None:
    link, resource, outcome = turn.link, turn.resource, turn.outcome
    host = outcome.host = (
        Host.objects.select_related("ironic", "operation", "failure_domain").filter(resource=link).first()
    )
    link.governs = bool(host) and resource.has_bmc and DETACHED not in resource.annotations
    link.state, link.problem, link.remarks = outcome.state, outcome.problem, outcome.remarks
    consumer = resource.spec.get("consumerRef") or {}
    link.consumer = f"{consumer.get('kind', '')}/{consumer.get('name', '')}"[:320] if consumer else ""
    link.cluster_name, link.control_plane = resource.labels.get(CLUSTER_LABEL, ""), turn.inputs.control_plane
    outcome.annotations[CURRENT_IRONIC] = host.ironic.name if host and host.ironic else None
    if host and resource.labels.get(DOMAIN_LABEL, "") == link.seen.get(DOMAIN_LABEL, ""):
        outcome.labels[DOMAIN_LABEL] = domain = host.failure_domain.name if host.failure_domain else None
        link.seen |= {OWN_LABEL: domain} if domain != resource.labels.get(DOMAIN_LABEL) else {}
    if host and resource.online and not link.seen.get("rolled back"):
        link.seen["online"] = True
