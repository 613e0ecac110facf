"""Private addresses and names may repeat between sites, so each means one machine only behind one proxy.

The sites that share a proxy form one address space, and so do the sites that have none.
"""

import ipaddress

from django.db.models import QuerySet

from inventory.base.errors import Conflict
from inventory.machine.bmc import parse_bmc
from inventory.machine.identity import is_loopback, may_be_one_bmc, same_bmc_service
from inventory.models import Host, Ironic, Site
from inventory.policy.duplicate_bmcs import hosts_at_port, hosts_like

OTHER_ADDRESS_SPACE = "other_address_space"


def sites_sharing(site: Site) -> list[Site]:
    """Return the sites in which an address means what it does in this one, which is among them."""
    others = Site.objects.exclude(pk=site.pk).order_by("name")
    return [site, *(other for other in others if other.address_space == site.address_space)]


def share_a_bmc(one: Host, other: Host) -> bool:
    """Return whether one BMC, with one set of accounts, manages both hosts."""
    if not (one.bmc_address and other.bmc_address):
        return False
    same_service = same_bmc_service(parse_bmc(one.bmc_address), parse_bmc(other.bmc_address))
    return same_service and (one.site_id == other.site_id or one.site.address_space == other.site.address_space)


def hosts_sharing_bmc(host: Host) -> list[Host]:
    """Return the other hosts that this host's BMC manages, including watched ones."""
    if not host.bmc_address:
        return []
    near = _others_in(host.site, host, hosts_at_port(parse_bmc(host.bmc_address)))
    return [other for other in near if share_a_bmc(host, other)]


def bmc_call_refusal(host: Host) -> Conflict | None:
    """Refuse a call by Ironyard itself to the host's BMC address, if another machine may answer there."""
    if host.ironic and host.ironic.former_urls:
        return Conflict(
            f"The nodes of {host.ironic} have not been seen since its URL or its site's proxy changed, so another "
            f"machine may answer at the BMC address of {host}. Wait until they are, or undo that change.",
            code=OTHER_ADDRESS_SPACE,
        )
    if site := next((other.site for other in _same_address(host, host.site) if other.site_id != host.site_id), None):
        return Conflict(
            f"A host in {site} has the BMC address of {host}, and Ironyard reaches both sites the same way. If they "
            "are two machines, give each site a proxy of its own. If they are one, forget one host.",
            code="duplicate",
        )
    return None


def address_obstacle(host: Host, target: Ironic) -> str | None:
    """Say why the host's BMC address may lead the target to another machine, or return None."""
    if not (bmc := host.bmc) or target.site_id == host.site_id or target.pk == host.ironic_id:
        return None
    # The host's present Ironic reaches the right machine, whichever site that is in.
    if host.ironic and host.ironic.site.address_space == target.site.address_space:
        return None
    home = host.ironic.site if host.ironic and host.ironic.site_id == host.site_id else host.site
    if home.address_space == target.site.address_space or _is_public(bmc.host):
        return None
    # On loopback there are only emulators, which belong to no site.
    if is_loopback(bmc.host) and not _same_address(host, target.site):
        return None
    return (
        f"{home} and {target.site} do not share a proxy, so its BMC address may lead {target} to another machine. "
        f"Choose an Ironic in {home}."
    )


def address_refusal(host: Host, target: Ironic | None) -> Conflict | None:
    """Refuse to give the host a node in an Ironic for which its BMC address may be another machine's."""
    if target and (obstacle := address_obstacle(host, target)):
        return Conflict(f"{target} cannot take {host}. {obstacle}", code=OTHER_ADDRESS_SPACE)
    return None


def target_refusal(source: Ironic, target: Ironic) -> Conflict | None:
    """Refuse a target that their BMC addresses bar from all of the source's hosts. Readiness names single hosts."""
    if source.site_id == target.site_id:
        return None
    obstacle = None
    for host in source.hosts.filter(managed=True, agent_only=False).exclude(bmc_address=None).defer("hardware"):
        if not (obstacle := address_obstacle(host, target)):
            return None
    return (
        Conflict(f"{target} can take no host of {source}. {obstacle}", code=OTHER_ADDRESS_SPACE) if obstacle else None
    )


def _same_address(host: Host, site: Site) -> list[Host]:
    """Return the other hosts in the site's address space whose BMC address may lead to this host's machine."""
    if not host.bmc_address:
        return []
    bmc = parse_bmc(host.bmc_address)
    near = _others_in(site, host, hosts_like(bmc))
    return [other for other in near if other.bmc_address and may_be_one_bmc(bmc, parse_bmc(other.bmc_address))]


def _others_in(site: Site, host: Host, hosts: QuerySet[Host]) -> QuerySet[Host]:
    return hosts.filter(site__in=sites_sharing(site)).exclude(pk=host.pk).select_related("site").order_by("name")


def _is_public(bmc_host: str) -> bool:
    try:
        return ipaddress.ip_address(bmc_host).is_global
    except ValueError:
        # Each site resolves names for itself.
        return False
