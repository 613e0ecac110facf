"""Stores what Ironic has read of hosts' firmware, BIOS settings and RAID, and how that compares with each profile."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from django.contrib.postgres.aggregates import ArrayAgg
from django.contrib.postgres.fields import ArrayField
from django.db import transaction
from django.db.models import F, Func, JSONField, OuterRef, QuerySet, Subquery, TextField, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from inventory.base.errors import NotFound
from inventory.base.locks import Lock, hold_until_commit
from inventory.base.row_locks import try_lock_host
from inventory.models import BiosRegistry, Compliance, Host, HostState, Ironic, Profile, Reading
from inventory.models.profiles import PARTS
from inventory.policy.access import SYSTEM
from inventory.policy.configuration import Comparison, compare
from inventory.services.hosts.host_records import lock_host, save_host

READ_AGAIN_AFTER = timedelta(days=1)
_NEVER = Value(datetime(1970, 1, 1, tzinfo=UTC))
_VERDICT_COLUMNS = {Compliance.COMPLIANT: "complies_with", Compliance.DIFFERS: "differs_from"}


@dataclass(frozen=True)
class Found:
    """What one Ironic gave for a host. A part is None if the Ironic has nothing for it."""

    firmware: dict[str, dict[str, str | None]] | None = None
    bios: dict[str, str] | None = None
    registry: dict[str, dict[str, Any]] | None = None
    raid: list[dict[str, Any]] | None = None


def reading_of(host: Host) -> Reading | None:
    return Reading.objects.select_related("registry").filter(host=host).first()


def hosts_due(ironic: Ironic) -> QuerySet[Host]:
    """Return the Ironic's idle hosts that have no reading or an old one, those with none first."""
    # For a join, PostgreSQL would read every Ironic's readings.
    checked = Subquery(Reading.objects.filter(host=OuterRef("pk")).values("checked_at"))
    idle = ironic.hosts.filter(operation=None).exclude(node_uuid=None)
    with_nodes = idle.exclude(state__in=[HostState.NEW, HostState.DISCOVERED]).alias(checked=Coalesce(checked, _NEVER))
    return with_nodes.filter(checked__lt=timezone.now() - READ_AGAIN_AFTER).order_by("checked", "pk")


@transaction.atomic
def store_reading_if_unchanged(seen: Host, found: Found | None) -> None:
    """Store what was found, unless the host is locked or has changed since `seen` was read."""
    hold_until_commit(Lock.PROFILES, shared=True)
    if try_lock_host(seen.pk) and Host.objects.filter(pk=seen.pk, version=seen.version).exists():
        store_reading(seen, found)


@transaction.atomic
def store_reading(seen: Host, found: Found | None, *, refreshed: bool = False) -> Reading:
    """Store what was found, which is None if the node could not be read.

    A part that the Ironic lacks, as after a move, keeps its last value and time. `refreshed` says that Ironic has just
    read the BMC, so its caches are no longer those of a swapped board.
    """
    hold_until_commit(Lock.PROFILES, shared=True)
    if (host := lock_host(seen.pk)) is None:
        raise NotFound(f"{seen} was forgotten.")
    reading = reading_of(host) or Reading(host=host)
    before = [getattr(reading, column) for column in (*PARTS, "registry_id")]
    reading.checked_at = timezone.now()
    if found and reading.swapped_epoch == host.epoch and not refreshed:
        _merge(reading, replace(found, firmware=None, bios=None), host.epoch)
    elif found:
        reading.swapped_epoch = None
        _merge(reading, found, host.epoch)
    if before == [getattr(reading, column) for column in (*PARTS, "registry_id")]:
        times = ["checked_at", "raid_epoch", "swapped_epoch", *(f"{part}_read_at" for part in PARTS)]
        reading.save(update_fields=None if reading._state.adding else times)
        return reading
    _save_with_verdicts(reading)
    save_host(SYSTEM, host)
    return reading


