"""Exports hosts as the records of a file."""

from collections.abc import Iterator

from django.db.models import QuerySet

from inventory.formats import HostRecord
from inventory.formats.exports import FORMATS, exported_name
from inventory.machine.bmc import parse_bmc
from inventory.models import BootMode, Host


def export_hosts(hosts: QuerySet[Host], format_name: str) -> str:
    """Return the text of an export. `hosts` is `visible_hosts`, or a part of it."""
    return FORMATS[format_name].write(_records(hosts))


def _records(hosts: QuerySet[Host]) -> Iterator[HostRecord]:
    rows = hosts.select_related(None).select_related("site", "failure_domain").defer("hardware")
    return map(_record, rows.order_by("site__name", "name").iterator(2000))


def _record(host: Host) -> HostRecord:
    """Build the host's record.

    A watched host has its node's settings, and those that no import accepts are left out.
    """
    # Without an identity, it shares its BMC with another host.
    address = host.bmc_address if host.bmc_identity else None
    impossible_mode = host.boot_mode == BootMode.SECURE and address and parse_bmc(address).is_ipmi
    return HostRecord(
        where="",
        name=exported_name(host.name),
        site=host.site.name,
        failure_domain=host.failure_domain.name if host.failure_domain else None,
        bmc_address=address,
        bmc_username=host.bmc_username if host.bmc_username == host.bmc_username.strip() != "" else None,
        bmc_verify_tls=host.bmc_verify_tls,
        boot_mac=host.boot_mac,
        boot_mode=host.boot_mode if host.has_own_boot_mode and not impossible_mode else None,
        root_device=host.root_device or None,
        conductor_group=host.conductor_group or None,
        labels=host.labels or None,
        protected=host.protected,
        running=host.running,
    )
