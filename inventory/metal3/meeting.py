"""When a resource first meets its host, or its memory proves wrong: what on the disks may count as its own.

Only that is ever erased on the resource's word. Where it is in doubt, a person must say so.
"""

from inventory.metal3 import lifecycle, links
from inventory.metal3.intents import NEVER_REPEATED
from inventory.metal3.pursuit import Turn
from inventory.metal3.resource import BUSY_STATES, RETRY, RUNNING_STATES, same_deployment
from inventory.models import Host, HostState, Image


def notice_rollback(turn: Turn, host: Host | None) -> None:
    """A management cluster that was restored from a backup has the same resources, with the specs of then."""
    link, generation = turn.link, turn.resource.metadata.get("generation", 0)
    if generation < link.seen.get("generation", 0):
        if host:
            links.withdraw(turn.actor, link, host)
            host.refresh_from_db()
        link.deployed, link.intents = None, {}
        link.seen |= {"met": False, "vouched": False, "online": False, "rolled back": True}
    link.seen["generation"] = generation


def meet(turn: Turn, host: Host, retrying: bool) -> str | None:
    """Take the host as it is found. Returns why that cannot be done yet, or None."""
    link, resource = turn.link, turn.resource
    if host.operation_id:
        return ""
    if not retrying and (doubt := _doubt(turn, host)):
        return doubt
    link.seen |= {"met": True, "rolled back": False}
    link.seen["was free"] = resource.known_state == "available" and resource.known_node == str(host.node_uuid)
    link.deployed = None
    if host.state == HostState.FAILED and not resource.external:
        link.deployed = resource.deployment or resource.known_deployment
    elif host.state == HostState.PROVISIONED and not resource.external and _runs_its_image(turn, host):
        link.deployed = resource.deployment
    latest = host.operations.filter(kind="provision").order_by("-created_at").first()
    unknown = latest and latest.error_code in NEVER_REPEATED and host.error_code == latest.error_code
    if (lifecycle.holds_data(host) or unknown) and not retrying:
        turn.intents.take_as_done(lifecycle.provision_wish(resource))
    return None


def _doubt(turn: Turn, host: Host) -> str:
    resource = turn.resource
    if turn.link.seen.get("rolled back"):
        return (
            f"It has gone back to an earlier generation, as after a restore of its cluster, so {host} is left alone. "
            f"Bring its spec up to date, then annotate it with {RETRY}. It is obeyed from then on, and may erase disks."
        )
    if resource.known_state not in RUNNING_STATES or resource.external or host.state == HostState.PROVISIONED:
        return ""
    return (
        f"Its status says {resource.known_state}, and its host {host} is {host.state}, so it is left alone. If the "
        "machine runs a system, pause the resource and forget the host, to have it adopted. To erase its disks "
        f"instead, annotate the resource with {RETRY}."
    )


def _runs_its_image(turn: Turn, host: Host) -> bool:
    resource = turn.resource
    if turn.link.seen.get("vouched") and resource.known_state in ("provisioned", *BUSY_STATES):
        return True
    written = Image.objects.filter(name=host.image_name).values("url").first()
    return written is not None and same_deployment({"image": written}, resource.deployment)


def take_as_its_own(turn: Turn, host: Host) -> None:
    """On a person's word, given in answer to `lifecycle.verdict_for`."""
    link, resource = turn.link, turn.resource
    if host.state == HostState.PROVISIONED and not link.deployed and not resource.external:
        link.deployed = resource.deployment or resource.known_deployment
        turn.intents.take_as_done(lifecycle.provision_wish(resource))
