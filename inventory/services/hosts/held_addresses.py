"""Returns the addresses that are held for a host's system, on a person's word that it no longer uses them."""

from uuid import UUID

from django.db import transaction

from inventory.base.errors import Conflict
from inventory.models import Host, Role
from inventory.policy.access import Actor
from inventory.services.hosts.host_records import get_host, require_for_host, save_host


@transaction.atomic
def release_held_addresses(actor: Actor, host_id: UUID | str) -> Host:
    require_for_host(actor, Role.OPERATOR, host_id)
    host = get_host(actor, host_id, lock=True)
    actor.require(Role.OPERATOR, host.site)
    if host.operation:
        raise Conflict(
            f"{host} is busy with {host.operation.kind} operation {host.operation.pk}. Wait for it, or cancel it.",
            code="operation_open",
        )
    held = host.addresses.filter(interface="").order_by("ip")
    if ips := [row.ip for row in held]:
        held.delete()
        save_host(actor, host, "edited", {"held_addresses": {"before": ips, "after": []}})
    return host
