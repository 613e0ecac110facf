"""This module finds the hosts for which an action would be refused in order to keep a cluster's quorum."""

from collections.abc import Sequence
from typing import NamedTuple

from console.queries.cluster_plans import digest_of
from inventory.models import Host
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters.placement import CONTROL_PLANE
from inventory.policy.clusters.quorum import OVERRIDE
from inventory.policy.refusals import ANY_CHOICE
from inventory.services.batches.batch_requests import refusals


class QuorumRisk(NamedTuple):
    # Each host's name, and why it is refused.
    refused: list[tuple[str, str]]
    # An override carries it, and so holds only for the hosts that were shown.
    digest: str


def for_people(detail: str) -> str:
    """Reword a refusal for the console, which has a box to tick where the API has a parameter."""
    return detail.replace(f'ask again with "{OVERRIDE}": true', "override the quorum")


def quorum_risk(actor: Actor, kind: str, hosts: Sequence[Host]) -> QuorumRisk | None:
    members = [host for host in hosts if host.role == CONTROL_PLANE]
    # With no params chosen yet, a kind counts as taking the host down if any choice would.
    verdicts = zip(members, refusals(actor, ACTIONS[kind], members, ANY_CHOICE), strict=True)
    refused = {host: for_people(why.detail) for host, why in verdicts if why and why.code == "quorum"}
    if not refused:
        return None
    return QuorumRisk([(host.name, why) for host, why in refused.items()], digest_of([host.pk for host in refused]))
