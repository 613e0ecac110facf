"""This module chooses what a rollout's page draws of its waves, which is bounded however large the rollout is."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count

from inventory.models import Approval, HostStage, Rollout, RolloutHostState, Wave, WaveStage

MOST_WAVES = 24
# The current wave has a row of finished ones before it.
WAVES_BEFORE = 3
MOST_CELLS = 480
MOST_CELLS_A_WAVE = 96


class Cell(NamedTuple):
    id: int
    name: str
    word: str
    host_id: UUID | None
    operation_id: UUID | None


@dataclass
class DrawnWave:
    wave: Wave
    counts: dict[str, int] = field(default_factory=dict)
    # Empty if it is drawn as a bar.
    cells: list[Cell] = field(default_factory=list)

    @property
    def total(self) -> int:
        return sum(self.counts.values())


class Drawing(NamedTuple):
    waves: list[DrawnWave]
    total: int
    # How many waves are left out on each side.
    earlier: int
    later: int

    @property
    def earlier_from(self) -> int:
        return max(self.earlier + 1 - MOST_WAVES, 1)

    @property
    def later_from(self) -> int:
        return self.total - self.later + 1

    @property
    def words(self) -> list[str]:
        return sorted({cell.word for each in self.waves for cell in each.cells})


def host_word(state: str, stage: str) -> str:
    """Return a host's state, or its stage where that says more."""
    under_way = state in (RolloutHostState.RUNNING, RolloutHostState.WAITING)
    return stage if under_way and stage in (HostStage.DRAINING, HostStage.RETURNING) else state


def drawing_of(rollout: Rollout, focus: int, first: int | None = None) -> Drawing:
    """Draw the waves around the one numbered `focus`, or those from `first` on."""
    total = rollout.waves.count()
    first = max(min(first, total) if first else min(focus - WAVES_BEFORE, total - MOST_WAVES + 1), 1)
    drawn = {wave.pk: DrawnWave(wave) for wave in rollout.waves.filter(number__gte=first)[:MOST_WAVES]}
    counted = rollout.hosts.filter(wave__in=drawn).values_list("wave", "state").annotate(Count("pk"))
    for wave_id, state, count in counted:
        drawn[wave_id].counts[state] = count

    room, with_cells = MOST_CELLS, []
    for each in sorted(drawn.values(), key=lambda each: abs(each.wave.number - focus)):
        if each.total <= min(room, MOST_CELLS_A_WAVE):
            room -= each.total
            with_cells.append(each.wave.pk)
    hosts = rollout.hosts.filter(wave__in=with_cells).order_by("id")
    cells = defaultdict(list)
    for row in hosts.values("id", "wave", "subject_name", "state", "stage", "host", "operation"):
        word = host_word(row["state"], row["stage"])
        cells[row["wave"]].append(Cell(row["id"], row["subject_name"], word, row["host"], row["operation"]))
    for wave_id, each in drawn.items():
        each.cells = cells[wave_id]
    return Drawing(list(drawn.values()), total, first - 1, total - first + 1 - len(drawn))


def stages_of(rollout: Rollout, wave: Wave) -> list[tuple[str, str]]:
    """Return the stages that the wave goes through, each with the state of a step."""
    approves = rollout.approve == Approval.EACH_WAVE or (rollout.approve == Approval.CANARY and wave.canary)
    is_last = not rollout.waves.filter(number__gt=wave.number).exists()
    applies = {
        WaveStage.RUNNING: True,
        WaveStage.GATE: True,
        WaveStage.SOAK: bool(rollout.soak_seconds),
        WaveStage.APPROVAL: bool(wave.approved_by) or (approves and not is_last and wave.stage != WaveStage.DONE),
    }
    order = list(WaveStage)
    now = order.index(WaveStage(wave.stage))
    if not rollout.is_open:
        at_present = "cancelled"
    elif rollout.state == "waiting":
        at_present = "waiting" if wave.stage == WaveStage.APPROVAL else "paused"
    else:
        at_present = "running"
    # A wave that was cut short is at its last stage too, and has passed nothing.
    passed = "cancelled" if wave.state == "cancelled" else "succeeded"
    stages = []
    for stage in (stage for stage in applies if applies[stage] or stage == wave.stage):
        place = order.index(stage)
        state = passed if place < now else at_present if place == now else "pending"
        if stage == WaveStage.GATE and place <= now and any(check["result"] == "failed" for check in wave.gate):
            state = "failed" if state != "running" else state
        if stage == WaveStage.RUNNING and wave.state == "failed":
            state = "failed"
        stages.append((stage.value, state))
    return stages
