"""Works out what each row of an import would do. Hosts are changed in memory, and nothing is written."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from django.db.models import prefetch_related_objects

from inventory.base.bulk_insert import maker_of
from inventory.base.errors import InvalidInput, IronyardError
from inventory.formats import HostRecord, Problem, Reading
from inventory.formats.netbox import site_name
from inventory.formats.records import Severity
from inventory.machine.bmc import parse_bmc
from inventory.models import FailureDomain, FormerHost, Host, Role, Site
from inventory.policy.access import Actor
from inventory.serializers.imports import RowValidator
from inventory.services.hosts.host_records import (
    all_hosts,
    apply_edit,
    apply_interfaces,
    as_former,
    lock_hosts,
    machine_replaced,
)
from inventory.services.imports.import_report import Report, Row, RowRefused
from inventory.services.imports.matching import Fleet, Key, keys_of
from inventory.services.imports.merging import said_by, wanted_changes
from inventory.services.networks.addresses import AddressPlan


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
    # Its host as it was read, if the row changes it.
    before: Host | None = None


# A row, and the id of its host if that exists.
Match = tuple[Entry, UUID | None]


class ImportPlan:
    def __init__(self, actor: Actor, reading: Reading, site: Site | None) -> None:
        self.actor, self.given_site = actor, site
        self.problems = list(reading.problems)
        self.report = Report(replace(reading, problems=self.problems), [])
        self.sites = {each.name: each for each in Site.objects.all()}
        self._sites_by_slug: dict[str, list[Site]] = defaultdict(list)
        for each in self.sites.values():
            self._sites_by_slug[site_name(each.name)].append(each)
        self.domains = {(each.site_id, each.name): each for each in FailureDomain.objects.all()}
        self.entries: list[Entry] = []
        self.addresses = AddressPlan()
        self._validate, self._new_host = RowValidator(), maker_of(Host)
        self._place_rows(reading)
        matches = self._without_doubles(self._match_rows(reading))
        ids = [host_id for _, host_id in matches if host_id]
        hosts = list(all_hosts().filter(pk__in=ids))
        prefetch_related_objects(hosts, "operation")
        by_id = {host.pk: host for host in hosts}
        for entry, host_id in matches:
            with self._refusing(entry.index):
                if host_id:
                    self._update(entry, by_id.get(host_id))
                else:
                    self._create(entry)
        self._drop_needless_warnings()

    def having(self, *outcomes: str) -> list[tuple[Entry, Host]]:
        return [(entry, entry.host) for entry in self.entries if entry.host and entry.row.outcome in outcomes]

    def _drop_needless_warnings(self) -> None:
        """Drop warnings of missing credentials for hosts that have them, unless the row names another BMC or user."""
        complete = {
            entry.index
            for entry, host in self.having("changed", "unchanged")
            if host.bmc_address
            and host.has_bmc_credentials
            and not entry.changes.keys() & {"bmc_address", "bmc_username"}
        }
        self.problems[:] = [each for each in self.problems if not (each.lacks_bmc and each.host in complete)]

    def lock(self, entries: list[Entry]) -> bool:
        """Lock these rows' hosts, and plan again for each that may have changed. Returns whether there was one."""
        hosts = lock_hosts([entry.row.id for entry in entries if entry.row.id])
        prefetch_related_objects(hosts, "operation")
        by_id: dict[UUID | None, Host] = {host.pk: host for host in hosts}
        stale = [entry for entry in entries if not _still_holds(entry.before, by_id.get(entry.row.id))]
        for entry in stale:
            entry.host, entry.former, entry.changes = None, None, {}
            entry.row.outcome, entry.row.changes = "refused", {}
            with self._refusing(entry.index):
                self._update(entry, by_id.get(entry.row.id))
        if stale:
            self.problems[:] = dict.fromkeys(self.problems)
        return bool(stale)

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
                row.site = site.name
                self.entries.append(Entry(index, record, row, site, keys_of(record, site)))
                self.addresses.set_aside(site.pk, record.interfaces or [])

    def _site_of(self, record: HostRecord) -> Site:
        if self.given_site:
            if record.site and self._site_named(record.site) != self.given_site:
                raise RowRefused(
                    f"Its site is {record.site}, and the import is for {self.given_site}. "
                    "Correct the row, or give no site so that each row goes to its own."
                )
            return self.given_site
        if not record.site:
            raise RowRefused("It names no site. Give it one, or give a site for the whole import.")
        if not (site := self._site_named(record.site)):
            raise RowRefused(f"There is no site named {record.site}. Add the site first, or correct the row.")
        self.actor.require(Role.OPERATOR, site)
        return site

    def _site_named(self, name: str) -> Site | None:
        """Return the site of this name. NetBox's names are read as slugs, so one also stands for the site it fits."""
        if name in self.sites or self.report.reading.format != "netbox":
            return self.sites.get(name)
        fitting = self._sites_by_slug[name]
        return fitting[0] if len(fitting) == 1 else None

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
        """Refuse both of two rows for one host. Nothing says which is right, and one may be marked as running."""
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
        values = self._validate(said_by(entry.record))
        host, interfaces = self._new_host(), values.pop("interfaces", [])
        host.site = entry.site
        for name, value in (values | self._domain(entry.site, values)).items():
            setattr(host, name, value)
        host.bmc_identity = parse_bmc(host.bmc_address).identity if host.bmc_address else None
        host.interfaces = self.addresses.resolve(host, interfaces)
        entry.host, entry.row.outcome = host, "created"

    def _update(self, entry: Entry, host: Host | None) -> None:
        if not host:
            raise RowRefused("Its host was removed a moment ago. Import the file again.")
        warnings: list[str] = []
        if wanted := wanted_changes(entry.record, host, warnings.append):
            values, before = self._validate(wanted, host), copy(host)
            # `apply_edit` would create a failure domain, which a preview must not.
            plain = {name: values[name] for name in values if name not in ("failure_domain", "interfaces")}
            edit = apply_edit(host, plain, entry.site)
            edit.assign(self._domain(entry.site, values))
            if values.keys() & {"failure_domain", "interfaces"}:
                apply_interfaces(host, edit, values.get("interfaces", host.interfaces), self.addresses)
            entry.changes, entry.before = edit.changes(), before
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


def _still_holds(before: Host | None, now: Host | None) -> bool:
    """Return whether the host is as it was planned with.

    One in a cluster or a resource never is, as those may change.
    """
    if before is None or now is None or now.cluster_id or now.resource_id:
        return False
    return all(getattr(before, column.attname) == getattr(now, column.attname) for column in Host._meta.concrete_fields)
