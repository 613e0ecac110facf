"""This check finds running hosts that a conductor's takeover or a rebuild could switch to another boot mode."""

from collections.abc import Iterator
from itertools import groupby

from deploy.doctor.findings import Finding, Status
from inventory.models import Drift, DriftKind

NAMED_HOSTS = 10


def check() -> Iterator[Finding]:
    """Report the observer's findings, one line for each cause."""
    found = Drift.objects.filter(kind=DriftKind.BOOT_MODE).order_by("detail", "host__name")
    for detail, rows in groupby(found.values_list("detail", "host__name"), key=lambda row: row[0]):
        names = [name for _, name in rows]
        more = f" and {len(names) - NAMED_HOSTS} more" if len(names) > NAMED_HOSTS else ""
        cause, _, remedy = detail.rpartition(". ")
        yield Finding("boot modes", Status.FAULT, f"{', '.join(names[:NAMED_HOSTS])}{more}: {cause}.", remedy)
