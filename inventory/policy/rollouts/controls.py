"""These checks say why a person may not ask something of a rollout now. They make no query, so pages share them.

Asking for what holds already, such as pausing a paused rollout, is not refused and changes nothing.
"""

from inventory.base.errors import Conflict
from inventory.models import HostStage, OperationState, Rollout, RolloutHost, RolloutHostState, WaitsFor, WaveStage


def awaits_approval(rollout: Rollout) -> bool:
    return rollout.state == OperationState.WAITING and rollout.waits_for == WaitsFor.APPROVAL


def ended_refusal(rollout: Rollout) -> Conflict | None:
    """Return the refusal of a pause or a cancellation."""
    if rollout.is_open:
        return None
    return Conflict(f"The rollout has ended ({rollout.state}). Ask for a new one.", code="rollout_ended")


def ending_refusal(rollout: Rollout) -> Conflict | None:
    if rollout.is_open and rollout.ending:
        return Conflict("The rollout is ending. Wait for that, and then ask for a new one.", code="rollout_ended")
    return ended_refusal(rollout)


def resume_refusal(rollout: Rollout) -> Conflict | None:
    if awaits_approval(rollout):
        return Conflict("The rollout waits for approval, and is not paused. Confirm it.", code="wrong_state")
    return ending_refusal(rollout)


def confirm_refusal(rollout: Rollout) -> Conflict | None:
    if (refused := ending_refusal(rollout)) or awaits_approval(rollout):
        return refused
    instead = f" {rollout.note} Resume it to go on." if rollout.state == OperationState.WAITING else ""
    return Conflict(f"The rollout does not wait for approval.{instead}", code="wrong_state")


def retry_refusal(rollout: Rollout) -> Conflict | None:
    """Refuse to retry a rollout that a person or a restore has stopped. One that ended as `failed` may open again."""
    if rollout.cancelled_by:
        return Conflict(f"The rollout was stopped. {rollout.note} Ask for a new one.", code="rollout_ended")
    return None if rollout.state == OperationState.FAILED else ending_refusal(rollout)


def skip_refusal(rollout: Rollout, row: RolloutHost) -> Conflict | None:
    """Say why the host cannot be skipped. One that has succeeded can be, while it may hold up its wave's gate.

    Read the row with its wave and its operation.
    """
    if refused := ending_refusal(rollout):
        return refused
    if row.state == RolloutHostState.SUCCEEDED and row.wave and row.wave.stage == WaveStage.DONE:
        return Conflict(f"{row} has succeeded, and its wave is done. There is nothing to skip.", code="wrong_state")
    if row.stage == HostStage.OPERATING and (operation := row.operation) and operation.is_open:
        return Conflict(
            f"{row} is busy with {operation.kind} operation {operation.pk}. Wait for it, or cancel it.",
            code="operation_open",
        )
    return None
