"""Decides which BMC a row of a file means, and whether it may be the BMC of another host."""

from collections import defaultdict
from itertools import chain
from typing import Generic, Protocol, TypeVar

from inventory.formats import HostRecord
from inventory.machine.bmc import Bmc, parse_bmc
from inventory.machine.identity import TELL_APART, BmcIndex, names_one_machine, other_bmc_ips
from inventory.services.imports.import_report import RowRefused


class Holder(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def site_id(self) -> int: ...
    @property
    def bmc_address(self) -> str | None: ...
    @property
    def reported_bmc_ip(self) -> str | None: ...
    @property
    def agent_only(self) -> bool: ...
    @property
    def is_counted_on(self) -> bool: ...


H = TypeVar("H", bound=Holder)


def address_meant(record: HostRecord, held: str | None) -> str | None:
    """Return the row's BMC address. Where the file names no scheme, that of the host's `held` address stays."""
    if not (record.bmc_address and record.bmc_scheme_assumed and held):
        return record.bmc_address
    said, own = parse_bmc(record.bmc_address), parse_bmc(held)
    # A port with no protocol is IPMI's, unless it is the host's own.
    if own.is_ipmi != said.is_ipmi and (own.is_ipmi or said.port not in (None, own.effective_port)):
        return record.bmc_address
    transport = "http" if said.transport == "http" else own.transport
    same_service = (said.host, transport) == (own.host, own.transport) and said.port in (None, own.effective_port)
    if same_service and said.system_path in ("", own.system_path):
        return held
    return f"{own.scheme}{'+http' if transport == 'http' else ''}://{record.bmc_address.rpartition('://')[2]}"


class Bmcs(Generic[H]):
    """The BMCs that the fleet's hosts have, and those that their machines reported."""

    def __init__(self) -> None:
        self._counted_on = BmcIndex[H]()
        self._reporters: dict[tuple[int, str], list[H]] = defaultdict(list)

    def add(self, host: H) -> None:
        bmc = parse_bmc(host.bmc_address) if host.bmc_address and (host.is_counted_on or host.reported_bmc_ip) else None
        if bmc and host.is_counted_on:
            self._counted_on.add(host.site_id, bmc, host)
        if names_one_machine(host.reported_bmc_ip) and not (bmc and bmc.host == host.reported_bmc_ip):
            self._reporters[host.site_id, host.reported_bmc_ip].append(host)

    def reporters(self, site_id: int, bmc: Bmc) -> list[H]:
        """Return the hosts that reported this BMC's IP address, and have no address there that tells them from it."""
        return self._reporters.get((site_id, bmc.host), [])

    def check(self, record: HostRecord, site_id: int, host: H | None) -> None:
        """Refuse a row whose BMC may be another host's.

        `host` is the row's own, whose present address is no new risk.
        """
        held = host.bmc_address if host else None
        if not (address := address_meant(record, held) or held):
            return
        bmc = parse_bmc(address)
        comes_into_use = host and host.agent_only and record.bmc_password
        if held and parse_bmc(held).identity == bmc.identity and not comes_into_use:
            return
        reported = host.reported_bmc_ip if host else None
        if host and other_bmc_ips(reported, bmc.host):
            raise RowRefused(
                f"The machine of {host.name} reported the BMC address {reported}, and the row has {bmc.host}, which "
                "may be another machine's. Correct the row, or edit the host."
            )
        rivals = self._counted_on.alike(site_id, bmc)
        # The machines of one chassis all report its address, and their system paths tell them apart.
        reporters = [] if reported == bmc.host and bmc.system_path else self.reporters(site_id, bmc)
        if rival := next((each for each in chain(rivals, reporters) if each is not host), None):
            raise RowRefused(
                f"Its BMC may be that of {rival.name} ({rival.bmc_address or f'which reported {bmc.host}'}). "
                f"If they are one machine, give the row that name and address. {TELL_APART}"
            )
        if host and host.is_counted_on:
            self._counted_on.add(site_id, bmc, host)
