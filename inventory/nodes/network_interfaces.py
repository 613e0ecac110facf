"""Which network interface a node gets, and what `flat` and `neutron` demand of it.

Those two plug a machine into the Neutron ports that are attached to its node, its VIFs. Ironyard makes none.
"""

from typing import Any

from inventory.models import Ironic

Json = dict[str, Any]

NEUTRON_INTERFACES = ("flat", "neutron")


def vifs_of(parts: Json) -> list[str]:
    """Return the VIFs on a node's ports and port groups. Ironic prefers a port group, where there is one."""
    records = (*parts.get("ports", []), *parts.get("portgroups", []))
    return [vif for record in records if (vif := (record.get("internal_info") or {}).get("tenant_vif_port_id"))]


def chosen_interface(ironic: Ironic, driver: str, own: str | None, *, running: bool) -> str | None:
    """Return the interface that a node with no VIF should have in this Ironic. `own` is the one that it has.

    A running system keeps its own where it can, since another may cut it off or stop its rebuild. The exception is
    one of Neutron's, which with no VIF has nothing plugged in.
    """
    wanted = ironic.network_interface
    leaves_neutron = own in NEUTRON_INTERFACES and wanted not in NEUTRON_INTERFACES
    keeps_its_own = running and own in ironic.offers(driver, "network") and not leaves_neutron
    return own if keeps_its_own or not wanted else wanted


def lacking_interface(ironic: Ironic, driver: str) -> str | None:
    """Say, in words that follow the Ironic's name, if it does not offer the interface that it is set to."""
    if ironic.network_interface and ironic.network_interface not in ironic.offers(driver, "network"):
        return f"does not offer the {ironic.network_interface} network interface, which its settings in Ironyard name"
    return None
