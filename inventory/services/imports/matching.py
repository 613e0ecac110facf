"""Decides which host a row of a file means. Where that is uncertain, the row is refused."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple
from uuid import UUID

from inventory.formats import HostRecord
from inventory.formats.exports import exported_name
from inventory.machine.bmc import parse_bmc
from inventory.machine.identity import own_macs
from inventory.machine.names import name_problem
from inventory.models import Host, HostState, Role, Site
from inventory.policy.access import Actor
from inventory.services.imports.bmcs import Bmcs
from inventory.services.imports.import_report import RowRefused

# A kind, the site's id unless it is unique in the fleet, and the value.
Key = tuple[str, int | None, str]
_COLUMNS = {"site_name": "site__name", "reported_bmc_ip": "hardware__bmc_ip"}


class Known(NamedTuple):
    id: UUID
    name: str
    site_id: int
    site_name: str
    state: str
    managed: bool
    bmc_address: str | None
    bmc_identity: str | None
    boot_mac: str | None
    macs: list[str]
    reported_bmc_ip: str | None
    node_uuid: UUID | None
    agent_only: bool
    marked_running: bool
    protected: bool

    @property
    def is_counted_on(self) -> bool:
        """Return whether a second record of this machine could do harm at once."""
        return bool(self.node_uuid) or self.state == HostState.PROVISIONED or self.marked_running or self.protected

    @property
    def name_was_chosen(self) -> bool:
        """Return whether a person named the host.

        A file is expected to differ from a template's or an Ironic's name.
        """
        return self.managed and self.state != HostState.DISCOVERED and not name_problem(self.name)


def keys_of(record: HostRecord, site: Site) -> list[Key]:
    identity = parse_bmc(record.bmc_address).identity if record.bmc_address else None
    return _keys(site.pk, record.name, identity, [record.boot_mac])


def _keys(site_id: int, name: str, bmc_identity: str | None, macs: Iterable[str | None]) -> list[Key]:
    keys = [("name", site_id, name), ("BMC", site_id, bmc_identity), *(("MAC", None, mac) for mac in set(macs))]
    return [(kind, scope, value) for kind, scope, value in keys if value]


class Fleet:
    """Every host's name, BMC and MACs, read in one query."""

    def __init__(self, actor: Actor) -> None:
        self.actor = actor
        self.holders: dict[Key, list[Known]] = defaultdict(list)
        self.bmcs = Bmcs[Known]()
        columns = [_COLUMNS.get(field, field) for field in Known._fields]
        for host in map(Known._make, Host.objects.values_list(*columns)):
            self.bmcs.add(host)
            for key in _keys(host.site_id, exported_name(host.name), host.bmc_identity, [host.boot_mac, *host.macs]):
                self.holders[key].append(host)

    def match(self, record: HostRecord, site: Site, keys: list[Key]) -> Known | None:
        """Return the host that the row means, or None for a machine that is not known yet."""
        host = self._holder(record, site, keys)
        self.bmcs.check(record, site.pk, host)
        return host

    def _holder(self, record: HostRecord, site: Site, keys: list[Key]) -> Known | None:
        found = {key[0]: self.holders[key] for key in keys if key in self.holders}
        if not found and record.bmc_address and (hosts := self.bmcs.reporters(site.pk, parse_bmc(record.bmc_address))):
            found = {"BMC": hosts}
        if not found:
            return None
        (kind, (host, *rivals)), *others = found.items()
        for other_kind, holders in found.items():
            if all(holder.site_id != site.pk for holder in holders):
                raise RowRefused(self._held(other_kind, holders[0]))
        if rivals:
            raise RowRefused(f"Several hosts have its {kind}. Give it the name of the one that is meant.")
        for other_kind, holders in others:
            if host not in holders and not (other_kind == "BMC" and _shares_bmc(host, holders[0])):
                other = next(holder for holder in holders if holder.site_id == site.pk)
                raise RowRefused(
                    f"It matches two hosts: {host.name} by its {kind}, and {other.name} by its {other_kind}. "
                    "Correct the row, or one of the hosts."
                )
        if kind == "name" and not record.named and not others:
            raise RowRefused(f"It has no name, and the one made for it is that of {host.name}. Give it a name.")
        # A MAC that many servers share tells nothing.
        by_chance = list(found) == ["MAC"] and not own_macs([record.boot_mac])
        if kind != "name" and (by_chance or (record.named and host.name_was_chosen)):
            raise RowRefused(self._held(kind, host))
        return host

    def _held(self, kind: str, holder: Known) -> str:
        if not self.actor.may(Role.VIEWER, holder.site_id):
            return f"A host in a site that you cannot see has this {kind} already. Ask an administrator."
        return f"Host {holder.name} in {holder.site_name} has this {kind} already. Correct the row, or edit that host."


def _shares_bmc(host: Known, holder: Known) -> bool:
    """Return whether the host names the holder's BMC.

    Of two watched nodes with one BMC, only the first has its identity.
    """
    return bool(host.bmc_address) and parse_bmc(host.bmc_address or "").identity == holder.bmc_identity
