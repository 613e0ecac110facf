"""What to tell a person to check when an Ironic could not reach a host's BMC."""

from inventory.models import Host


def ipmi_advice(host: Host) -> str | None:
    """Return what to check for an IPMI BMC, or None for another.

    Ironic reports every IPMI failure in the same words.
    """
    if not host.bmc or not host.bmc.is_ipmi:
        return None
    return (
        "Only the conductor's log has ipmitool's cause. Check the BMC's credentials and their privilege level, that "
        f"IPMI over LAN is on, and that the conductor reaches UDP port {host.bmc.effective_port}."
    )
