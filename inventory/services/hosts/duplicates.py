"""Finds the present or former hosts that a discovered machine may be. A wrong guess only leaves it in the inbox."""

from collections.abc import Iterable
from itertools import chain

from django.db.models import Q

from inventory.machine.bmc import parse_bmc
from inventory.machine.identity import SHARED_MACS, other_bmc_ips, own_macs, reported_bmc_ip
from inventory.models import FormerHost, Host
from inventory.policy.address_spaces import sites_sharing
from inventory.policy.duplicate_bmcs import hosts_at

_NAMED = 3
# Of each kind, enough to find one that ran a system among many that share a chassis or a virtual NIC.
_READ = 100
_WITHOUT_OWN_MAC = Q(macs__contained_by=SHARED_MACS) & (Q(boot_mac=None) | Q(boot_mac__in=SHARED_MACS))


def nearby(host: Host) -> Q:
    """Return a filter for the host's site or its Ironic, whose network also reaches hosts of other sites."""
    return Q(site=host.site_id) | Q(ironic=host.ironic_id) if host.ironic_id else Q(site=host.site_id)


def possible_duplicates(host: Host) -> list[str]:
    """Return a sentence for each host that shares a MAC, the serial number or the BMC's IP address with this one."""
    bmc_ip = reported_bmc_ip(host.hardware)
    former = Q(macs__overlap=host.macs) | (Q(serial=host.serial) if host.serial else Q())
    present = former | Q(boot_mac__in=host.macs)
    if bmc_ip:
        former |= Q(bmc_host=bmc_ip) & (nearby(host) | Q(site__in=sites_sharing(host.site)) | Q(site=None))
        present |= Q(pk__in=list(hosts_at(bmc_ip).filter(nearby(host)).values_list("pk", flat=True)[:_READ]))
    matches: list[Host | FormerHost] = [
        *Host.objects.filter(present).exclude(pk=host.pk).order_by("name")[:_READ],
        *FormerHost.objects.filter(former).order_by("-ran_a_system", "-removed_at")[:_READ],
    ]
    matches.sort(key=lambda other: not _has_a_system(other))
    sentences = (f"It has the same {_shared(host, other)} as {_described(host, other)}." for other in matches)
    return list(dict.fromkeys(sentences))[:_NAMED]


def _shared(host: Host, other: Host | FormerHost) -> str:
    bmc_ip = reported_bmc_ip(host.hardware)
    signs = {
        "MAC": set(host.macs) & {other.boot_mac, *other.macs},
        "serial number": host.serial and host.serial == other.serial,
        "BMC address": bmc_ip and bmc_ip in _bmc_hosts(other),
    }
    return " and ".join(sign for sign, shared in signs.items() if shared)


def _described(host: Host, other: Host | FormerHost) -> str:
    kind = "former host" if isinstance(other, FormerHost) else "host"
    # Whoever reads the note may have no role in the other site.
    called = f"{kind} {other}" if other.site_id == host.site_id else f"a {kind} of another site"
    if isinstance(other, FormerHost):
        return f"{called} (which ran a system or was protected)" if other.ran_a_system else called
    return (
        f"{called} (which {'runs a system' if other.running else 'is protected'})" if _has_a_system(other) else called
    )


def _has_a_system(other: Host | FormerHost) -> bool:
    return other.ran_a_system if isinstance(other, FormerHost) else other.running or other.protected


def _bmc_hosts(other: Host | FormerHost) -> list[str]:
    if isinstance(other, FormerHost):
        return [other.bmc_host] if other.bmc_host else []
    given = parse_bmc(other.bmc_address).host if other.bmc_address else None
    return [each for each in (given, (other.hardware or {}).get("bmc_ip")) if each]


def not_told_apart(host: Host) -> str | None:
    """Name a present or former host that shares nothing with this one only because too little is known, if any."""
    present = Host.objects.filter(nearby(host)).exclude(pk=host.pk)
    former = FormerHost.objects.filter(nearby(host))
    if own_macs(host.macs):
        present, former = present.filter(_WITHOUT_OWN_MAC), former.filter(macs=[])
    others: Iterable[Host | FormerHost] = chain(present.iterator(), former.iterator())
    for other in others:
        # Such as a node of fake hardware.
        is_no_machine = not (_bmc_hosts(other) or other.macs or other.boot_mac or _has_a_system(other))
        if not (is_no_machine or _differs(host, other)):
            return _described(host, other)
    return None


def _differs(host: Host, other: Host | FormerHost) -> bool:
    if host.serial and other.serial and host.serial != other.serial:
        return True
    return any(other_bmc_ips(reported_bmc_ip(host.hardware), each) for each in _bmc_hosts(other))
