"""Decides what on a host's disks is the resource's own, at the first sync or after the resource was rolled back.

Only that is ever erased because the resource asks. Where it is uncertain, a person must confirm.
"""

from dataclasses import replace

from inventory.metal3 import lifecycle, links
from inventory.metal3.context import ReconcileContext
from inventory.metal3.intents import NEVER_REPEATED
from inventory.metal3.prior_status import known_status
from inventory.metal3.resource import BUSY_STATES, RETRY, RUNNING_STATES, same_deployment
from inventory.models import Host, HostState, Image
from inventory.policy.actions import kinds_where


def notice_rollback(context: ReconcileContext, host: Host | None) -> None:
    """Start afresh if the resource's generation has gone down.

    A management cluster that was restored from a backup has the same resources, with their older specs.
    """
    link, generation = context.link, context.resource.metadata.get("generation", 0)
    if generation < link.seen.generation:
        if host:
            links.withdraw(context.actor, link, host)
            host.refresh_from_db()
        link.deployed, link.intents = None, {}
        link.seen = replace(link.seen, first_sync_done=False, status_trusted=False, was_online=False, rolled_back=True)
    link.seen.generation = generation


def complete(context: ReconcileContext, host: Host, retrying: bool) -> str | None:
    """Take the host as it is found. Return None when that is done, or else why it cannot be done yet."""
    link, resource = context.link, context.resource
    if host.operation_id:
        return ""
    if not retrying and (problem := _needs_confirmation(context, host)):
        return problem
    link.seen.was_available = lifecycle.reported_available(link, resource)
    link.deployed = None
    if host.state == HostState.FAILED and not resource.external:
        link.deployed = resource.deployment or known_status(link, resource).deployment
    elif host.state == HostState.PROVISIONED and not resource.external and _runs_its_image(context, host):
        link.deployed = resource.deployment
    latest = (
        host.operations.filter(kind__in=kinds_where(lambda action: action.takes_free_host))
        .order_by("-created_at")
        .first()
    )
    unknown = latest and latest.error_code in NEVER_REPEATED and host.error_code == latest.error_code
    if (lifecycle.holds_data(host) or unknown) and not retrying:
        context.intents.take_as_done(lifecycle.desired_provision(resource))
    link.seen = replace(link.seen, first_sync_done=True, rolled_back=False, prior_status={})
    return None


def _needs_confirmation(context: ReconcileContext, host: Host) -> str:
    resource, state = context.resource, known_status(context.link, context.resource).state
    if context.link.seen.rolled_back:
        return (
            f"It has gone back to an earlier generation, as after a restore of its cluster, so {host} is left alone. "
            f"Bring its spec up to date, then annotate it with {RETRY}. It is obeyed from then on, and may erase disks."
        )
    if state not in RUNNING_STATES or resource.external or host.state == HostState.PROVISIONED:
        return ""
    return (
        f"Its status says {state}, and its host {host} is {host.state}, so it is left alone. If the "
        "machine runs a system, pause the resource and forget the host, to have it adopted. To erase its disks "
        f"instead, annotate the resource with {RETRY}."
    )


def _runs_its_image(context: ReconcileContext, host: Host) -> bool:
    resource, state = context.resource, known_status(context.link, context.resource).state
    # Ironyard reports a person's operation as a busy state too, and then knows which image that wrote.
    if context.link.seen.status_trusted and (state == "provisioned" or (state in BUSY_STATES and not host.image_name)):
        return True
    written = Image.objects.filter(name=host.image_name).values("url").first()
    return written is not None and same_deployment({"image": written}, resource.deployment)


def take_as_its_own(context: ReconcileContext, host: Host) -> None:
    """Count the running system as the resource's own, after a person has confirmed that with a retry."""
    link, resource = context.link, context.resource
    if host.state == HostState.PROVISIONED and not link.deployed and not resource.external:
        link.deployed = resource.deployment or lifecycle.trusted_deployment(link, resource)
        context.intents.take_as_done(lifecycle.desired_provision(resource))
