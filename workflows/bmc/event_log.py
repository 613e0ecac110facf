"""Reads a BMC's event log from its Redfish log services. It sends only GETs, and stops at the first refusal."""

import time
from collections.abc import Iterator
from contextlib import closing

from inventory.machine.log_entries import Entry, reported_entry
from inventory.models import Host
from workflows.bmc.errors import BmcRefused, Unsupported
from workflows.bmc.resources import NOT_OFFERED, ROOT, link_of, path_of, text_of
from workflows.bmc.transport import Json, Transport

MAX_REQUESTS = 250
MAX_SECONDS = 90
# The ids of the hardware's event log, the best first. The other services hold audit trails, dumps and POST codes.
_EVENT_LOGS = ("sel", "iml", "eventlog", "platformlog", "log1")


class _TooLong(BmcRefused):
    code = "log_too_long"


def read_event_log(host: Host, most: int, timeout: float) -> list[Entry]:
    """Return the newest entries, newest first."""
    with closing(Transport(host, host.bmc_username, host.bmc_password, timeout)) as transport:
        return _Reader(transport).entries(most)


class _Reader:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._requests, self._deadline = 0, time.monotonic() + MAX_SECONDS

    def _get(self, link: str) -> Json:
        self._requests += 1
        if self._requests > MAX_REQUESTS or time.monotonic() > self._deadline:
            raise _TooLong(f"{self._transport.name} takes too long to list its log. Read it in the BMC's console.")
        return self._transport.get(link).body

    def _members(self, link: str) -> Iterator[Json]:
        while link:
            page = self._get(link)
            if not isinstance(members := page.get("Members", []), list):
                raise BmcRefused(f"{self._transport.name} gives a listing that is not Redfish.")
            yield from (member for member in members if isinstance(member, dict))
            link = text_of(page, "Members@odata.nextLink")

    def _system(self) -> Json:
        if not (path := self._transport.bmc.system_path):
            systems = list(self._members(f"{ROOT}/Systems"))
            if len(systems) != 1:
                raise BmcRefused(f"{self._transport.name} has {len(systems)} systems. Add its path to the address.")
            path = path_of(systems[0])
        return self._get(path)

    def _services_of(self, owner: Json) -> list[Json]:
        try:
            return [self._get(path_of(member)) for member in self._members(link_of(owner, "LogServices"))]
        except BmcRefused as error:
            if error.status not in NOT_OFFERED:
                raise
            return []

    def _service(self) -> Json:
        """Return the best log service. Vendors keep it under the system, or under the system's manager."""
        system = self._system()
        services = self._services_of(system)
        managers = links.get("ManagedBy") if isinstance(links := system.get("Links"), dict) else None
        if isinstance(managers, list) and managers and path_of(managers[0]):
            services += self._services_of(self._get(path_of(managers[0])))
        if not (usable := [service for service in services if link_of(service, "Entries")]):
            raise Unsupported(f"{self._transport.name} has no Redfish log service.")
        return min(usable, key=_rank)

    def entries(self, most: int) -> list[Entry]:
        service = self._service()
        members, origin = list(self._members(link_of(service, "Entries"))), text_of(service, "Id")
        # Some BMCs list the oldest first and some the newest, and a BMC's clock is often reset.
        if numbered := all(_number(member) is not None for member in members):
            members = sorted(members, key=lambda member: _number(member) or 0)[-most:]
        # A listing may hold only links.
        whole = [self._get(path_of(member)) if member.keys() == {"@odata.id"} else member for member in members]
        entries = [_entry(member, origin) for member in whole]
        if not numbered:
            entries.sort(key=lambda entry: entry.time.timestamp() if entry.time else float("-inf"))
        return entries[::-1][:most]


def _rank(service: Json) -> int:
    name = text_of(service, "Id").lower()
    if name in _EVENT_LOGS:
        return _EVENT_LOGS.index(name)
    return len(_EVENT_LOGS) + (text_of(service, "LogEntryType") != "SEL")


def _number(member: Json) -> int | None:
    name = text_of(member, "Id") or path_of(member).rstrip("/").rpartition("/")[2]
    return int(name) if name.isdecimal() and len(name) < 20 else None


def _entry(member: Json, origin: str) -> Entry:
    message = text_of(member, "Message") or text_of(member, "MessageId") or text_of(member, "Name")
    return reported_entry(member.get("Created"), member.get("Severity"), message, origin)
