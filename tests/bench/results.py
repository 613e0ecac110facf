"""What a measurement found, and whether that meets its target."""

import math
import traceback
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Result:
    """`ours` against `baseline`, in one unit. Its target is a ratio: `at_most` of the baseline, or so much `faster`."""

    work: str
    ours: float
    baseline: float
    unit: str
    at_most: float | None = None
    faster: float | None = None
    # Whatever else must hold, such as "no BMC write", and whether it did.
    conditions: dict[str, bool] = field(default_factory=dict)
    remark: str = ""

    @property
    def ratio(self):
        return self.baseline / self.ours if self.faster else self.ours / self.baseline

    @property
    def target(self):
        if not (self.faster or self.at_most):
            return "none"
        return f"≥ {self.faster:g}x faster" if self.faster else f"≤ {self.at_most:g}x"

    @property
    def misses(self):
        in_reach = self.ratio >= self.faster if self.faster else self.ratio <= (self.at_most or math.inf)
        return ([] if in_reach else [self.target]) + [name for name, held in self.conditions.items() if not held]


@dataclass(frozen=True)
class Crash:
    """A part that ended before it had given all its results."""

    part: str
    error: str


def surviving(part, results):
    """Yields a part's results, and then a `Crash` in place of its exception."""
    try:
        yield from results
    except Exception:
        yield Crash(part, traceback.format_exc())


def percentile(samples, per_cent):
    """By nearest rank."""
    return sorted(samples)[math.ceil(len(samples) * per_cent / 100) - 1]
