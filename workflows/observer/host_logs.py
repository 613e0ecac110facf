"""Reads the hosts' logs that are due, with a thread for each Ironic and one for each site's BMCs."""

import logging

from django.db import InterfaceError, OperationalError

from inventory.base.errors import Conflict, IronyardError
from inventory.machine.log_entries import Entry
from inventory.models import Host, HostLog, LogSource
from inventory.policy.host_logs import reading_refusal
from inventory.policy.restore_pause import is_paused
from inventory.services.hosts import logs
from inventory.services.hosts.bmc_credentials import password_in_doubt
from inventory.services.hosts.host_records import all_hosts
from inventory.services.operations.finish import INTERNAL_ERROR, describe_bug
from workflows.bmc.errors import BmcError
from workflows.bmc.event_log import read_event_log
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import IronicError
from workflows.ironic.node_history import read_node_history
from workflows.runtime.job_loop import JobLoop
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

_THREAD_FOR_EACH = {LogSource.IRONIC: "host__ironic", LogSource.BMC: "host__site"}


def read_log(log: HostLog, timings: Timings) -> None:
    """Read a claimed log once, and store the outcome. A failure is not retried."""
    if not (host := all_hosts().filter(pk=log.host_id).first()):
        return
    entries, error = None, None
    try:
        if not log.automatic or logs.may_read_unasked(host, log):
            entries = _entries(host, log, timings)
    except IronyardError as refused:
        error = refused
    except BmcError as failure:
        error = IronyardError(str(failure), code=failure.code)
    except IronicError as failure:
        error = IronyardError(str(failure), code="ironic_unavailable")
    except (OperationalError, InterfaceError):
        raise
    except Exception as bug:
        logger.exception("The %s could not be read", log)
        error = IronyardError(describe_bug(bug), code=INTERNAL_ERROR)
    logs.record_reading(host, log, entries, error)


def _entries(host: Host, log: HostLog, timings: Timings) -> list[Entry]:
    if refused := reading_refusal(host, log):
        raise refused
    if log.source == LogSource.BMC:
        if password_in_doubt(host) or is_paused():
            raise Conflict("Its password is being changed, or a restore is not accepted yet. Ask again after that.")
        return read_event_log(host, logs.KEPT_ENTRIES, timings.bmc_timeout)
    assert host.ironic and host.node_uuid
    if host.ironic.status == "down":
        raise Conflict(f"{host.ironic} is down. Ask again when it answers.", code="ironic_unavailable")
    return read_node_history(IronicClient(host.ironic), host.node_uuid)


class LogReader(JobLoop[tuple[str, int | None]]):
    def __init__(self, timings: Timings) -> None:
        super().__init__("logs", "Reading the hosts' logs", timings.log_tick)
        self._timings = timings

    def tick(self) -> None:
        due = logs.due_logs(self._timings.log_after_failure).order_by()
        for source, ironic, site in due.values_list("source", *_THREAD_FOR_EACH.values()).distinct():
            if (key := (source, ironic if source == LogSource.IRONIC else site)) not in self.running:
                self.start_job(key, self._work_off, *key)

    def _work_off(self, source: LogSource, owner: int | None) -> None:
        ours = {"source": source, _THREAD_FOR_EACH[source]: owner}
        while not self.stopping.is_set():
            if not (log := logs.claim_first(logs.due_logs(self._timings.log_after_failure).filter(**ours))):
                return
            read_log(log, self._timings)
