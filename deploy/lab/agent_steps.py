"""This module holds what each of the simulated agent's slow steps does to the machine."""

from typing import Any

from deploy.lab import imaging, software_raid, storage
from deploy.lab.agent_replies import ROOT_UUID
from deploy.lab.machine import BURN_IN_STEPS, Machine, without_credentials

Json = dict[str, Any]

# The lab's name for each step that takes time. It simulates no other step, and refuses to run one.
SLOW_STEPS = {
    **dict.fromkeys(("erase_devices", "erase_devices_metadata", "erase_devices_express"), "erase"),
    **dict.fromkeys(("create_configuration", "apply_configuration", "delete_configuration"), "software_raid"),
    **{step: step for step in ("write_image", *BURN_IN_STEPS)},
}
_ERRORS = {"write_image": "ImageWriteError", "erase": "BlockDeviceEraseError", "software_raid": "SoftwareRAIDError"}


def raise_fault(machine: Machine, step: str) -> None:
    """Raise the failure that was set for this step, if there is one. Call this inside `change`."""
    if machine.take_failure(step) or (step == "software_raid" and machine.take_failure("volume")):
        kind = _ERRORS.get(step, "CommandExecutionError")
        raise imaging.StepFailed(kind, f"Input/output error during {step} (a fault set in the lab)")


def fetch_image(machine: Machine, params: Json) -> Json:
    arguments = params["step"]["args"]
    return {
        "disk": imaging.choose_root_disk(storage.disks(machine), params["node"]),
        "url": without_credentials(arguments["image_info"]["urls"][0]),
        "checksum": imaging.download_and_verify(arguments["image_info"]),
        "config_drive": imaging.read_config_drive(packed) if (packed := arguments.get("configdrive")) else None,
    }


def write_image(machine: Machine, fetched: Json) -> Json:
    """Put the image on its disk, and return the step's result. Call this inside `change`."""
    machine.state.config_drive = fetched.pop("config_drive")
    machine.state.disks[fetched["disk"]] = fetched["url"]
    machine.record("image_write", **fetched)
    return {"result": f"prepare_image: {fetched['disk']} now holds the image, with root_uuid={ROOT_UUID}"}


def run_step(machine: Machine, params: Json) -> Json | None:
    """Do a step other than `write_image`, and return its result. Call this inside `change`."""
    state, name, arguments = machine.state, params["step"]["step"], params["step"].get("args") or {}
    if SLOW_STEPS[name] == "erase":
        # The real agent erases a software array, and passes over the disks that it is made of.
        members = {disk for volume in state.volumes if volume.software for disk in volume.drives}
        erased = {disk: None for disk in state.disks if disk not in members}
        state.disks.update(erased)
        machine.record("disk_erase", disks=list(erased), method="full" if name == "erase_devices" else "metadata")
        return erased if name == "erase_devices" else None
    if name in BURN_IN_STEPS:
        overwritten = list(state.disks) if name == "burnin_disk" else []
        state.disks.update(dict.fromkeys(overwritten))
        machine.record("burn_in", test=name.removeprefix("burnin_"), disks=overwritten)
        return None
    if name == "create_configuration":
        return software_raid.create_arrays(machine, params["node"]["target_raid_config"] or {})
    if arguments.get("delete_existing", True):
        software_raid.delete_arrays(machine)
    return software_raid.create_arrays(machine, arguments["raid_config"]) if name == "apply_configuration" else None
