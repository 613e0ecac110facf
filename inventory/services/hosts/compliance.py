"""Reports how one host, or the fleet by model and firmware version, differs from its profiles."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Least
from django.utils import timezone

from inventory.models import Host, HostState, Profile, Reading
from inventory.models.profiles import PARTS
from inventory.policy.configuration import Comparison, Difference, compare, stated_parts
from inventory.policy.profile_choice import ProfileChoice, all_profiles, choice_from, choice_of, with_profile
from inventory.policy.selectors import matching_profile_ids
from inventory.services.hosts.readings import READ_AGAIN_AFTER, compare_in_groups, reading_of

_MODEL = (KT("hardware__manufacturer"), KT("hardware__product"))


@dataclass(frozen=True)
class PartReading:
    values: Any
    read_at: datetime
    stale: bool
    registry: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class HostCompliance:
    choice: ProfileChoice
    comparison: Comparison
    # A part that was never read is None.
    parts: dict[str, PartReading | None]

    @property
    def stale(self) -> bool:
        """Return whether the comparison rests on a value that is only last known."""
        compared = stated_parts(self.choice.profile.wanted) if self.choice.profile else []
        return any(reading.stale for part in compared if (reading := self.parts[part]))


def host_compliance(host: Host) -> HostCompliance:
    choice, reading = choice_of(host), reading_of(host)
    comparison = compare(choice.profile.wanted if choice.profile else {}, reading)
    return HostCompliance(choice, comparison, {part: _part_reading(host, reading, part) for part in PARTS})


def _part_reading(host: Host, reading: Reading | None, part: str) -> PartReading | None:
    if reading is None or (read_at := reading.read_at(part)) is None:
        return None
    overdue = timezone.now() - read_at > 2 * READ_AGAIN_AFTER
    stale = overdue or host.stale or host.ironic_id is None or part not in reading.fresh_parts
    return PartReading(getattr(reading, part), read_at, stale, reading.bios_types if part == "bios" else {})


@dataclass(frozen=True)
class FleetDifference(Difference):
    hosts: int


@dataclass(frozen=True)
class FirmwareCount:
    component: str
    version: str | None
    wanted: str | None
    hosts: int


@dataclass
class ModelCompliance:
    """The hosts of one model that have one profile, or none."""

    manufacturer: str | None
    model: str | None
    profile: Profile | None
    hosts: int = 0
    compliant: int = 0
    differs: int = 0
    unknown: int = 0
    conflicts: int = 0
    oldest_read_at: datetime | None = None
    versions: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    differences: list[FleetDifference] = field(default_factory=list)

    @property
    def firmware(self) -> list[FirmwareCount]:
        wanted = {entry["component"]: entry["version"] for entry in self.profile.firmware} if self.profile else {}
        counts = [FirmwareCount(*each, wanted.get(each[0]), hosts) for each, hosts in self.versions.items()]
        return sorted(counts, key=lambda count: (count.component, count.version or ""))


def count_compliance(hosts: QuerySet[Host]) -> list[ModelCompliance]:
    """Count the hosts by model and profile in one query, which opens no BIOS settings. Retired hosts are left out."""
    profiles = all_profiles()
    by_id = {profile.pk: profile for profile in profiles}
    groups = (
        _in_use(hosts)
        .values_list(
            *_MODEL,
            "named_profile",
            matching_profile_ids(profiles),
            "reading__complies_with",
            "reading__differs_from",
            "reading__firmware",
        )
        .annotate(count=Count("*"), oldest=Min(Least(*(f"reading__{part}_read_at" for part in PARTS))))
    )
    rows: dict[tuple[Any, ...], ModelCompliance] = {}
    for manufacturer, model, named, matching, complies_with, differs_from, firmware, count, oldest in groups:
        choice = choice_from(by_id, named, matching, complies_with, differs_from)
        key = (manufacturer, model, choice.profile)
        row = rows.setdefault(key, ModelCompliance(*key))
        row.hosts += count
        if counter := choice.compliance or (choice.conflict and "conflicts"):
            setattr(row, counter, getattr(row, counter) + count)
        row.oldest_read_at = min(filter(None, (row.oldest_read_at, oldest)), default=None)
        row.versions.update({(name, each["current_version"]): count for name, each in (firmware or {}).items()})
    return sorted(
        rows.values(),
        key=lambda row: (not row.model, row.manufacturer or "", row.model or "", row.profile is None, str(row.profile)),
    )


def fleet_compliance(hosts: QuerySet[Host]) -> list[ModelCompliance]:
    """Count the hosts by model and profile, with what differs. That takes a query for each profile that is not met."""
    rows = {(row.manufacturer, row.model, row.profile): row for row in count_compliance(hosts)}
    for profile in {row.profile for row in rows.values() if row.profile and row.differs}:
        differing = with_profile(_in_use(hosts), profile.name).filter(reading__differs_from__contains=[profile.pk])
        counts: Counter[tuple[Any, ...]] = Counter()
        examples = {}
        for comparison, (manufacturer, model, count) in compare_in_groups(differing, profile, Count("*"), _MODEL):
            for difference in comparison.differences:
                key = ((manufacturer, model, profile), str(difference))
                counts[key] += count
                examples[key] = difference
        for key, count in sorted(counts.items(), key=lambda each: (-each[1], each[0][1])):
            # A host may have changed between the queries.
            if row := rows.get(key[0]):
                row.differences.append(FleetDifference(**vars(examples[key]), hosts=count))
    return list(rows.values())


def _in_use(hosts: QuerySet[Host]) -> QuerySet[Host]:
    return hosts.exclude(state=HostState.RETIRED).order_by()
