"""Reports how one host, or the fleet by model and firmware version, differs from its profiles."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from typing import Any

from django.db.models.fields.json import KT
from django.utils import timezone

from inventory.models import BiosRegistry, Compliance, Host, HostState, Profile, Reading
from inventory.models.profiles import PARTS
from inventory.policy.configuration import Comparison, Difference, compare, stated_parts
from inventory.policy.host_facts import facts_of_profiles, joined
from inventory.policy.profile_choice import ProfileChoice, all_profiles, choice_from, choice_of
from inventory.policy.selectors import matching_profile_ids
from inventory.services.hosts.host_counts import CountableHosts
from inventory.services.hosts.readings import READ_AGAIN_AFTER, only_keys, reading_of, stored_registry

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


def count_compliance(hosts: CountableHosts) -> list[ModelCompliance]:
    """Count the hosts by model and profile, without opening their BIOS settings. Retired hosts are left out."""
    return _counted(hosts, with_differences=False)


def fleet_compliance(hosts: CountableHosts) -> list[ModelCompliance]:
    """Count the hosts by model and profile, with what differs. Retired hosts are left out."""
    return _counted(hosts, with_differences=True)


def _counted(hosts: CountableHosts, *, with_differences: bool) -> list[ModelCompliance]:
    profiles = all_profiles()
    by_id = {profile.pk: profile for profile in profiles}
    groups = hosts.narrowed(hosts.hosts.exclude(state=HostState.RETIRED), {"state"}).groups(
        *_MODEL,
        "named_profile",
        matching_profile_ids(profiles),
        "reading__complies_with",
        "reading__differs_from",
        "reading__firmware",
        *(_compared(profiles) if with_differences else ()),
        facts=joined(facts_of_profiles(profiles), {"hardware", "reading"}),
        with_times=True,
    )
    rows: dict[tuple[Any, ...], ModelCompliance] = {}
    differing: dict[tuple[Any, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for values, count, oldest, _ in groups:
        manufacturer, model, named, matching, complies_with, differs_from, firmware, *compared = values
        choice = choice_from(by_id, named, matching, complies_with, differs_from)
        key = (manufacturer, model, choice.profile)
        row = rows.setdefault(key, ModelCompliance(*key))
        row.hosts += count
        if counter := choice.compliance or (choice.conflict and "conflicts"):
            setattr(row, counter, getattr(row, counter) + count)
        row.oldest_read_at = min(filter(None, (row.oldest_read_at, oldest)), default=None)
        row.versions.update({(name, each["current_version"]): count for name, each in (firmware or {}).items()})
        if with_differences and choice.compliance == Compliance.DIFFERS:
            differing[key].append((firmware, *compared, count))
    registry = cache(stored_registry)
    for its_key, readings in differing.items():
        rows[its_key].differences = _differences(its_key[-1], readings, registry)
    return sorted(
        rows.values(),
        key=lambda row: (not row.model, row.manufacturer or "", row.model or "", row.profile is None, str(row.profile)),
    )


def _compared(profiles: list[Profile]) -> tuple[Any, ...]:
    stated = sorted({name for profile in profiles for name in profile.bios})
    return only_keys("reading__bios", stated), "reading__raid", "reading__registry"


def _differences(
    profile: Profile, readings: list[tuple[Any, ...]], registry: Callable[[str | None], BiosRegistry | None]
) -> list[FleetDifference]:
    """Return how these readings, each with its number of hosts, differ from the profile. The commonest is first."""
    counts: Counter[str] = Counter()
    examples = {}
    for firmware, bios, raid, digest, count in readings:
        reading = Reading(firmware=firmware, bios=bios, raid=raid, registry=registry(digest) if bios else None)
        for difference in compare(profile.wanted, reading).differences:
            counts[str(difference)] += count
            examples[str(difference)] = difference
    ordered = sorted(counts, key=lambda text: (-counts[text], text))
    return [FleetDifference(**vars(examples[text]), hosts=counts[text]) for text in ordered]
