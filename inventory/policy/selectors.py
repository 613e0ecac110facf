"""Parses a selector, such as `site=ams,memory_gb>=256`, into a condition on hosts.

Text that cannot be understood is refused, because a term that was dropped would select more hosts than were meant.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db.models import (
    BigIntegerField,
    BooleanField,
    Case,
    F,
    FloatField,
    Func,
    IntegerField,
    JSONField,
    Q,
    TextField,
    Value,
    When,
    lookups,
)
from django.db.models.fields.json import KT
from django.db.models.functions import Cast, Coalesce, Lower

from inventory.base.errors import InvalidInput
from inventory.models import HostState, Profile

MAX_LENGTH = 2000
MAX_TERMS = 50
_LABELS = "labels."

# Quotes are needed around whatever could be meant as syntax, such as a wildcard or an "or".
_VALUE = r""""[^"]*"|'[^']*'|[^\s,()=!<>"'*|&;~](?:[^,()=!<>"'*|&;~]*[^\s,()=!<>"'*|&;~])?"""
_KEY = r"""[^\s,()=!<>"']+"""
_COMPARISON = re.compile(rf"({_KEY})\s*(==|!=|<=|>=|=|<|>)\s*({_VALUE})")
_SET = re.compile(rf"({_KEY})\s+(in|notin)\s*\((.*)\)", re.DOTALL)
_PIECES = re.compile(r""""[^"]*"|'[^']*'|.""", re.DOTALL)
_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,6})?")
_NEGATIONS = ("!=", "notin")
_ORDERINGS = {
    "<": lookups.LessThan,
    "<=": lookups.LessThanOrEqual,
    ">": lookups.GreaterThan,
    ">=": lookups.GreaterThanOrEqual,
}
_GPUS = '$.accelerators[*] ? (@.kind == "gpu")'


@dataclass(frozen=True)
class Key:
    """A fact that a selector can test. `value` is its database expression, which is null where a host lacks it.

    An expression that depends on other records is given as a function that builds it.
    """

    value: Any
    choices: Sequence[str] = ()
    numeric: bool = False
    # It is matched in any case, and may hold spaces.
    prose: bool = False


def _count(column: str, path: str) -> Func:
    found = Func(F(column), Value(path), function="jsonb_path_query_array")
    return Func(found, function="jsonb_array_length", output_field=IntegerField())


def _or_unknown(column: str) -> Lower:
    return Lower(Coalesce(column, Value("unknown"), output_field=TextField()))


def matching_profile_ids(profiles: Sequence[Profile]) -> Func:
    """Return an expression for the ids of the profiles whose selectors match a host. None matches a retired host."""
    in_use = ~Q(state=HostState.RETIRED)
    cases = [Case(When(parse_selector(each.selector) & in_use, then=each.pk)) for each in profiles if each.selector]
    template = "array_remove(ARRAY[%(expressions)s]::bigint[], NULL)"
    return Func(*cases, template=template, output_field=ArrayField(BigIntegerField()))


def profile_id(profiles: Sequence[Profile]) -> Coalesce:
    """Return an expression for the id of a host's profile: the one that it names, or else the only one that matches."""
    only_element = "(SELECT min(id) FROM unnest(%(expressions)s) AS id HAVING count(*) = 1)"
    by_selector = Func(matching_profile_ids(profiles), template=only_element, output_field=BigIntegerField())
    return Coalesce("named_profile", by_selector, output_field=BigIntegerField())


def _profile_name() -> Func:
    profiles = list(Profile.objects.only("name", "selector"))
    names = Value({str(each.pk): each.name for each in profiles}, JSONField())
    chosen = Cast(profile_id(profiles), TextField())
    return Func(names, chosen, function="jsonb_extract_path_text", output_field=TextField())


KEYS = {
    "name": Key(F("name")),
    "site": Key(F("site__name")),
    "ironic": Key(F("ironic__name")),
    "state": Key(F("state"), HostState.values),
    "failure_domain": Key(F("failure_domain__name")),
    "cluster": Key(F("cluster__name")),
    "allocation": Key(F("allocation__name")),
    "image": Key(F("image_name")),
    "profile": Key(_profile_name),
    "power": Key(_or_unknown("power"), ("on", "off", "unknown")),
    "health": Key(_or_unknown("health"), ("ok", "warning", "critical", "unknown")),
    "error": Key(Case(When(error_code="", then=Value("false")), default=Value("true")), ("true", "false")),
    "model": Key(KT("hardware__product"), prose=True),
    "manufacturer": Key(KT("hardware__manufacturer"), prose=True),
    "cpus": Key(KT("hardware__cpu__count"), numeric=True),
    "memory_gb": Key(Cast(KT("hardware__memory_mb"), FloatField()) / 1024, numeric=True),
    "disks": Key(_count("hardware", "$.disks[*]"), numeric=True),
    "gpus": Key(Coalesce(_count("hardware", _GPUS), 0), numeric=True),
}


