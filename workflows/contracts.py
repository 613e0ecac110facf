"""These types pass through Temporal. They hold ids, names and the lines that operators see, and never a secret.

Histories of released versions must still replay, so a new field needs a default.
"""

from dataclasses import dataclass, field

# Only the plans of earlier releases name this activity.
RUN_STEPS = "run_steps"
BEGIN_ROLLBACK = "begin_wind_down"
END_OPERATION = "end_operation"
SCHEDULED_DRILL = "scheduled_drill"
REQUEST_DRILL = "request_drill"
# This signal has a waiting workflow read its operation's row again. It confirms nothing.
OPERATION_CHANGED = "operation_changed"

# A rollout's workflow, its activities and the dispatcher's signal to it.
ROLLOUT = "rollout"
BEGIN_WAVE = "begin_wave"
RUN_WAVE = "run_wave"
CHECK_GATE = "check_gate"
SOAK_WAVE = "soak_wave"
FINISH_WAVE = "finish_wave"
END_ROLLOUT = "end_rollout"
RECORD_REQUEST = "record_rollout_request"
ROLLOUT_CHANGED = "rollout_changed"


@dataclass(frozen=True)
class StepCall:
    """A workflow runs one activity for each of these."""

    name: str
    title: str
    deadline_seconds: float
    # The steps that the activity runs in order. Empty means the one step that has the activity's name.
    holds: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Tally:
    """This counts the hosts of one batch by how they ended."""

    batch: str
    hosts: int
    succeeded: int
    failed: int
    cancelled: int


@dataclass(frozen=True)
class Outcome:
    """This says how an operation ends. `detail` is the error's text, or the note of one that succeeded."""

    state: str
    code: str
    detail: str
    batches: list[Tally] = field(default_factory=list)


@dataclass(frozen=True)
class StepResult:
    step: str
    detail: str


@dataclass(frozen=True)
class Suspension:
    """The workflow has to wait for a person, or for a slot once a person has confirmed."""

    reason: str
    timeout_seconds: float


@dataclass(frozen=True)
class ActivityResult:
    # The steps that are done.
    steps: list[StepResult] = field(default_factory=list)
    # If this is set, a step is left, and the workflow runs the activity again after the wait.
    waiting: Suspension | None = None
    # This is set once the operation has ended.
    outcome: Outcome | None = None


@dataclass(frozen=True)
class Plan:
    operation_id: str
    steps: list[StepCall]
    # Set when the operation's own workflow was ended from outside, and this one only rolls it back.
    ending: Outcome | None = None


@dataclass(frozen=True)
class RolloutPosition:
    """This is the input of each run of a rollout's workflow. It names no host, so its size never grows."""

    rollout_id: str
    # The workflow continues as new once its history has this many events.
    most_events: int
    wave: int = 0
    title: str = ""
    # The activities that are left of this wave. With none, the next wave begins.
    stages: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NextWave:
    # It is 0 if the rollout is to end.
    number: int = 0
    title: str = ""
    soaks: bool = False


@dataclass(frozen=True)
class StageResult:
    detail: str = ""
    # If this is set, the workflow waits this long or for a signal, and then runs the activity again.
    wait_seconds: float | None = None
    # The wave is left as it is, because the rollout is ending or failed hosts are to be retried.
    leaves_wave: bool = False
    # This is set once the rollout has ended.
    outcome: Outcome | None = None
