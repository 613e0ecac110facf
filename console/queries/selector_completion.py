"""Suggests how the start of a selector could go on. It draws only on the hosts that the user may see."""

import re
from dataclasses import dataclass

from django.contrib.postgres.fields import ArrayField
from django.db.models import F, Func, TextField, Value
from django.db.models.functions import Cast

from inventory.policy.access import Actor
from inventory.policy.host_facts import facts_of_key
from inventory.policy.selectors import KEYS, MAX_LENGTH
from inventory.services.clusters.cluster_records import visible_clusters
from inventory.services.hosts.host_counts import CountableHosts

MOST = 30
_LABELS = "labels."
# A finished term and its comma. The commas inside quotes and parentheses end no term.
_FINISHED = re.compile(r"""(?:(?:"[^"]*"|'[^']*'|\((?:"[^"]*"|'[^']*'|[^)"'])*+\)|[^,("'])*+,)*+\s*""")
_KEY = re.compile(r"""[^\s,()=!<>"']*""")
_BEFORE_A_VALUE = re.compile(r"""\s*(?:==|!=|=)\s*|\s+(?:not)?in\s*\((?:(?:"[^"]*"|'[^']*'|[^,)"'])*+,)*+\s*""")


@dataclass(frozen=True)
class Completion:
    # The end of the text, which a chosen option replaces.
    replaces: str
    options: list[str]


def complete(actor: Actor, text: str) -> Completion:
    """Return the keys or the values that could finish the text's last word."""
    if len(text) > MAX_LENGTH or not text.isprintable():
        return Completion("", [])
    hosts, term = CountableHosts.visible_to(actor), _FINISHED.sub("", text, count=1)
    rest = _KEY.sub("", term, count=1)
    if not rest:
        return Completion(term, _keys(hosts, term))
    if not (operator := _BEFORE_A_VALUE.match(rest)):
        return Completion("", [])
    typed = rest[operator.end() :]
    values = _values(actor, hosts, term.removesuffix(rest), typed.lstrip("\"'"))
    return Completion(typed, [each for each in map(_quoted, values) if each and each != typed])


def _keys(hosts: CountableHosts, typed: str) -> list[str]:
    if typed.startswith(_LABELS):
        names = Func(
            "labels", template="ARRAY(SELECT jsonb_object_keys(%(expressions)s))", output_field=ArrayField(TextField())
        )
        found = sorted({name for group in hosts.groups(names, facts={"labels"}) for name in group.values[0]})
        keys = [f"{_LABELS}{name}=" for name in found if _KEY.fullmatch(name)]
    else:
        keys = [*(name + (">=" if key.numeric else "=") for name, key in KEYS.items()), _LABELS]
    return [key for key in keys if key.lower().startswith(typed.lower())][:MOST]


def _values(actor: Actor, hosts: CountableHosts, name: str, typed: str) -> list[str]:
    if name.startswith(_LABELS):
        label = Cast(Value(name.removeprefix(_LABELS)), TextField())
        value = Func(F("labels"), label, function="jsonb_extract_path_text", output_field=TextField())
    elif not (key := KEYS.get(name)) or key.numeric:
        return []
    elif key.choices:
        return [choice for choice in key.choices if choice.startswith(typed.lower())]
    else:
        value = key.value() if callable(key.value) else key.value
    found = hosts.hosts.annotate(word=Cast(value, TextField())).filter(word__istartswith=typed).exclude(word="")
    if name == "cluster":
        found = found.filter(cluster__in=visible_clusters(actor))
    if facts := facts_of_key(name):
        return sorted(word for (word,) in hosts.narrowed(found, facts).count_by("word", facts=()))[:MOST]
    return list(found.order_by("word").values_list("word", flat=True).distinct()[:MOST])


def _quoted(value: str) -> str | None:
    """Return the value as a selector spells it, or None if it holds both kinds of quotes."""
    if re.fullmatch(r"[\w./:-]+", value):
        return value
    return next((f"{quote}{value}{quote}" for quote in "\"'" if quote not in value), None)
