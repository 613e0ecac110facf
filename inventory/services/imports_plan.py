"""Working out what each row would do. Hosts are changed in memory, and nothing is written."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from django.db.models import prefetch_related_objects

from inventory.access import Actor
from inventory.bmc import parse_bmc
from inventory.errors import InvalidInput, IronyardError
from inventory.formats import HostRecord, Problem, Reading
from inventory.formats.records import Severity
from inventory.models import FailureDomain, FormerHost, Host, Role, Site
from inventory.schemas.base import checked
from inventory.schemas.imports import RowSchema
from inventory.services.hosts import all_hosts, apply_edit, as_former, lock_hosts, machine_replaced
from inventory.services.imports_matching import Fleet, Key, keys_of
from inventory.services.imports_merging import said_by, wanted_changes
from inventory.services.imports_report import Report, Row, RowRefused


@dataclass(slots=True)
class Entry:
    index: int
    record: HostRecord
    row: Row
    site: Site
    keys: list[Key]
    # As it would be saved.
    host: Host | None = None
    # For its event, which also tells of what follows from the row's own changes.
    changes: dict[str, Any] = field(default_factory=dict)
    # The machine that its host named until now, if the row names another.
    former: FormerHost | None = None


# A row, and the id of its host if that exists.
Match = tuple[Entry, UUID | None]


class Plan:
    def __init__(self, actor: Actor, reading: Reading, site: Site | None, *, lock: bool) -> None:
        self.actor, self.given_site = actor, site
        self.problems = list(reading.problems)
        self.report = Report(replace(reading, problems=self.problems), [])
        self.sites = {each.name: each for each in Site.objects.all()}
        self.domains = {(each.site_id, each.name): each for each in FailureDomain.objects.all()}
        self.entries: list[Entry] = []
        self._place_rows(reading)
        matches = self._without_doubles(self._match_rows(reading))
        ids = [host_id for _, host_id in matches if host_id]
        hosts = lock_hosts(ids) if lock else list(all_hosts().filter(pk__in=ids))
        prefetch_related_objects(hosts, "operation")
        by_id = {host.pk: host for host in hosts}
        for entry, host_id in matches:
            with self._refusing(entry.index):
                if host_id:
                    self._update(entry, by_id.get(host_id))
                else:
                    self._create(entry)

    def having(self, *outcomes: str) -> list[tuple[Entry, Host]]:
        return [(entry, entry.host) for entry in self.entries if entry.host and entry.row.outcome in outcomes]

    @contextmanager
    def _refusing(self, index: int) -> Iterator[None]:
        try:
            yield
        except InvalidInput as refusal:
            for name, messages in refusal.errors.items():
                self._note("error", index, f"{name}: {' '.join(messages)}")
        except (RowRefused, IronyardError) as refusal:
            self._note("error", index, str(refusal))

    def _note(self, severity: Severity, index: int, message: str) -> None:
        record = self.report.reading.hosts[index]
        name = record.name if record.name.isprintable() else repr(record.name)
        self.problems.append(Problem(severity, record.where, f"{name}: {message}", index))

    def _place_rows(self, reading: Reading) -> None:
        for index, record in enumerate(reading.hosts):
            row = Row(record.where, record.name, record.site or (self.given_site.name if self.given_site else None))
            self.report.rows.append(row)
            with self._refusing(index):
                site = self._site_of(record)
                self.entries.append(Entry(index, record, row, site, keys_of(record, site)))

    def _site_of(self, record: HostRecord) -> Site:
        if self.given_site:
            if record.site and record.site != self.given_site.name:
                raise RowRefused(
                    f"Its site is {record.site}, and the import is for {self.given_site}. "
                    "Correct the row, or give no site so that each row goes to its own."
                )
            return self.given_site
        if not record.site:
            raise RowRefused("It names no site. Give it one, or give a site for the whole import.")
        if record.site not in self.sites:
            raise RowRefused(f"There is no site named {record.site}. Add the site first, or correct the row.")
        self.actor.require(Role.OPERATOR, self.sites[record.site])
        return self.sites[record.site]

    def _match_rows(self, reading: Reading) -> list[Match]:
        if any(problem.whole_file for problem in reading.errors):
            return []
        fleet, spoilt = Fleet(self.actor), {problem.host for problem in reading.errors}
        matches = []
        for entry in (each for each in self.entries if each.index not in spoilt):
            with self._refusing(entry.index):
                known = fleet.match(entry.record, entry.site, entry.keys)
                matches.append((entry, known.id if known else None))
        return matches

    def _without_doubles(self, matches: list[Match]) -> list[Match]:
        """Nothing says which of two rows is right, and the other may be the one marked as running. Both go."""
        claimants: dict[Key | UUID | None, list[Entry]] = defaultdict(list)
        for entry in self.entries:
            for key in entry.keys:
                claimants[key].append(entry)
        for entry, host_id in matches:
            if host_id:
                claimants[host_id].append(entry)
        alone = []
        for entry, host_id in matches:
            doubles = (other for claim in (*entry.keys, host_id) for other in claimants[claim] if other is not entry)
            if double := next(doubles, None):
                self._note("error", entry.index, f"It is the same host as the one at {double.row.where}. Keep one.")
            else:
                alone.append((entry, host_id))
        return alone

    def _create(self, entry: Entry) -> None:
        values = checked(RowSchema, said_by(entry.record))
        host = Host(site=entry.site)
        for name, value in (values | self._domain(entry.site, values)).items():
            setattr(host, name, value)
        host.bmc_identity = parse_bmc(host.bmc_address).identity if host.bmc_address else None
        entry.host, entry.row.outcome = host, "created"

    def _update(self, entry: Entry, host: Host | None) -> None:
        if not host:
            raise RowRefused("Its host was removed a moment ago. Import the file again.")
        warnings: list[str] = []
        if wanted := wanted_changes(entry.record, host, warnings.append):
            values, before = checked(RowSchema, wanted, host), copy(host)
            # `apply_edit` would create a failure domain, which a preview must not.
            edit = apply_edit(host, {name: values[name] for name in values if name != "failure_domain"}, entry.site)
            edit.assign(self._domain(entry.site, values))
            entry.changes = edit.changes()
            entry.former = as_former(self.actor, before) if machine_replaced(before, host) else None
            entry.row.changes = {name: entry.changes[name] for name in values if name in entry.changes}
        for warning in warnings:
            self._note("warning", entry.index, warning)
        entry.host, entry.row.id, entry.row.name = host, host.pk, host.name
        entry.row.outcome = "changed" if entry.changes else "unchanged"

    def _domain(self, site: Site, values: dict[str, Any]) -> dict[str, FailureDomain]:
        if not (name := values.get("failure_domain")):
            return {}
        if (site.pk, name) not in self.domains:
            self.domains[site.pk, name] = FailureDomain(site=site, name=name)
        return {"failure_domain": self.domains[site.pk, name]}
