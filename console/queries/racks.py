"""This module arranges a site's hosts by rack."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import F

from console.queries.health import title_of
from inventory.models import HostState, Site


class Cell(NamedTuple):
    id: UUID
    state: str
    # All that the cell shows, in words.
    label: str
    marks: str


class Rack(NamedTuple):
    # Empty for the hosts that are in none.
    name: str
    cells: list[Cell]
    troubled: int


def racks_of(site: Site, stale_ironics: Collection[int]) -> list[Rack]:
    fields = ("id", "name", "state", "ironic", "power", "health_problems", "maintenance", "managed")
    hosts = site.hosts.values(*fields, rack=F("failure_domain__name"), work=F("operation__kind"))
    cells = defaultdict(list)
    for host in sorted(hosts, key=lambda host: naturally(host["name"])):
        cells[host["rack"] or ""].append(_cell(host, host["ironic"] in stale_ironics))
    return [
        Rack(name, cells[name], sum(cell.state == HostState.FAILED or "ailing" in cell.marks for cell in cells[name]))
        for name in sorted(cells, key=lambda name: (not name, naturally(name)))
    ]


def _cell(host: Any, stale: bool) -> Cell:
    problems = host["health_problems"]
    facts: list[Any] = [
        host["state"],
        host["power"] and f"power {host['power']}",
        *map(title_of, problems),
        host["maintenance"] and "in maintenance",
        host["work"] and f"{host['work'].replace('_', ' ')} under way",
        not host["managed"] and host["state"] != HostState.DISCOVERED and "watched",
        stale and "last known",
    ]
    marks = {"stale": stale, "ailing": problems, "busy": host["work"], "held": host["maintenance"]}
    label = f"{host['name']}: {', '.join(filter(None, facts))}"
    return Cell(host["id"], host["state"], label, " ".join(mark for mark, holds in marks.items() if holds))


def naturally(name: str) -> list[Any]:
    """Return a sort key that puts rack-2 before rack-10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]
