"""Says when a host's logs may be read. Each refused login counts towards locking the BMC's account."""

import hashlib
import json
from datetime import timedelta

from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import Host, HostLog, HostState, LogSource
from inventory.policy.address_spaces import bmc_call_refusal
from inventory.policy.health import POWER_FAILURE

# Even a person must wait this long to try refused credentials again.
LOGIN_PAUSE = timedelta(minutes=15)
LOGIN_REFUSED = "bmc_login_refused"


def login_digest(host: Host) -> str:
    """Return a value that changes with the host's BMC credentials. Only the password's ciphertext goes into it."""
    login = [host.bmc_address, host.bmc_username, host.bmc_password_sealed]
    return hashlib.sha256(json.dumps(login).encode()).hexdigest()


def lacks_log(host: Host, source: str) -> Conflict | None:
    """Return why the host has no such log that Ironyard could read, or None."""
    if source == LogSource.IRONIC:
        return None if host.ironic_id and host.node_uuid else Conflict("It has no node in an Ironic.", code="no_node")
    if not host.bmc or not host.has_bmc_credentials:
        return Conflict("Ironyard has no address and credentials for its BMC. Set them.", code="no_credentials")
    if host.bmc.is_ipmi:
        return Conflict("Its BMC is reached by IPMI, and Ironyard reads logs only by Redfish.", code="bmc_unsupported")
    return None


def reading_refusal(host: Host, log: HostLog) -> Conflict | None:
    """Return why the log must not be read now, or None."""
    if (lack := lacks_log(host, log.source)) or log.source == LogSource.IRONIC:
        return lack
    if log.refused_login == login_digest(host) and log.failed_at and timezone.now() < log.failed_at + LOGIN_PAUSE:
        return Conflict(
            f"The BMC refused these credentials, and more attempts could lock {host.bmc_username}. Correct them, or "
            f"ask again after {log.failed_at + LOGIN_PAUSE:%H:%M} UTC.",
            code=LOGIN_REFUSED,
        )
    return bmc_call_refusal(host)


def login_is_trusted(host: Host, log: HostLog) -> bool:
    """Return whether the BMC's credentials are known to work, so that Ironyard may sign in unasked."""
    enrolled = host.managed and host.state not in (HostState.NEW, HostState.DISCOVERED)
    untried = host.bmc_edited or host.bmc_restored
    failing = host.fault == POWER_FAILURE or host.error_code.startswith("bmc_")
    return enrolled and not (untried or failing or log.refused_login == login_digest(host))
