"""Says which profile each host has, and whether it complies.

A selector reads many of a host's fields, so the choice is made by each query and is never stored.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db.models import BigIntegerField, Func, Q, QuerySet, TextField, Value

from inventory.base.sql import run_sql
from inventory.models import Compliance, Host, Profile
from inventory.policy.configuration import stated_parts
from inventory.policy.selectors import matching_profile_ids, profile_id

SOURCES = NAMED, BY_SELECTOR, CONFLICT = "named", "selector", "conflict"


@dataclass(frozen=True)
class ProfileChoice:
    profile: Profile | None = None
    source: str | None = None
    # The names of the profiles whose selectors match, even if the host names another.
    matches: Sequence[str] = ()
    compliance: Compliance | None = None

    @property
    def conflict(self) -> str:
        if self.source != CONFLICT:
            return ""
        names = f"{', '.join(self.matches[:-1])} and {self.matches[-1]}"
        return f"The profiles {names} match it, so it has none. Name one on the host, or narrow a selector."


def all_profiles() -> list[Profile]:
    return list(Profile.objects.order_by("name"))


def choice_of(host: Host) -> ProfileChoice:
    """Return the profile of the host as it is saved."""
    return choices_of([host])[host.pk]


def choices_of(hosts: Iterable[Host]) -> dict[UUID, ProfileChoice]:
    """Return the profile of each host as it is saved, in at most two queries however many there are."""
    choices = dict.fromkeys((host.pk for host in hosts), ProfileChoice())
    if choices and (profiles := all_profiles()):
        by_id = {profile.pk: profile for profile in profiles}
        query, params = _columns_of_all_hosts(tuple((each.pk, each.selector) for each in profiles))
        rows = run_sql(f"SELECT * FROM ({query}) AS host (id) WHERE id = ANY(%s::uuid[])", [*params, list(choices)])
        choices |= {pk: choice_from(by_id, *columns) for pk, *columns in rows}
    return choices


@lru_cache(maxsize=4)
def _columns_of_all_hosts(selectors: tuple[tuple[int, str], ...]) -> tuple[str, Sequence[Any]]:
    """Return cached SQL for what `choice_from` takes. Each host event needs it, and building it costs the most."""
    matching = matching_profile_ids([Profile(pk=pk, selector=selector) for pk, selector in selectors])
    columns = Host.objects.values_list(
        "pk", "named_profile", matching, "reading__complies_with", "reading__differs_from"
    )
    return columns.query.sql_with_params()


def choice_from(
    profiles: dict[int, Profile],
    named: int | None,
    matching: list[int],
    complies_with: list[int] | None,
    differs_from: list[int] | None,
) -> ProfileChoice:
    """Build the choice from a host's columns, which all hold the ids of profiles."""
    names = [profiles[each].name for each in matching]
    if not (chosen := profiles.get(named or (matching[0] if len(matching) == 1 else 0))):
        return ProfileChoice(source=CONFLICT if len(names) > 1 else None, matches=names)
    if chosen.pk in (complies_with or ()) or not stated_parts(chosen.wanted):
        compliance = Compliance.COMPLIANT
    else:
        compliance = Compliance.DIFFERS if chosen.pk in (differs_from or ()) else Compliance.UNKNOWN
    return ProfileChoice(chosen, NAMED if named else BY_SELECTOR, names, compliance)


def with_profile(hosts: QuerySet[Host], name: str) -> QuerySet[Host]:
    """Return the hosts that have this profile, whether they name it or it matches them."""
    profiles = all_profiles()
    wanted = [each.pk for each in profiles if each.name == name]
    return hosts.alias(chosen=profile_id(profiles)).filter(chosen__in=wanted)


def with_compliance(hosts: QuerySet[Host], verdicts: Collection[str]) -> QuerySet[Host]:
    """Return the hosts whose compliance is one of these."""
    profiles = all_profiles()
    case = (
        "(SELECT CASE WHEN id = ANY(complies || empty::bigint[]) THEN 'compliant' "
        "WHEN id = ANY(differs) THEN 'differs' WHEN id IS NOT NULL THEN 'unknown' END "
        "FROM (VALUES (%(expressions)s)) AS host (id, complies, differs, empty))"
    )
    empty = Value([each.pk for each in profiles if not stated_parts(each.wanted)], ArrayField(BigIntegerField()))
    columns = (profile_id(profiles), "reading__complies_with", "reading__differs_from", empty)
    return hosts.alias(verdict=Func(*columns, template=case, output_field=TextField())).filter(verdict__in=verdicts)


def with_conflict(hosts: QuerySet[Host], wanted: bool = True) -> QuerySet[Host]:
    """Return the hosts that have no profile because several match, or else the others."""
    conflict = Q(named_profile=None, matching__len__gt=1)
    return hosts.alias(matching=matching_profile_ids(all_profiles())).filter(conflict if wanted else ~conflict)