def forget_board(host: Host) -> None:
    """Drop the BIOS settings and firmware of a swapped board. The caller holds `Lock.PROFILES` and the host's lock."""
    reading = reading_of(host) or Reading(host=host, checked_at=timezone.now())
    reading.firmware = reading.firmware_read_at = reading.bios = reading.bios_read_at = reading.registry = None
    reading.swapped_epoch = host.epoch
    _save_with_verdicts(reading)


def _save_with_verdicts(reading: Reading) -> None:
    verdicts = {profile.pk: compare(profile.wanted, reading).compliance for profile in Profile.objects.all()}
    for verdict, column in _VERDICT_COLUMNS.items():
        setattr(reading, column, [pk for pk in verdicts if verdicts[pk] == verdict])
    reading.save()


def _merge(reading: Reading, found: Found, epoch: int) -> None:
    for part in PARTS:
        if (value := getattr(found, part)) is not None:
            setattr(reading, part, value)
            setattr(reading, f"{part}_read_at", reading.checked_at)
    if found.bios is not None:
        reading.registry = _shared(found.registry) if found.registry else None
    if found.raid is not None:
        reading.raid_epoch = epoch
    elif reading.raid and reading.raid_epoch == epoch:
        # The same node has lost its volumes, as when the agent deletes them and then fails to build others.
        reading.raid = reading.raid_read_at = reading.raid_epoch = None


def _shared(settings: dict[str, dict[str, Any]]) -> BiosRegistry:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
    return BiosRegistry.objects.get_or_create(digest=digest, defaults={"settings": settings})[0]


def compare_all_with(profile: Profile) -> None:
    """Store how each reading compares with the profile, where that has changed. The caller holds `Lock.PROFILES`.

    It locks no host, so it delays no failover.
    """
    hosts: dict[Compliance, list[Any]] = {verdict: [] for verdict in Compliance}
    for comparison, host_ids in _compare_in_groups(profile):
        hosts[comparison.compliance] += host_ids
    for verdict, column in _VERDICT_COLUMNS.items():
        holding = set(Reading.objects.filter(**{f"{column}__contains": [profile.pk]}).values_list("pk", flat=True))
        _change_ids(column, "array_append", profile, set(hosts[verdict]) - holding)
        _change_ids(column, "array_remove", profile, holding - set(hosts[verdict]))


def _compare_in_groups(profile: Profile) -> Iterator[tuple[Comparison, list[Any]]]:
    """Compare the profile once with each group of hosts that agree in all it states, and give their ids with it."""
    groups = Reading.objects.values_list(
        only_keys("firmware", [entry["component"] for entry in profile.firmware]),
        only_keys("bios", list(profile.bios)),
        "raid",
        "registry",
    ).annotate(hosts=ArrayAgg("pk"))
    registry = cache(stored_registry)
    for firmware, bios, raid, digest, host_ids in groups:
        reading = Reading(firmware=firmware, bios=bios, raid=raid, registry=registry(digest) if bios else None)
        yield compare(profile.wanted, reading), host_ids


def stored_registry(digest: str | None) -> BiosRegistry | None:
    return BiosRegistry.objects.get(pk=digest) if digest else None


def only_keys(column: str, keys: list[str]) -> Func | Value:
    """Return an expression for the JSON object with these keys alone. It is null with no object, or no keys."""
    if not keys:
        return Value(None, JSONField())
    # Joining it with an empty object, in a subquery that is not merged, decompresses it once and not for each key.
    template = (
        "(SELECT (SELECT coalesce(jsonb_object_agg(k, whole -> k), '{}') FROM unnest(keys) AS k WHERE whole ? k)"
        " FROM (SELECT %(expressions)s::text[] OFFSET 0) AS given (whole, keys) WHERE whole IS NOT NULL)"
    )
    whole = Func(F(column), template="%(expressions)s || '{}'::jsonb", output_field=JSONField())
    return Func(whole, Value(keys, ArrayField(TextField())), template=template, output_field=JSONField())


def _change_ids(column: str, function: str, profile: Profile, host_ids: set[Any]) -> None:
    changed = Func(F(column), Value(profile.pk), template=f"{function}(%(expressions)s::bigint)")
    Reading.objects.filter(pk__in=host_ids).update(**{column: changed})
