"""The worker's intervals and retry limits. The worker hands them to each of its parts, and tests pass shorter ones."""

import threading
import time
from dataclasses import dataclass, field


class Clock:
    """A monotonic clock, in seconds."""

    def now(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float, unless: threading.Event) -> None:
        unless.wait(seconds)


@dataclass(frozen=True, kw_only=True)
class Timings:
    """Every interval is in seconds."""

    # Temporal
    # The pause before connecting again to a Temporal that refused the worker.
    temporal_reconnect: float = 3
    activity_heartbeat: float = 2.5
    # Each heartbeat that is sent is a write in Temporal, and its answer brings any cancellation to the activity.
    heartbeat_throttle: float = 5
    dispatcher_sweep: float = 2
    # A single quick request is urgent for this long. Routine batches wait at most as long for it to end.
    urgent_request: float = 1
    # A signal is sent again after this long if the workflow has not resumed.
    signal_resend: float = 30

    # Steps
    max_attempts: int = 5
    # The pause after each failed attempt. The last repeats.
    retry_pauses: tuple[float, ...] = (2, 4, 8, 15)
    database_retry: float = 3
    busy_retry: float = 1
    unavailable_retry: float = 3
    # The pause of a step that names neither a node to watch nor a pause of its own.
    step_poll: float = 0.2
    # A step polls this often even a node that does not change, for its deadline and for a cancellation.
    quiet_node_poll: float = 10
    # A step starts from what the step before it has just read, unless it has had to wait this long for a thread.
    just_read: float = 0.5
    batch_poll: float = 0.5
    # For at most this long after a request for a host that a failover has yet to move, the other moves yield to it.
    requested_move_priority: float = 15
    # How long a call whose answer was lost may take to show on the node, once Ironic answers again.
    unanswered_call: float = 10
    # How long after it was sent such a call may still reach a conductor. It exceeds the client's timeout for the call.
    call_in_flight: float = 80

    # Rollouts
    # The end of one of its operations wakes a wave. It also polls this often, for whatever else it waits for.
    rollout_poll: float = 2
    drain_poll: float = 3
    # How long a gate repeats an HTTP check that fails.
    http_check_patience: float = 30
    # Temporal is asked this often whether each open rollout still has a running workflow.
    rollout_workflow_check: float = 10
    rollout_history_events: int = 500

    # The nodes that steps wait for. Between these two, the pause grows with the time that Ironic takes to answer.
    node_poll: float = 0.2
    longest_node_poll: float = 1
    # A node at work changes state with each call of its agent. A step that waits for its end is woken only this often.
    node_progress: float = 3

    # The observer, whose intervals pass on its own clock, as does each Ironic's `poll_seconds`
    observer_clock: Clock = field(default_factory=Clock)
    observer_tick: float = 0.25
    repair: float = 1.5
    # Each Ironic is asked this often for the firmware, BIOS settings and RAID of so many hosts that are due.
    reading_round: float = 20
    readings_per_round: int = 20

    # Changed hosts are counted this often. Pages are exact however far the counts are behind, and only take longer.
    host_count: float = 5

    # Drills
    drill_retry: float = 3
    drill_cleanup_timeout: float = 10
    drill_schedule_poll: float = 3

    # Warm standbys
    warm_copy_tick: float = 2
    # Each standby's copies are compared with the records this often, and sooner while there is more to build.
    warm_copy_round: float = 15
    # At least this long passes between the starts of two builds on one standby.
    warm_copy_interval: float = 0.25
    warm_copy_deadline: float = 60

    # BMCs
    bmc_timeout: float = 30
    bmc_retry: float = 3
    # How long after it was sent a BMC may still apply a change. It exceeds the timeout for the call.
    bmc_call_in_flight: float = 60
    # How long a lockout is taken to last on a BMC that does not say.
    bmc_lockout: float = 900
    abandoned_change_poll: float = 10

    # The hosts' logs
    log_tick: float = 1
    # Ironic and the BMC may still be writing about a failure.
    log_after_failure: float = 10

    # Kubernetes
    loop_manager_tick: float = 1
    controller_tick: float = 0.25
    controller_poll: float = 5
    controller_resync: float = 600

    # Other servers
    webhook_tick: float = 1
    webhook_timeout: float = 10
    netbox_tick: float = 1
    netbox_timeout: float = 60
    image_timeout: float = 10
