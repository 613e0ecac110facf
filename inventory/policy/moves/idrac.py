"""Decides whether an Ironic can verify a Dell node without deleting the jobs that its iDRAC holds.

Ironic runs its verify steps when a node leaves `enroll`. Metal3's ironic-image turns on the step of the `idrac` driver
that clears the job queue, and the API does not show that. The `redfish` driver has no such step, and reads an iDRAC
just as well.
"""

from collections.abc import Mapping
from typing import Any

from inventory.models import Host, Ironic
from inventory.policy.routing import lacking_conductor

DRIVER = "idrac"
PLAIN_DRIVER = "redfish"
# These sign in with other settings than Redfish does, so a Redfish call would prove nothing about them.
_WS_MAN = ("idrac-wsman", "idrac")


def can_verify_plainly(ironic: Ironic, interfaces: Mapping[str, str], conductor_group: str) -> bool:
    """Say whether an `idrac` node with these interfaces, by kind, can be verified with the `redfish` driver."""
    return all(
        interfaces.get(kind) not in _WS_MAN and "redfish" in ironic.offers(PLAIN_DRIVER, kind)
        for kind in ("management", "power")
    ) and not lacking_conductor(ironic, PLAIN_DRIVER, conductor_group)


def job_queue_warnings(host: Host, needs: Mapping[str, Any], target: Ironic) -> list[str]:
    """Return what to know before the target verifies the host, or nothing if no job of an iDRAC is at risk.

    `needs` is that of `inventory.policy.moves.portability`. The text names no host, so that hosts can be counted by it.
    """
    driver = needs.get("driver") or (host.bmc.needs.driver if host.bmc else "")
    if driver != DRIVER or can_verify_plainly(target, needs.get("interfaces", {}), host.conductor_group):
        return []
    return [
        f"{target} has to verify the iDRAC with the {DRIVER} driver. That deletes staged firmware, BIOS and RAID jobs "
        "if its [conductor] verify_step_priority_override names management.clear_job_queue, as Metal3's ironic-image "
        f"does. Unset that, or enable the {PLAIN_DRIVER} driver there and use no WS-Man interface."
    ]
