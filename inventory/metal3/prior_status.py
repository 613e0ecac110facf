"""Records what a resource's status said before the first sync, since Ironyard overwrites that status."""

from dataclasses import asdict, replace

from django.db import transaction

from inventory.metal3 import links
from inventory.metal3.resource import TELLING_STATES, BareMetalHost, KnownStatus
from inventory.models import Host, HostState, Resource


@transaction.atomic
def record_status(link: Resource, resource: BareMetalHost) -> None:
    """Commit the prior status before a reconcile can overwrite it.

    Until the first sync, Ironyard writes one of `TELLING_STATES` only to repeat the record or to report what it has
    deployed. So such a state replaces the record, as when an operator has run again, and no other state does.
    """
    current, host = links.lock_link(link.pk)
    if current is None:
        return
    seen, status = replace(current.seen), resource.known
    unsynced = not (host and seen.first_sync_done)
    begins = seen.prior_status is None or (unsynced and not seen.prior_status)
    if begins and (current.state or status.state) and _may_hide_available(status, host):
        seen.status_overwritten = True
    seen.prior_status = seen.prior_status or {}
    if unsynced and (begins or status.state in TELLING_STATES):
        seen.prior_status = asdict(status)
    if seen != current.seen:
        current.seen = seen
        current.save(update_fields=["seen"])
    link.seen = seen


def _may_hide_available(status: KnownStatus, host: Host | None) -> bool:
    if status.state == "unmanaged":
        return bool(status.node) and not (host and host.state == HostState.DISCOVERED)
    return status.state not in TELLING_STATES


def known_status(link: Resource, resource: BareMetalHost) -> KnownStatus:
    """Return the status to decide by: the recorded one until the first sync, and the present one after."""
    record = link.seen.prior_status
    return KnownStatus(**record) if record else resource.known
