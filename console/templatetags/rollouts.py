"""These filters put a rollout's state into words."""

from django import template

from console.queries.wave_drawing import host_word
from inventory.models import OperationState, Rollout, RolloutHost, WaitsFor, Wave, WaveStage

register = template.Library()

_WAITS: dict[str, str] = {
    WaitsFor.PAUSED: "Paused",
    WaitsFor.GATE_FAILED: "Paused, because a gate failed",
    WaitsFor.TOO_MANY_FAILURES: "Paused, because too many hosts failed",
    WaitsFor.FORBIDDEN: "Paused, because a role is missing",
    WaitsFor.APPROVAL: "Waiting for approval",
    WaitsFor.WINDOW: "Waiting for its change window",
    WaitsFor.AVAILABILITY: "Waiting for hosts to come back",
    WaitsFor.QUORUM: "Waiting, to keep a quorum",
    WaitsFor.DRAIN: "Waiting for a Node to drain",
    WaitsFor.GATE: "Waiting at the gate",
    WaitsFor.SOAK: "Soaking",
}
_FAULTS = (WaitsFor.GATE_FAILED, WaitsFor.TOO_MANY_FAILURES, WaitsFor.FORBIDDEN)
_STAGES: dict[str, str] = {
    WaveStage.GATE: "at the gate",
    WaveStage.SOAK: "soaking",
    WaveStage.APPROVAL: "awaits approval",
}
_CHECKS = {"http": "HTTP check", "nodes": "Nodes"}


@register.filter
def rollout_state(rollout: Rollout) -> str:
    if rollout.is_open and rollout.ending:
        return "stopping"
    if rollout.state == OperationState.WAITING:
        return "awaits approval" if rollout.waits_for == WaitsFor.APPROVAL else "paused"
    return rollout.state


@register.filter
def wait_title(rollout: Rollout) -> str:
    """Return what an open rollout waits for, or nothing."""
    return _WAITS.get(rollout.waits_for, "") if rollout.is_open and not rollout.ending else ""


@register.filter
def wait_tone(rollout: Rollout) -> str:
    if rollout.waits_for in _FAULTS or rollout.state == OperationState.FAILED:
        return "bad"
    return "warning" if rollout.state == OperationState.WAITING else "info" if rollout.is_open else "neutral"


@register.filter
def wave_state(wave: Wave, rollout: Rollout) -> str:
    if wave.stage == WaveStage.DONE or not rollout.is_open:
        return wave.state
    if wave.stage == WaveStage.PENDING:
        return "queued"
    if rollout.state == OperationState.WAITING and wave.stage != WaveStage.APPROVAL:
        return "gate failed" if rollout.waits_for == WaitsFor.GATE_FAILED else "paused"
    return _STAGES.get(wave.stage, "running")


@register.filter
def host_state(row: RolloutHost) -> str:
    return host_word(row.state, row.stage)


@register.filter
def check_title(check: dict[str, str]) -> str:
    name = check["name"]
    return _CHECKS.get(name, name.replace("_", " ").capitalize())
