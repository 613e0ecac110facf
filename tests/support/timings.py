"""Shorter intervals for a worker that runs inside a test. The end-to-end tests run with the product's own."""

import time
from dataclasses import replace

import pytest

from tests.support import waiting
from workflows.runtime.timings import Clock, Timings

SHORT = Timings(
    temporal_reconnect=0.1,
    activity_heartbeat=0.5,
    heartbeat_throttle=0.5,
    dispatcher_sweep=0.5,
    urgent_request=0.1,
    retry_pauses=(0.1,),
    database_retry=0.2,
    busy_retry=0.1,
    unavailable_retry=0.2,
    step_poll=0.08,
    batch_poll=0.25,
    rollout_poll=0.25,
    drain_poll=0.25,
    rollout_workflow_check=0.5,
    http_check_patience=0.5,
    node_poll=0.08,
    longest_node_poll=0.3,
    node_progress=0.3,
    observer_tick=0.3,
    repair=0.6,
    # Tests count the calls for a node, so the observer reads none unless a test asks.
    readings_per_round=0,
    drill_retry=0.1,
    warm_copy_tick=0.3,
    warm_copy_round=0.5,
    warm_copy_interval=0,
    bmc_retry=0.2,
    netbox_tick=0.5,
    log_tick=0.5,
    # These reads would come at any moment of a test that counts calls.
    log_after_failure=3600,
)


class HurriedClock(Clock):
    """This clock runs faster while the test is in `wait_for`. At other times, frequent polls would only cost CPU."""

    SPEED_UP = 4

    def __init__(self):
        self._now = self._last_read = time.monotonic()

    def now(self):
        real = time.monotonic()
        self._now += (real - self._last_read) * (self.SPEED_UP if waiting.awaited else 1)
        self._last_read = real
        return self._now

    def sleep(self, seconds, unless):
        until = self.now() + seconds
        while self.now() < until and not unless.wait(0.04):
            pass


@pytest.fixture
def timings(request):
    """Give the short intervals, with the fields of each `timings` marker. A test's marker wins over its module's."""
    fields = {"observer_clock": HurriedClock()}
    for marker in reversed(list(request.node.iter_markers("timings"))):
        fields |= marker.kwargs
    return replace(SHORT, **fields)
