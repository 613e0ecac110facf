"""The simulated agent's replies have the shapes of ironic-python-agent 13.0.0 with its default settings."""

import base64
import io
import tarfile
from typing import Any

Json = dict[str, Any]

# The agent lists steps under its hardware manager's class, and versions under that manager's name.
MANAGER_CLASS = "GenericHardwareManager"
MANAGER_NAME, MANAGER_VERSION = "generic_hardware_manager", "1.2"
ROOT_UUID = "0x1ab0d15c"
SMALLEST_ROOT_DISK = 4 * 1024**3

_PRIORITIES = {"erase_devices": 10, "erase_devices_metadata": 99}
_CLEAN_STEPS = (
    *("erase_devices", "erase_devices_metadata", "erase_devices_express", "erase_pstore", "clean_uefi_nvram"),
    *("delete_configuration", "create_configuration"),
    *(f"burnin_{part}" for part in ("cpu", "gpu", "disk", "memory", "network")),
)
_DEPLOY_STEPS = (
    *("erase_devices_metadata", "apply_configuration", "clean_uefi_nvram"),
    *("write_image", "inject_files", "execute_bootc_install"),
)
# The test of the disks is no service step, since it would overwrite a running host's data.
_ABORTABLE_SERVICE_STEPS = (
    *("delete_configuration", "create_configuration"),
    *(f"burnin_{part}" for part in ("cpu", "gpu", "memory", "network")),
)
_OTHER_SERVICE_STEPS = ("apply_configuration", "write_image", "inject_files", "execute_bootc_install")
# For each step that takes arguments, whether each is required.
_ARGUMENTS = {
    "apply_configuration": {"raid_config": True, "delete_existing": False},
    "clean_uefi_nvram": {"match_patterns": False},
    "inject_files": {"files": False, "verify_ca": False},
}


def _step(name: str) -> Json:
    interface = "raid" if name.endswith("_configuration") else "deploy"
    arguments = {
        argument: {"description": f"The {argument} of {name}.", "required": required}
        for argument, required in _ARGUMENTS.get(name, {}).items()
    }
    step = {"step": name, "priority": 0, "interface": interface, "reboot_requested": False}
    return step | ({"argsinfo": arguments} if arguments else {})


def _listing(kind: str, steps: list[Json]) -> Json:
    return {f"{kind}_steps": {MANAGER_CLASS: steps}, "hardware_manager_version": {MANAGER_NAME: MANAGER_VERSION}}


def _packed_logs() -> str:
    """Return a gzipped tar file in base64, as the agent sends its logs."""
    packed, text = io.BytesIO(), b"This agent is simulated, and keeps no journal.\n"
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        entry = tarfile.TarInfo("journal")
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return base64.b64encode(packed.getvalue()).decode()


IMMEDIATE_RESULTS: dict[str, Json | None] = {
    "clean.get_clean_steps": _listing(
        "clean", [_step(name) | {"priority": _PRIORITIES.get(name, 0), "abortable": True} for name in _CLEAN_STEPS]
    ),
    "deploy.get_deploy_steps": _listing("deploy", [_step(name) for name in _DEPLOY_STEPS]),
    "service.get_service_steps": _listing(
        "service",
        [_step(name) | {"abortable": True} for name in _ABORTABLE_SERVICE_STEPS]
        + [_step(name) for name in _OTHER_SERVICE_STEPS],
    ),
    "rescue.finalize_rescue": None,
    "standby.get_partition_uuids": {"root uuid": ROOT_UUID},
    "log.collect_system_logs": {"system_logs": _packed_logs()},
    "image.install_bootloader": None,
    "standby.sync": None,
    "standby.power_off": None,
    "standby.run_image": None,
    "system.lockdown": None,
}


def failed(kind: str, details: str) -> Json:
    """Return the fields of a command that ended with this kind of error."""
    error = {"type": kind, "code": 404 if kind == "DeviceNotFound" else 500, "message": details, "details": details}
    return {"command_status": "FAILED", "command_error": error}


def _pci_devices(gpus: int) -> list[Json]:
    """Return a BMC's ASPEED video chip and this many of NVIDIA's L40S, as the `pci-devices` collector lists them."""
    devices = [("1a03", "2000", "030000"), *[("10de", "26b9", "030200")] * gpus]
    return [
        {"vendor_id": vendor, "product_id": product, "class": kind, "revision": "a1", "bus": f"0000:{bus:02x}:00.0"}
        for bus, (vendor, product, kind) in enumerate(devices, 0x60)
    ]


def inspection_data(inventory: Json, gpus: int = 0) -> Json:
    """Return what the agent posts to Ironic for an inspection. With no disk to deploy to, it has no `root_disk`."""
    fitting = [disk for disk in inventory["disks"] if disk["size"] >= SMALLEST_ROOT_DISK]
    managers = [{"name": MANAGER_NAME, "version": MANAGER_VERSION}]
    return (
        ({"pci_devices": _pci_devices(gpus)} if gpus else {})
        | {
            "inventory": inventory,
            "boot_interface": inventory["boot"]["pxe_interface"],
            "configuration": {
                "collectors": ["default", "logs", *(["pci-devices"] if gpus else [])],
                "managers": managers,
            },
            "logs": _packed_logs(),
            "error": None,
        }
        | ({"root_disk": min(fitting, key=lambda disk: disk["size"])} if fitting else {})
    )
