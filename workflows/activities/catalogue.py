"""The function behind each step of the action table."""

from collections.abc import Callable

from workflows.activities import disks, enrollment, inspection, readiness, upkeep
from workflows.activities.step_run import StepRun

STEP_FUNCTIONS: dict[str, Callable[[StepRun], str]] = {
    "register": enrollment.register,
    "verify": enrollment.verify,
    "remove_node": enrollment.remove_node,
    "prepare": readiness.prepare,
    "abort": readiness.abort,
    "inspect": inspection.inspect,
    "store_hardware": inspection.store_hardware,
    "restore_state": inspection.restore_state,
    "undo_inspect": inspection.restore_state,
    "erase": disks.erase,
    "set_image": disks.set_image,
    "deploy": disks.deploy,
    "power": upkeep.power,
    "set_maintenance": upkeep.set_maintenance,
}
