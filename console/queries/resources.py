"""This module refuses changes to a host while its BareMetalHost is in charge."""

from inventory.base.errors import Conflict
from inventory.models import Host

SPEC_FIELDS = (
    *("site", "running", "boot_mac", "boot_mode", "root_device"),
    *("bmc_address", "bmc_username", "bmc_password", "bmc_verify_tls"),
)


def owned_refusal(host: Host, advice: str) -> Conflict | None:
    """Return a refusal if a BareMetalHost is in charge.

    It names no resource, so a bulk dialog shows one cause for all.
    """
    if not (host.resource and host.resource.in_charge):
        return None
    cause = f"{host} belongs to a BareMetalHost in {host.resource.management_cluster}."
    return Conflict(f"{cause} {advice}", code="owned_by_resource")
