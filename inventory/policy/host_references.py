"""Finds the hosts that a request means by an id, by `SITE/NAME`, or by a name that only one host has.

Only the hosts that the actor may see count, so no answer tells of a host in another site.
"""

from collections import defaultdict
from collections.abc import Sequence
from uuid import UUID

from inventory.base.errors import InvalidInput, IronyardError, NotFound
from inventory.models import Host
from inventory.policy.access import Actor

_MOST_LISTED = 10


def as_id(text: str) -> UUID | None:
    """Return the id that the text spells, or None if it is a name."""
    try:
        return UUID(text)
    except ValueError:
        return None


def host_ids(actor: Actor, references: Sequence[UUID | str], field: str = "hosts") -> list[UUID]:
    """Return an id for each reference. A name that no host has, or that several have, raises InvalidInput for `field`.

    An id is returned as it is, whether or not a host has it.
    """
    found = _resolved(actor, references)
    if causes := [each.detail for each in found if isinstance(each, IronyardError)]:
        raise InvalidInput({field: causes[:_MOST_LISTED]})
    return [each for each in found if isinstance(each, UUID)]


def host_id_in_address(actor: Actor, reference: UUID | str) -> UUID:
    """Return the id of the host that a URL's path names. An unknown name raises NotFound."""
    [found] = _resolved(actor, [reference])
    if isinstance(found, UUID):
        return found
    raise found if isinstance(found, NotFound) else InvalidInput({"id": [found.detail]})


def _resolved(actor: Actor, references: Sequence[UUID | str]) -> list[UUID | IronyardError]:
    given = [each if isinstance(each, UUID) else as_id(each) or each for each in references]
    # PostgreSQL refuses a NUL, and no name holds one.
    names = {each.rpartition("/")[2] for each in given if isinstance(each, str) and each.isprintable()}
    holders = defaultdict[str, dict[str, UUID]](dict)
    for pk, site, name in actor.visible(Host.objects.filter(name__in=names)).values_list("pk", "site__name", "name"):
        in_full = f"{site}/{name}"
        holders[name][in_full] = holders[in_full][in_full] = pk
    return [each if isinstance(each, UUID) else _only(each, holders[each]) for each in given]


def _only(name: str, holders: dict[str, UUID]) -> UUID | IronyardError:
    if len(holders) == 1:
        return next(iter(holders.values()))
    if not holders:
        return NotFound(f"There is no host named {name}. Give a host's id, its name, or SITE/NAME.")
    choices = ", ".join(sorted(holders)[:_MOST_LISTED])
    return IronyardError(f"{len(holders)} hosts are named {name}. Give the site too, as in {choices}.")
