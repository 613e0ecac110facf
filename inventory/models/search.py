"""Finds hosts by a label, or by part of a name, serial number, BMC address or MAC."""

import re

from django.db.models import Func, Q, QuerySet, TextField, Value
from django.db.models.functions import Cast, Upper

# A trigram index finds nothing shorter.
_TRIGRAM = 3
_SEPARATORS = re.compile(r"[-:. ]")


def searchable() -> Upper:
    """Return the indexed expression of all that a host is found by, without separators.

    A migration creates its function.
    """
    columns = ("name", "serial", "bmc_address", "boot_mac", "macs")
    return Upper(Func(*columns, function="ironyard_searchable", output_field=TextField()))


def label_in(text: str) -> dict[str, str]:
    """Return the label that the text writes as key=value, or nothing if it writes none."""
    key, equals, value = (part.strip() for part in text.partition("="))
    return {key: value} if key and equals else {}


def found_by(hosts: QuerySet, text: str) -> QuerySet:
    match = Q(name__icontains=text) | Q(serial__icontains=text) | Q(bmc_address__icontains=text)
    if label := label_in(text):
        return hosts.filter(match | Q(labels__contains=label))
    for part in _as_stored_macs(text):
        match |= Q(boot_mac__contains=part) | Q(listed_macs__contains=part)
    hosts = hosts.alias(listed_macs=Cast("macs", TextField())).filter(match)
    # Whatever matches above matches this too, which the index can answer.
    bare = _SEPARATORS.sub("", text)
    if len(bare) < _TRIGRAM or not bare.isascii():
        return hosts
    return hosts.alias(searchable=searchable()).filter(searchable__contains=Upper(Value(bare)))


def _as_stored_macs(text: str) -> list[str]:
    """Return how the text could appear inside a stored MAC, if it is part of one in any spelling."""
    text = text.lower()
    if re.fullmatch(r"[0-9a-f]{0,2}(:[0-9a-f]{0,2})+", text):
        return [text]
    # Anything shorter is more likely part of a name; and an IPv4 address is no part of a MAC.
    digits = _SEPARATORS.sub("", text)
    if not re.fullmatch(r"[0-9a-f]{4,12}", digits) or re.fullmatch(r"\d{1,3}(\.\d{1,3}){1,3}\.?", text):
        return []
    # It may begin at either digit of a pair.
    return [":".join(re.findall("..?", pad + digits)).lstrip() for pad in ("", " ")]
