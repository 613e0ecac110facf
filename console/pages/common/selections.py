"""A selection of hosts that is too long for an address is kept in the session, and its dialog is given a key to it."""

from collections.abc import Iterable
from hashlib import sha256
from uuid import UUID

from django.http import HttpRequest, QueryDict

from inventory.base.errors import InvalidInput
from inventory.serializers.hosts import MAX_HOSTS_A_REQUEST

_IN_SESSION = "selections"
# One for each tab in which a dialog may be open.
_KEPT = 3


def selected_ids(words: Iterable[str]) -> list[UUID]:
    try:
        ids = list(dict.fromkeys(map(UUID, words)))
    except ValueError:
        raise InvalidInput({"hosts": ["This is not a list of host ids. Select the hosts again."]}) from None
    limit_selection(len(ids))
    return ids


def limit_selection(count: int) -> None:
    if count > MAX_HOSTS_A_REQUEST:
        raise InvalidInput(
            {"hosts": [f"Select at most {MAX_HOSTS_A_REQUEST:,} at once. Add a filter, such as a site."]}
        )


def keep_selection(request: HttpRequest, ids: Iterable[UUID]) -> str:
    """Keep the ids, and return their key. The key is their digest, so it never comes to mean other hosts."""
    text = " ".join(map(str, ids))
    others = [each for each in request.session.get(_IN_SESSION, []) if each != text]
    request.session[_IN_SESSION] = [text, *others][:_KEPT]
    return _key(text)


def ticked_hosts(request: HttpRequest, query: QueryDict) -> list[str]:
    """Return the hosts that the query names, one by one or by the key of a kept selection."""
    if "selection" not in query:
        return query.getlist("host")
    for text in request.session.get(_IN_SESSION, []):
        if _key(text) == query["selection"]:
            return text.split()
    raise InvalidInput({"hosts": ["This selection is no longer kept. Choose the action in the host list again."]})


def _key(text: str) -> str:
    return sha256(text.encode()).hexdigest()
