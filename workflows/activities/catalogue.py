"""The function behind each step of the action table."""

from collections.abc import Callable

from inventory.services.cluster_work import PHASES
from workflows.activities import (
    adoption,
    clusters,
    disks,
    enrollment,
    evacuation,
    inspection,
    moving,
    readiness,
    upkeep,
)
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
    "restart": disks.restart,
    "unset_image": disks.unset_image,
    "power": upkeep.power,
    "set_maintenance": upkeep.set_maintenance,
    "take_charge": adoption.take_charge,
    "mark_node": adoption.mark_node,
    "read_source": moving.read_source,
    "preflight": moving.preflight,
    "fence_source": moving.fence_source,
    "copy_node": moving.copy_node,
    "verify_copy": enrollment.verify,
    "adopt_copy": moving.adopt_copy,
    "switch_owner": moving.switch_owner,
    "remove_source": moving.remove_source,
    "release": moving.release,
    "drop_copy": moving.drop_copy,
    "unfence_source": moving.unfence_source,
    "check_standby": evacuation.check_standby,
    "fence": evacuation.fence,
    "interrupt": evacuation.interrupt,
    "move_hosts": evacuation.move_hosts,
    "restore_hosts": evacuation.restore_hosts,
    "stop_batch": evacuation.stop_batch,
    **dict.fromkeys(PHASES, clusters.run_phase),
    "release_machines": clusters.release_machines,
    "halt_machines": clusters.halt_machines,
}
