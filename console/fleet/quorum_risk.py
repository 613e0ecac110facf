"""Which of some hosts an action would be refused for, to keep a cluster's quorum."""

from collections.abc import Sequence
from typing import NamedTuple

from console.fleet.cluster_plans import digest_of
from inventory.access import Actor
from inventory.actions import ACTIONS
from inventory.models import Host
from inventory.placement import CONTROL_PLANE
from inventory.quorum import OVERRIDE
from inventory.services.batches import refusals

# For power and maintenance, what the person may yet choose.
_AT_WORST = {"action": "off", "on": True}


class QuorumRisk(NamedTuple):
    # Each host's name, and why it is refused.
    refused: list[tuple[str, str]]
    # An override carries it, and so holds only for the hosts that were shown.
    digest: str


def for_people(detail: str) -> str:
    """A refusal names the API's parameter, where the console has a box to tick."""
    return detail.replace(f'ask again with "{OVERRIDE}": true', "override the quorum")


def quorum_risk(actor: Actor, kind: str, hosts: Sequence[Host]) -> QuorumRisk | None:
    members = [host for host in hosts if host.role == CONTROL_PLANE]
    verdicts = zip(members, refusals(actor, ACTIONS[kind], members, _AT_WORST), strict=True)
    refused = {host: for_people(why.detail) for host, why in verdicts if why and why.code == "quorum"}
    if not refused:
        return None
    return QuorumRisk([(host.name, why) for host, why in refused.items()], digest_of([host.pk for host in refused]))