@dataclass(frozen=True)
class _Term:
    text: str
    key: str
    operator: str
    # As they were written, with any quotes.
    values: list[str]

    @property
    def unquoted(self) -> list[str]:
        return [value[1:-1] if value[0] in "\"'" else value for value in self.values]


def parse_selector(text: str, field: str = "selector") -> Q:
    """Return the selector's condition on `Host`, which is never null. A mistake raises InvalidInput for `field`."""
    try:
        return Q(*[_condition(term) for term in _terms(text)])
    except ValueError as error:
        raise InvalidInput({field: [str(error)]}) from None


def selector_keys(text: str) -> set[str]:
    """Return the keys that a valid selector tests."""
    return {term.key for term in _terms(text)}


def states_asked_for(text: str) -> set[str]:
    """Return the states that a valid selector names with `=` or `in`."""
    return {value.lower() for value in values_asked_for(text, "state")}


def values_asked_for(text: str, key: str) -> set[str]:
    """Return the values that a valid selector names for the key with `=` or `in`."""
    terms = [term for term in _terms(text) if term.key == key and term.operator not in _NEGATIONS]
    return {value for term in terms for value in term.unquoted}


def _terms(text: str) -> list[_Term]:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"A selector has at most {MAX_LENGTH:,} characters. Give the hosts a label, and select that.")
    if not re.sub(r"\s", "", text).isprintable():
        raise ValueError("The selector holds a character that cannot be printed. Type it again.")
    if not text.strip():
        raise ValueError("The selector is empty. Give at least one term, such as site=ams.")
    parts = list(_split(text))
    if len(parts) > MAX_TERMS:
        raise ValueError(f"A selector has at most {MAX_TERMS} terms. Join some with `in` or `notin`.")
    if "" in parts:
        raise ValueError(f"Term {parts.index('') + 1} of the selector is empty. Remove the extra comma.")
    return [_term(part) for part in parts]


def _split(text: str) -> Iterator[str]:
    """Yield what lies between the commas that are outside quotes and parentheses."""
    part, depth = "", 0
    for piece in _PIECES.findall(text):
        depth += (piece == "(") - (piece == ")")
        if piece == "," and not depth:
            yield part.strip()
            part = ""
        else:
            part += piece
    yield part.strip()


def _term(text: str) -> _Term:
    if found := _COMPARISON.fullmatch(text):
        return _Term(text, found[1], found[2], [found[3]])
    if found := _SET.fullmatch(text):
        values = list(_split(found[3]))
        if all(re.fullmatch(_VALUE, value) for value in values):
            return _Term(text, found[1], found[2], values)
    raise ValueError(
        f"The term `{text}` is malformed. Write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B) or KEY>=NUMBER. "
        "Put quotes around a value that is empty or holds punctuation."
    )


def _condition(term: _Term) -> Q:
    label = term.key.removeprefix(_LABELS) if term.key.startswith(_LABELS) else ""
    key = KEYS.get(term.key)
    if not key and not label:
        raise ValueError(f"The key `{term.key}` is unknown. Use one of {', '.join(KEYS)} or {_LABELS}KEY.")
    if term.operator in _ORDERINGS and not (key and key.numeric):
        raise ValueError(f"In `{term.text}`, {term.key} is not a number. Use =, !=, in or notin.")
    if not (key and key.prose) and any(value[0] not in "\"'" and len(value.split()) > 1 for value in term.values):
        raise ValueError(f"In `{term.text}`, a value holds a space. Join terms with commas, or quote the value.")
    values = term.unquoted
    if key:
        matches = _has_value(term, key, values)
    else:
        matches = reduce(or_, (Q(labels__contains={label: value}) for value in values))
    return ~matches if term.operator in _NEGATIONS else matches


def _has_value(term: _Term, key: Key, values: list[str]) -> Q:
    if key.numeric:
        if not all(map(_NUMBER.fullmatch, values)):
            raise ValueError(f"In `{term.text}`, {term.key} takes a number, with no unit or sign.")
        fact, numbers = Cast(key.value, FloatField()), [float(value) for value in values]
        ordering = _ORDERINGS.get(term.operator)
        test = ordering(fact, numbers[0]) if ordering else lookups.In(fact, numbers)
        return Q(Coalesce(test, False, output_field=BooleanField()))
    if key.choices:
        values = [value.lower() for value in values]
        if impossible := [value for value in values if value not in key.choices]:
            raise ValueError(f"No host has the {term.key} `{impossible[0]}`. Use one of {', '.join(key.choices)}.")
    if isinstance(key.value, F) and "" not in values:
        # In this form an index can find the hosts.
        return Q(lookups.In(key.value, values), lookups.IsNull(key.value, False))
    text = Coalesce(key.value() if callable(key.value) else key.value, Value(""), output_field=TextField())
    if key.prose:
        return Q(lookups.In(Lower(text), [Lower(Value(value)) for value in values]))
    return Q(lookups.In(text, values))
