"""A site whose proxy is down is one concern, however many Ironics it has."""

from collections.abc import Iterable, Iterator

from django.urls import reverse

from console.queries.census import IronicRow
from console.queries.concern import Concern, Link, counted
from inventory.models import Site
from inventory.models.ironics import LinkProblem


def dead_links(rows: Iterable[IronicRow]) -> Iterator[Concern]:
    cut_off: dict[Site, list[IronicRow]] = {}
    for row in rows:
        if row.ironic.link_problem == LinkProblem.DOWN:
            cut_off.setdefault(row.ironic.site, []).append(row)
    for site, behind in cut_off.items():
        detail = [behind[0].ironic.status_detail, "Its Ironics may be running, so none is failed over automatically."]
        if stale := sum(row.tally.stale for row in behind):
            detail.append(f"What is shown of {counted(stale, 'host')} is last known.")
        yield Concern(
            f"link-{site.pk}",
            "bad",
            "link",
            f"{site}: {LinkProblem.DOWN.label}",
            " ".join(detail),
            Link("See the site's proxy", reverse("site", args=[site.name])),
            max(filter(None, (row.ironic.last_seen for row in behind)), default=None),
            "last seen",
        )
