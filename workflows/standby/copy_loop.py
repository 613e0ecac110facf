"""Builds and drops the copies of each warm standby, on a thread for each standby and one copy at a time."""

import logging
import threading
import time

from inventory.base.connections import release_connection
from inventory.base.encryption import redact
from inventory.base.errors import IronyardError, OperationOver
from inventory.base.locks import Lock
from inventory.models import Ironic
from inventory.policy.restore_pause import is_paused, uncompared_ironics
from inventory.policy.routing import unavailable
from inventory.services.failover import copy_upkeep
from workflows.ironic.errors import IronicError, Unavailable
from workflows.runtime.job_loop import JobLoop
from workflows.runtime.sharding import WorkerShard
from workflows.runtime.timings import Timings
from workflows.standby.building import CopyBuilder

logger = logging.getLogger(__name__)

COPIES_PER_ROUND = 50
# A worker builds for this many standbys at the full rate. More of them share that.
STANDBYS_AT_FULL_RATE = 2
# While hosts are moved between other Ironics, the worker's time is theirs first.
SLOWDOWN_IN_EVACUATIONS = 10


class CopyLoop(JobLoop[int]):
    def __init__(self, timings: Timings) -> None:
        super().__init__("warm-copies", "Keeping warm copies", timings.warm_copy_tick)
        self._timings = timings
        self._shard = WorkerShard(Lock.WARM_COPIES)
        self._next_round: dict[int, float] = {}
        self._next_build: dict[int, float] = {}
        self._next_slot, self._slots_lock = 0.0, threading.Lock()

    def stop(self, timeout: float) -> None:
        super().stop(timeout)
        self._shard.close()

    def tick(self) -> None:
        standbys = copy_upkeep.standbys_to_keep()
        if not standbys and not self.running:
            # An installation with no warm standby needs no connection for the locks.
            self._shard.close()
            return
        for standby in self._shard.claim(standbys, set(self.running)) & standbys - self.running.keys():
            if time.monotonic() >= self._next_round.get(standby, 0):
                self._next_round[standby] = time.monotonic() + self._timings.warm_copy_round
                self.start_job(standby, self._round, standby)

    def _round(self, standby_id: int) -> None:
        standby = Ironic.objects.filter(pk=standby_id).first()
        if standby is None or _must_wait(standby):
            return
        copy_upkeep.drop_unwanted(standby)
        if unavailable(standby):
            return
        has_more = copy_upkeep.drop_outdated(standby, COPIES_PER_ROUND) > 0
        due = copy_upkeep.hosts_due(standby, COPIES_PER_ROUND)
        try:
            for host_id in due:
                self._wait_for_slot(standby_id)
                if self.stopping.is_set() or _must_wait(standby):
                    return
                if build := copy_upkeep.begin_build(standby, host_id):
                    build_copy(build, self._timings)
        except Unavailable:
            return
        if has_more or due:
            self._next_round[standby_id] = 0

    def _wait_for_slot(self, standby_id: int) -> None:
        """Keep to the standby's rate and the worker's. A standby that hangs takes no slots, so it slows no other."""
        interval = self._timings.warm_copy_interval
        if copy_upkeep.running_evacuations().exists():
            interval *= SLOWDOWN_IN_EVACUATIONS
        release_connection()
        self.stopping.wait(self._next_build.get(standby_id, 0) - time.monotonic())
        with self._slots_lock:
            slot = max(time.monotonic(), self._next_slot)
            self._next_slot, self._next_build[standby_id] = slot + interval / STANDBYS_AT_FULL_RATE, slot + interval
        self.stopping.wait(slot - time.monotonic())


def _must_wait(standby: Ironic) -> bool:
    return is_paused() or standby.pk in uncompared_ironics() or copy_upkeep.must_give_way(standby)


def build_copy(build: copy_upkeep.Build, timings: Timings) -> None:
    """Build the copy and record the outcome. `Unavailable` is raised too, since the next copy would fare no better."""
    try:
        copy_upkeep.record_built(build.copy, CopyBuilder(build, timings).build())
    except OperationOver:
        return
    except (IronicError, IronyardError) as error:
        problem = redact(str(error), ())
        logger.info("%s has no copy on %s. %s", build.host, build.copy.ironic, problem)
        copy_upkeep.record_failure(build.copy, problem)
        if isinstance(error, Unavailable):
            raise
    except Exception:
        logger.exception("The copy of %s could not be built", build.host)
        copy_upkeep.record_failure(build.copy, "Ironyard broke while it built the copy. See the worker's log.")
