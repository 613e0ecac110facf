"""The host list's query string holds its filters, its order and its columns. A saved view is such a string."""

from django.core.exceptions import TooManyFieldsSent
from django.http import QueryDict

from console.filters import HOST_FILTERS, HostFilters, filtered
from inventory.base.errors import InvalidInput
from inventory.models import Host

# Each value of `sort`, and its column. A leading "-" reverses it.
SORTS = {"name": "name", "state": "state", "power": "power", "site": "site__name", "ironic": "ironic__name"}
# The name, the state and the activity are always shown.
COLUMNS = ("power", "site", "ironic", "hardware", "cluster", "model", "memory", "address", "labels", "image", "profile")
_NO_COLUMNS = "none"


def sorted_by(query: QueryDict) -> tuple[str, str]:
    """Return the sign and the field of the order that the query asks for."""
    sort = query.get("sort") or "name"
    if not (field := SORTS.get(sort.removeprefix("-"))):
        raise InvalidInput({"sort": [f"Use one of {', '.join(SORTS)}, with a '-' in front to reverse it."]})
    return "-" if sort.startswith("-") else "", field


def columns_in(text: str) -> list[str]:
    """Return the columns that a value of `columns` names, in the list's order."""
    names = set(text.split(",")) - {_NO_COLUMNS}
    if names.difference(COLUMNS):
        raise InvalidInput({"columns": [f"Join some of {', '.join(COLUMNS)} with commas, or use {_NO_COLUMNS}."]})
    return [name for name in COLUMNS if name in names]


def view_query(query: QueryDict) -> str:
    """Return what a view keeps of the query, spelt the same whatever the order of its parameters."""
    kept = QueryDict(mutable=True)
    for name in (*HOST_FILTERS, "sort", "columns"):
        kept.setlist(name, [value for value in query.getlist(name) if value])
    return kept.urlencode(safe=",")


def clean_view_query(text: str) -> str:
    """Return a saved view's query as it is stored. A parameter that the list would refuse or ignore is refused."""
    try:
        query = QueryDict(text.removeprefix("?"))
        filtered(HostFilters, query, Host.objects.none())
        if unknown := [name for name in query if name not in (*HOST_FILTERS, "sort", "columns")]:
            raise InvalidInput({ascii(unknown[0]): ["A view takes the filters of hosts/, sort and columns."]})
        sorted_by(query)
        columns_in(query.get("columns") or _NO_COLUMNS)
    except TooManyFieldsSent:
        raise InvalidInput({"query": ["This has too many parameters. Use a selector."]}) from None
    except InvalidInput as refusal:
        causes = [f"{name}: {' '.join(messages)}" for name, messages in refusal.errors.items()]
        raise InvalidInput({"query": causes}) from None
    return view_query(query)
