"""What passes through Temporal: ids, names and error texts, and never a secret.

Histories of released versions must still replay, so a new field needs a default.
"""

from dataclasses import dataclass, field

RUN_STEPS = "run_steps"
BEGIN_WIND_DOWN = "begin_wind_down"
END_OPERATION = "end_operation"


@dataclass(frozen=True)
class StepCall:
    name: str
    title: str
    deadline_seconds: float
    # For RUN_STEPS: the steps that this one activity runs in turn.
    holds: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Ending:
    state: str
    code: str
    detail: str


@dataclass(frozen=True)
class Plan:
    operation_id: str
    steps: list[StepCall]
    # Set when the operation's own workflow was ended from outside, and this one only winds it down.
    ending: Ending | None = None
