"""These checks say why Ironyard cannot check or change the password of a host's BMC. They read the host alone."""

from inventory.base.errors import Conflict
from inventory.models import Host


def verification_refusal(host: Host) -> Conflict | None:
    if not host.bmc:
        return Conflict(f"{host} has no BMC address. Set it first.", code="no_credentials")
    if host.bmc.is_ipmi:
        return Conflict(
            f"The BMC of {host} is reached by IPMI, and Ironyard calls BMCs only through Redfish. Give it a Redfish "
            "address, or change the password on the BMC and then on the host.",
            code="bmc_unsupported",
        )
    if host.resource and host.resource.secret_name and not host.resource.in_charge:
        return Conflict(
            f"{host.resource} is paused, detached or out of reach, so its Secret would keep the old password. "
            "Ask again when Ironyard controls it.",
            code="owned_by_resource",
        )
    return None


def rotation_refusal(host: Host) -> Conflict | None:
    if refused := verification_refusal(host):
        return refused
    if not host.has_bmc_credentials:
        return Conflict(f"Ironyard lacks the present BMC credentials of {host}. Set them.", code="no_credentials")
    return None
