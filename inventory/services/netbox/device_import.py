"""Brings a source's devices in as hosts, by the rules of an import. Nothing here touches a machine."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import Any
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.base.locks import Lock, hold_until_commit
from inventory.formats import HostRecord, Problem, Reading
from inventory.formats.netbox_devices import Device, read_devices
from inventory.models import Host, HostState, NetBoxLink, NetBoxSource, NetBoxSync, Role
from inventory.services.hosts.host_records import all_hosts
from inventory.services.imports.host_import import carry_out
from inventory.services.imports.import_report import RowRefused
from inventory.services.imports.matching import Fleet, keys_of
from inventory.services.imports.plan import Entry, ImportPlan
from inventory.services.netbox import conflicts, syncs
from inventory.services.netbox.conflicts import Disagreement
from inventory.services.netbox.write_back import Write, compare_with_device

_TAKEN = ("created", "changed", "unchanged")


def import_devices(sync: NetBoxSync, devices: list[Device]) -> list[Write]:
    """Preview or import the devices, set the sync's report, and return what is to be written back.

    A refusal is raised with the report set. The devices must be all that the filter finds.
    """
    reading = read_devices(devices, sync.source.bmc_address)
    if sync.dry_run:
        return _SyncPlan(sync, devices, reading).show()
    sync.refresh_from_db(fields=["report"])
    if imported := sync.report:
        # An earlier worker stopped after the import, so only the write-back is left.
        writes = _SyncPlan(sync, devices, reading).show(only_linked=True)
        sync.report = imported
        return writes
    with transaction.atomic():
        hold_until_commit(Lock.HOSTS)
        syncs.hold(sync)
        plan = _SyncPlan(sync, devices, reading)
        plan.apply()
    return plan.show()


class _SyncPlan:
    def __init__(self, sync: NetBoxSync, devices: list[Device], reading: Reading) -> None:
        self.sync, self.source, self.actor = sync, sync.source, syncs.actor_of(sync)
        self.actor.require(Role.OPERATOR, self.source.site)
        self.devices = {device.where: device for device in devices}
        self.links = {link.host_id: link for link in self.source.links.all()}
        self.hosts = {host.pk: host for host in all_hosts().filter(site=self.source.site)}
        # By each record's `where`: what NetBox said, and what its host had when the two were compared.
        self.stated = {record.where: replace(record) for record in reading.hosts}
        self.compared: dict[str, dict[str, Any]] = {}
        self.conflicts: list[Disagreement] = []
        fleet, linked = Fleet(self.actor), {link.device_id: self.hosts.get(pk) for pk, link in self.links.items()}
        # By each device's `where`: the host that it is known to be.
        known = {device.where: linked.get(device.id) for device in devices}
        for record in reading.hosts:
            if host := known[record.where]:
                self._keep_name(record, host)
            else:
                host = known[record.where] = self._matching_host(fleet, record)
            if host:
                self._compare(record, host)
            _give_credentials(self.source, record, host)
        reading.problems = [each for each in reading.problems if not _has_credentials_now(each, reading)]
        self.plan = ImportPlan(self.actor, reading, self.source.site)
        self.refused = self.devices.keys() - {entry.record.where for entry, _ in self.plan.having(*_TAKEN)}
        self._mark_despite_errors(reading, known)

    def _mark_despite_errors(self, reading: Reading, known: dict[str, Host | None]) -> None:
        """Plan again, with only the mark as running for each refused active device whose host could be erased.

        Its errors stand. Without this, a scheduled sync would skip the device and leave its host free.
        """
        marks = {}
        for where, host in known.items():
            if host and where in self.refused and self.devices[where].active and not (host.running or host.protected):
                marks[where] = HostRecord(where, host.name, running=True)
                self.compared[where] = conflicts.held_values(host)
        if not marks:
            return
        # An error that names no record refuses none.
        problems = [replace(each, host=None) if each.where in marks else each for each in self.plan.problems]
        records = list(({record.where: record for record in reading.hosts} | marks).values())
        self.plan = ImportPlan(self.actor, replace(reading, hosts=records, problems=problems), self.source.site)
        self.plan.problems += [
            Problem("warning", entry.record.where, f"{host}: It is active, so it is kept from being erased even so.")
            for entry, host in self.plan.having("changed")
            if entry.record.where in marks
        ]

    def _accepted(self) -> list[tuple[Entry, Host]]:
        """Return the devices that have no error, with their hosts."""
        return [(entry, host) for entry, host in self.plan.having(*_TAKEN) if entry.record.where not in self.refused]

    def _matching_host(self, fleet: Fleet, record: HostRecord) -> Host | None:
        # The import reports a device that it cannot match.
        with suppress(RowRefused):
            known = fleet.match(record, self.source.site, keys_of(record, self.source.site))
            return self.hosts.get(known.id) if known else None
        return None

    def _keep_name(self, record: HostRecord, host: Host) -> None:
        if record.name != host.name and host.managed and host.state != HostState.DISCOVERED:
            self.conflicts.append(Disagreement(host.name, "name", record.name, host.name))
            record.name = host.name

    def _agreed(self, host_id: UUID, device: Device) -> dict[str, Any]:
        link = self.links.get(host_id)
        return link.agreed if link and link.device_id == device.id else {}

    def _compare(self, record: HostRecord, host: Host) -> None:
        self.compared[record.where] = conflicts.held_values(host)
        if not self.sync.overwrite:
            agreed = self._agreed(host.pk, self.devices[record.where])
            self.conflicts += conflicts.withhold_conflicts(record, host, agreed)

    @cached_property
    def digest(self) -> str:
        """Return a digest of the changes. The import's own leaves out the values of new hosts."""
        created = [entry.record.as_json() for entry, _ in self.plan.having("created")]
        return sha256(json.dumps([self.plan.report.plan, created], sort_keys=True).encode()).hexdigest()

    def apply(self) -> None:
        # This report stands if the import is refused.
        self.show()
        if self.sync.plan not in ("", self.digest):
            raise Conflict("NetBox or the hosts have changed since the preview. Preview again.", code="plan_changed")
        # The import comes last, so that the hosts that it locks are locked for the shortest time.
        self._save_links()
        NetBoxSync.objects.filter(pk=self.sync.pk).update(report=(self.sync.report or {}) | {"imported": True})
        NetBoxSource.objects.filter(pk=self.source.pk).update(synced_at=timezone.now())
        carry_out(self.actor, self.plan, partial(self._check, self.plan.report.counts))

    def _check(self, counts: dict[str, int]) -> None:
        read = {entry.record.where: entry.before for entry, _ in self.plan.having("changed") if entry.before}
        edited = any(conflicts.held_values(host) != self.compared.get(where) for where, host in read.items())
        if edited or self.plan.report.counts != counts:
            raise Conflict(
                "A host was edited during the sync, so nothing was changed. Sync again.", code="plan_changed"
            )
        if (errors := self.plan.report.reading.errors) and not self.sync.skip_errors:
            raise Conflict(
                f"Nothing was changed, because of {errors[0].where}: {_for_netbox(errors[0].message)} "
                "Or skip the devices that have errors.",
                code="import_refused",
            )

    def _save_links(self) -> None:
        links = []
        for entry, host in self._accepted():
            device = self.devices[entry.record.where]
            before = self._agreed(host.pk, device)
            agreed = before | conflicts.agreeing_values(self.stated[device.where], host)
            if agreed != before or not before:
                links.append(NetBoxLink(host=host, source=self.source, device_id=device.id, agreed=agreed))
        fields = ["source", "device_id", "agreed"]
        NetBoxLink.objects.bulk_create(links, 500, update_conflicts=True, unique_fields=["host"], update_fields=fields)

    def show(self, *, only_linked: bool = False) -> list[Write]:
        """Set the sync's report, and return the writes that it lists."""
        taken = self._accepted()
        found = [
            each
            for entry, host in taken
            if not only_linked or (host.pk in self.links and entry.row.outcome == "unchanged")
            if not conflicts.is_another_machine(self.stated[entry.record.where], host)
            for each in compare_with_device(host, self.devices[entry.record.where], self.source.write_back)
        ]
        writes = [each for each in found if isinstance(each, Write)]
        problems = dict.fromkeys([*self.plan.problems, *(each for each in found if isinstance(each, Problem))])
        listed, present = {device.id for device in self.devices.values()}, {host.pk for _, host in taken}
        gone = [pk for pk, link in self.links.items() if link.device_id not in listed and pk not in present]
        self.sync.report = self.plan.report.as_json() | {
            "plan": self.digest,
            "problems": [each.as_json() | {"message": _for_netbox(each.message)} for each in problems],
            "conflicts": [asdict(each) for each in (*self.conflicts, *found) if isinstance(each, Disagreement)],
            "missing": sorted(self.hosts[pk].name for pk in gone if pk in self.hosts),
            "writes": [each.as_json() for each in writes],
        }
        return writes


def _give_credentials(source: NetBoxSource, record: HostRecord, host: Host | None) -> None:
    """Give the source's credentials to a host that has none, and only for the BMC that NetBox names."""
    if source.bmc_username and record.bmc_address and not (host and (host.bmc_password_sealed or host.watched)):
        record.bmc_username, record.bmc_password = source.bmc_username, source.bmc_password
        record.bmc_verify_tls = source.bmc_verify_tls


def _has_credentials_now(problem: Problem, reading: Reading) -> bool:
    return problem.lacks_bmc and problem.host is not None and bool(reading.hosts[problem.host].bmc_password)


def _for_netbox(message: str) -> str:
    """Reword an import's message, which speaks of a file and its rows."""
    return re.sub(r"\b([Tt]he) row\b", r"\1 device", re.sub(r"\b[Tt]he file\b", "NetBox", message))
