"""What to tell a person to check when an Ironic could not reach a host's BMC."""

from inventory.base.errors import OperationFailed
from inventory.models import Host, Ironic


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


def unreadable_bmc(host: Host, ironic: Ironic, cause: str) -> OperationFailed:
    advice = ipmi_advice(host) or "Check the BMC's address, credentials and certificate, then retry."
    return OperationFailed(f"{ironic} could not read the BMC of {host}. {cause} {advice}", code="bmc_failed")
