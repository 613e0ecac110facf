"""Takes requests to read a host's node history and its BMC's event log, and stores what a worker has read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from inventory.base.encryption import MASK, is_secret_key, redact
from inventory.base.errors import Conflict, IronyardError, shortened
from inventory.machine.hardware import storable
from inventory.machine.log_entries import Entry
from inventory.models import Host, HostLog, LogSource, Operation, Role
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.actions import ACTIONS
from inventory.policy.host_logs import LOGIN_REFUSED, lacks_log, login_digest, login_is_trusted, reading_refusal
from inventory.services.hosts.bmc_credentials import changes_of_bmc
from inventory.services.hosts.host_records import get_host, lock_host, require_for_host, save_host

KEPT_ENTRIES = 100
# It exceeds the longest reading.
CLAIM = timedelta(minutes=3)
_OPERATIONS_WITH_SECRETS = 20
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/\s@]{1,500}(?=@)")
_URL_QUERY = re.compile(r"""(\S\?)[\w.%-]{1,100}=[^\s"']*""")


@dataclass(frozen=True)
class HostLogs:
    console_url: str | None
    node_history: HostLog
    event_log: HostLog


def _log_of(host: Host, source: str) -> HostLog:
    return HostLog.objects.filter(host=host, source=source).first() or HostLog(host=host, source=source)


def logs_of(host: Host) -> HostLogs:
    """Return the host's logs. One that cannot be read at all has that as its error."""
    stored = {log.source: log for log in host.logs.all()}
    logs = [stored.get(source) or HostLog(host=host, source=source) for source in (LogSource.IRONIC, LogSource.BMC)]
    for log in logs:
        if lack := lacks_log(host, log.source):
            log.error_code, log.error_detail, log.failed_at = lack.code, lack.detail, None
    return HostLogs(host.bmc.console_url if host.bmc else None, *logs)


@transaction.atomic
def request_logs(actor: Actor, host_id: UUID | str) -> Host:
    """Ask a worker to read whichever of the host's logs may be read. The request is refused if neither may."""
    require_for_host(actor, Role.OPERATOR, host_id)
    host = get_host(actor, host_id, lock=True)
    actor.require(Role.OPERATOR, host.site)
    verdicts = [(log := _log_of(host, source), reading_refusal(host, log)) for source in LogSource]
    if all(refused for _, refused in verdicts):
        causes = " ".join(refused.detail for _, refused in verdicts if refused)
        raise Conflict(f"No log of {host} can be read. {causes}", code="no_logs")
    for log, refused in verdicts:
        if not refused:
            _ask(log, automatic=False)
        elif not lacks_log(host, log.source):
            log.error_code, log.error_detail = refused.code, refused.detail
            log.save(update_fields=["error_code", "error_detail"] if log.pk else None)
    save_host(actor, host, "logs_requested")
    return host


def request_after_failure(host: Host, operation: Operation) -> None:
    """Ask for the logs that may explain why the operation failed. The caller holds the host's lock."""
    action = ACTIONS[operation.kind]
    # A failover's moves fail by the thousand, and a change of password must be the only one to try logins.
    if action.moves or action.sets_bmc_password or not any(step.started_at for step in operation.timeline):
        return
    for log in (_log_of(host, source) for source in LogSource):
        if not log.requested_at and not lacks_log(host, log.source) and may_read_unasked(host, log):
            _ask(log, automatic=True)


def may_read_unasked(host: Host, log: HostLog) -> bool:
    return log.source == LogSource.IRONIC or login_is_trusted(host, log)


def _ask(log: HostLog, *, automatic: bool) -> None:
    log.requested_at, log.automatic = timezone.now(), automatic
    log.save(update_fields=["requested_at", "automatic"] if log.pk else None)


def due_logs(delay: float) -> QuerySet[HostLog]:
    """Return the logs to read, those that a person asked for first. The others wait for `delay` seconds."""
    now = timezone.now()
    asked = HostLog.objects.filter(requested_at__isnull=False).exclude(claimed_until__gt=now)
    ripe = Q(automatic=False) | Q(requested_at__lte=now - timedelta(seconds=delay))
    return asked.filter(ripe).order_by("automatic", "requested_at")


@transaction.atomic
def claim_first(due: QuerySet[HostLog]) -> HostLog | None:
    if log := due.select_for_update(skip_locked=True, of=["self"]).first():
        log.claimed_until = timezone.now() + CLAIM
        log.save(update_fields=["claimed_until"])
    return log


@transaction.atomic
def record_reading(seen: Host, claimed: HostLog, entries: Sequence[Entry] | None, error: IronyardError | None) -> None:
    """End the claim with the entries, newest first, and with any error. Without entries, the earlier ones stay."""
    host = lock_host(seen.pk)
    if not host or not (log := HostLog.objects.filter(pk=claimed.pk, claimed_until=claimed.claimed_until).first()):
        return
    secrets = [seen.bmc_password, *_secrets_of(host)]
    if entries is not None:
        fresh = [_stored(entry, secrets) for entry in entries[:KEPT_ENTRIES]]
        # A move does not carry the history of the node that it leaves behind.
        earlier = [
            each for each in log.entries if log.source == LogSource.IRONIC and each["origin"] != str(seen.ironic)
        ]
        log.entries, log.read_at = (fresh + earlier)[:KEPT_ENTRIES], timezone.now()
        log.failed_at, log.error_code, log.error_detail, log.refused_login = None, "", "", ""
    if error:
        log.error_code, log.error_detail = error.code, _safe(error.detail, secrets)
        # The pause after a refused login runs from that login, and not from a later refusal to try it.
        if not (error.code == LOGIN_REFUSED and reading_refusal(seen, claimed)):
            log.failed_at = timezone.now()
        log.refused_login = login_digest(seen) if error.code == LOGIN_REFUSED else log.refused_login
    # A request that came during the reading may be about something newer.
    if log.requested_at == claimed.requested_at:
        log.requested_at = None
    log.claimed_until = None
    log.save()
    save_host(SYSTEM, host)


def _secrets_of(host: Host) -> list[str]:
    """Return the secrets that the host's Ironic or BMC has been given, and may quote."""
    values: list[Any] = [host.bmc_password]
    values += [each for change in changes_of_bmc(host) for each in (change.password, change.old_password)]
    values += [value for key, value in (host.ironic.driver_info if host.ironic else {}).items() if is_secret_key(key)]
    operations = Operation.objects.filter(host=host).exclude(secret_params_sealed="").order_by("-created_at")
    for each in operations[:_OPERATIONS_WITH_SECRETS]:
        values += [*each.secret_params.values(), *each.secret_params.get("params", {}).values(), each.user_data]
    return [value for value in values if isinstance(value, str)]


def _safe(text: str, secrets: list[str]) -> str:
    """Return another system's words without secrets, and bounded. A URL's query may be a signature."""
    text = _URL_CREDENTIALS.sub(MASK, redact(storable(text), secrets))
    return shortened(_URL_QUERY.sub(rf"\1{MASK}", text))


def _stored(entry: Entry, secrets: list[str]) -> dict[str, Any]:
    return {
        "time": entry.time and entry.time.isoformat(),
        "severity": entry.severity,
        "message": _safe(entry.message, secrets),
        "origin": storable(entry.origin)[:63],
    }
