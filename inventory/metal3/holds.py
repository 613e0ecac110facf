"""Keeps a resource's RAID, BIOS and firmware requests on hold while they may be old, until a person acknowledges them.

A part that asks for nothing leaves its hold by itself, so whatever is asked of it later is acted on.
"""

from django.db import transaction

from inventory import events
from inventory.base.errors import NotFound
from inventory.metal3 import links
from inventory.metal3.firmware import COMPONENTS, KIND_OF_PART, SETTINGS
from inventory.metal3.management_clusters import get_management_cluster, visible_resources
from inventory.metal3.resource import Inputs
from inventory.models import Resource, Role
from inventory.models.metal3 import HoldCause
from inventory.policy.access import SYSTEM, Actor

TITLES = {"raid": "spec.raid", "bios": SETTINGS, "firmware": COMPONENTS}


def update_holds(link: Resource, inputs: Inputs, asked: dict[str, str], unsure: set[str]) -> list[str]:
    """Update the link's holds, and return a remark for each that keeps something back.

    `asked` says what acting on each part would do. Of the `unsure` parts, that is not known yet.
    """
    for part, kind in KIND_OF_PART.items():
        if kind in inputs.unreadable:
            link.holds.setdefault(part, HoldCause.UNREADABLE.value)
            unsure = unsure | {part}
        elif document := inputs.firmware.get(kind):
            uid, generation = document["metadata"]["uid"], document["metadata"]["generation"]
            last_uid, last_generation = link.seen.firmware_generations.get(part, ("", 0))
            if uid == last_uid and generation < last_generation:
                link.holds[part] = HoldCause.ROLLBACK.value
            link.seen.firmware_generations[part] = [uid, generation]
    link.holds = {part: cause for part, cause in link.holds.items() if part in asked or part in unsure}
    waiting = [part for part in TITLES if part in link.holds and part not in unsure]
    link.unacknowledged = {part: asked[part] for part in waiting}
    return [
        f"{TITLES[part]}: {HoldCause(link.holds[part]).label}, so it waits until someone acknowledges it in Ironyard. "
        f"{asked[part]}"
        for part in waiting
    ]


def get_resource(actor: Actor, resource_id: int) -> Resource:
    if found := visible_resources(actor).filter(pk=resource_id).first():
        return found
    raise NotFound(f"There is no BareMetalHost with the id {resource_id}.")


def acknowledge_resource(actor: Actor, resource_id: int) -> Resource:
    host = getattr(get_resource(actor, resource_id), "host", None)
    actor.require(Role.ADMIN, host.site if host else None)
    _acknowledge(actor, resource_id)
    return get_resource(actor, resource_id)


def acknowledge_management_cluster(actor: Actor, name: str) -> int:
    """Acknowledge each of the cluster's resources that waits for it, and return how many did."""
    management = get_management_cluster(actor, name)
    actor.require(Role.ADMIN)
    waiting = management.resources.exclude(unacknowledged={}).values_list("pk", flat=True)
    return sum(_acknowledge(actor, resource_id) for resource_id in waiting)


@transaction.atomic
def _acknowledge(actor: Actor, resource_id: int) -> bool:
    """Lift the holds that the link shows. One that nobody could have seen yet stays."""
    link, host = links.lock_link(resource_id)
    if not link or not (shown := link.unacknowledged):
        return False
    link.holds = {part: cause for part, cause in link.holds.items() if part not in shown}
    link.remarks = [remark for remark in link.remarks if not remark.endswith(tuple(shown.values()))]
    link.unacknowledged = {}
    link.save()
    events.record(actor, "acknowledged", link, {part: {"before": shown[part], "after": None} for part in shown})
    if host:
        # The controller follows hosts' events.
        events.record(SYSTEM, "updated", host)
    return True
