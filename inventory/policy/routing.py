"""Chooses the Ironic that takes a host, and says why."""

from collections.abc import Iterable
from dataclasses import dataclass

from inventory.models import Host, Ironic, IronicStatus
from inventory.nodes.network_interfaces import lacking_interface


@dataclass(frozen=True)
class Route:
    """The chosen Ironic and the reason; with no Ironic, what stands in the way."""

    ironic: Ironic | None
    reason: str


def route(host: Host, candidates: Iterable[Ironic], load: dict[int, int], named: Ironic | None = None) -> Route:
    """Choose the host's Ironic. `candidates` are those of its site, and `load` counts each one's hosts by its id."""
    if named:
        if obstacle := unavailable(named) or lacking(named, host):
            return Route(None, f"Waiting for {named}, which {obstacle}.")
        return Route(named, f"{named} was named in the request.")

    able, passed_over = [], []
    ordered = sorted(candidates, key=lambda ironic: (load.get(ironic.pk, 0), ironic.name))
    is_served = any(each.accepts_hosts and not lacking(each, host, try_default_group=False) for each in ordered)
    for ironic in ordered:
        lack = lacking(ironic, host, try_default_group=not is_served)
        obstacle = unavailable(ironic) or lack if ironic.accepts_hosts else "does not accept hosts"
        if obstacle:
            passed_over.append(f"{ironic} {obstacle}.")
        else:
            able.append(ironic)
    if not able:
        why = " ".join(passed_over) or "It has none; add one."
        return Route(None, f"Waiting for an Ironic in {host.site} that can take this host. {why}")

    loads = ", ".join(f"{ironic} had {load.get(ironic.pk, 0)}" for ironic in able)
    choice = (
        f"{able[0]} had the fewest hosts of the Ironics in {host.site} that could take it ({loads})."
        if len(able) > 1
        else f"{able[0]} was the only Ironic in {host.site} that could take it."
    )
    return Route(able[0], " ".join([choice, *passed_over]))


def unavailable(ironic: Ironic) -> str | None:
    """Say why the Ironic can do no work now, in words that follow its name, or return None."""
    if ironic.status == IronicStatus.UP:
        return None
    if ironic.status == IronicStatus.UNKNOWN:
        return "has not been reached yet"
    return f"is {ironic.status} ({ironic.status_detail.rstrip('.')})"


def lacking(ironic: Ironic, host: Host, *, try_default_group: bool = True) -> str | None:
    """Say what the host needs and the Ironic does not offer, in words that follow its name, or return None.

    Only creating a node shows whether an Ironic has a `default_conductor_group` for a host that names no group.
    """
    if not (bmc := host.bmc):
        return None
    driver = bmc.needs.driver
    if driver not in ironic.drivers:
        return f"does not offer the {driver} driver"
    if not set(bmc.needs.boot) & set(ironic.offers(driver, "boot")):
        return f"does not offer the {bmc.needs.boot[0]} boot interface"
    if lack := lacking_interface(ironic, driver):
        return lack
    if try_default_group and not host.conductor_group and not host.ironic_id:
        return None
    return lacking_conductor(ironic, driver, host.conductor_group)


def lacking_conductor(ironic: Ironic, driver: str, group: str) -> str | None:
    # Credentials that may not list conductors leave their groups unknown.
    conductors = ironic.conductors.all()
    if conductors and not any(each.conductor_group == group and driver in each.drivers for each in conductors):
        return f"has no conductor with the {driver} driver in {f'group {group}' if group else 'the default group'}"
    return None
