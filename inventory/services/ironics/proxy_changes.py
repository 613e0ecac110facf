"""A site's proxy receives the passwords of its Ironics and BMCs, and decides which machine each address means."""

from inventory import events
from inventory.base.errors import InvalidInput
from inventory.base.locks import Channel, notify
from inventory.machine.bmc import parse_bmc
from inventory.machine.identity import BmcIndex
from inventory.models import Host, Ironic, Role, Site
from inventory.policy.access import Actor
from inventory.policy.address_spaces import sites_sharing
from inventory.services.ironics.url_changes import location_of, note_url_change


def apply_proxy_change(actor: Actor, before: Site, site: Site) -> None:
    """Refuse the site's new proxy, or treat it as a new URL of each of its Ironics.

    `before` is a copy from before the edit. The caller holds the locks of hosts, sites and Ironics.
    """
    ironics = list(site.ironics.select_for_update(no_key=True).order_by("pk"))
    for ironic in ironics:
        actor.require_each(Role.ADMIN, ironic.sites)
    if site.address_space == before.address_space:
        return
    neighbours = sites_sharing(site)[1:]
    if site.address_space:
        # Their proxy opens their network to this site's administrators.
        actor.require_each(Role.ADMIN, neighbours)
    if clash := _same_ironic(ironics, neighbours) or _same_bmc(actor, site, neighbours):
        how = "With this proxy" if site.address_space else "With no proxy"
        advice = "If they are two, keep a separate proxy for each site. If they are one, remove one record first."
        raise InvalidInput({"proxy": [f"{how}, {clash}. {advice}"]}, code="duplicate")
    for ironic in ironics:
        note_url_change(ironic, location_of(ironic.url, before))
        ironic.save()
        events.record(actor, "updated", ironic)
    notify(Channel.OPERATIONS)


def _same_ironic(ironics: list[Ironic], neighbours: list[Site]) -> str | None:
    ours = {ironic.url: ironic for ironic in ironics}
    other = Ironic.objects.filter(site__in=neighbours, url__in=ours).order_by("name").first()
    return f"{ours[other.url]} and {other} in {other.site} would be one Ironic, at {other.url}" if other else None


def _same_bmc(actor: Actor, site: Site, neighbours: list[Site]) -> str | None:
    hosts, ours = Host.objects.exclude(bmc_address=None).order_by("name"), BmcIndex[str]()
    for name, address in hosts.filter(site=site).values_list("name", "bmc_address"):
        ours.add(None, parse_bmc(address or ""), name)
    for neighbour in neighbours:
        for name, address in hosts.filter(site=neighbour).values_list("name", "bmc_address"):
            if own := next(ours.alike(None, parse_bmc(address or "")), None):
                other = name if actor.may(Role.VIEWER, neighbour.pk) else "a host"
                return f"the BMC addresses of {own} and of {other} in {neighbour} would lead to one machine"
    return None
