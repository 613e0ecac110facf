"""This module sorts a host's actions into the groups that its page shows."""

from dataclasses import dataclass

from inventory.base.errors import IronyardError
from inventory.models import Host
from inventory.policy.access import Actor
from inventory.policy.actions import HOST_ACTIONS
from inventory.policy.kinds import Action
from inventory.policy.refusals import ANY_CHOICE, refusal


@dataclass(frozen=True)
class Offer:
    action: Action
    refusal: IronyardError | None


def offers_for(actor: Actor, host: Host) -> list[Offer]:
    """Return every action with its refusal, if any. Power comes first, and the rest keep the table's order."""
    actions = sorted(HOST_ACTIONS.values(), key=lambda action: not action.power_only)
    return [Offer(action, refusal(actor, action, host, params=ANY_CHOICE)) for action in actions]


def grouped(offers: list[Offer]) -> dict[str, list[Offer]]:
    allowed = [offer for offer in offers if not offer.refusal]
    return {
        "keeping": [offer for offer in allowed if not offer.action.erases_disks],
        "erasing": [offer for offer in allowed if offer.action.erases_disks],
        "refused": [offer for offer in offers if offer.refusal],
    }
