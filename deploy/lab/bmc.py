"""The Redfish BMCs: the sushy-tools application, with a password for each machine and a log of writes."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import flask
from sushy_tools.emulator import main as emulator

from deploy.lab.bmc_drivers import Systems, VirtualMedia
from deploy.lab.hardware import MANUFACTURER
from deploy.lab.machine import Machine, without_credentials
from deploy.lab.manifest import BMC_USERNAME

STORAGE_ID = "1"


def bmc_application(machines: Iterable[Machine], state_directory: Path) -> flask.Flask:
    """sushy-tools has one application in a process, so call this once."""
    app = emulator.app
    systems = Systems(machines)
    app.config.update(SUSHY_EMULATOR_STATE_DIR=str(state_directory), **_storage_settings(systems))
    # The emulator has no setting for another driver.
    emulator.Application.systems = systems
    emulator.Application.vmedia = VirtualMedia(app.config, app.logger, systems)

    def addressed_machine() -> Machine | None:
        return systems.machines.get((flask.request.view_args or {}).get("identity", ""))

    @app.before_request
    def authenticate_and_log() -> Any:
        request = flask.request
        if request.path.strip("/") in ("", "redfish", "redfish/v1"):
            return None
        machine = addressed_machine()
        passwords = {each.state.bmc_password for each in ([machine] if machine else systems.machines.values())}
        given = request.authorization
        if not given or given.username != BMC_USERNAME or given.password not in passwords:
            problem = {"code": "Base.1.0.GeneralError", "message": "Incorrect username or password"}
            return {"error": problem}, 401, {"WWW-Authenticate": 'Basic realm="BMC"'}
        if machine and request.method not in ("GET", "HEAD", "OPTIONS"):
            with machine.change():
                body = _without_secrets(request.get_json(silent=True))
                machine.record("bmc_write", method=request.method, path=request.path, body=body)
        return None

    @app.after_request
    def describe_hardware(response: flask.Response) -> flask.Response:
        machine = addressed_machine()
        if machine and response.status_code == 200 and (facts := _facts_for(flask.request, machine)):
            response.set_data(json.dumps(json.loads(response.get_data()) | facts))
        return response

    return app


def _facts_for(request: flask.Request, machine: Machine) -> dict[str, Any]:
    """What the emulator's templates leave out, or give every machine alike."""
    hardware = machine.hardware
    if request.endpoint == "system_resource":
        health = machine.state.health
        return {
            "Manufacturer": MANUFACTURER,
            "Model": hardware.model.name,
            "SerialNumber": hardware.serial,
            "Status": {"State": "Enabled", "Health": health, "HealthRollup": health},
        }
    if request.endpoint == "drive_resource" and request.view_args:
        disk = hardware.disks[int(request.view_args["drv_id"])]
        return {
            "Manufacturer": disk["vendor"],
            "Model": disk["model"],
            "SerialNumber": disk["serial"],
            "MediaType": "HDD" if disk["rotational"] else "SSD",
        }
    return {}


def _storage_settings(systems: Systems) -> dict[str, Any]:
    drives = {
        (uuid, STORAGE_ID): [
            {"Id": str(bay), "Name": f"Disk {bay}", "CapacityBytes": disk["size"], "Protocol": "SATA"}
            for bay, disk in enumerate(machine.hardware.disks)
        ]
        for uuid, machine in systems.machines.items()
    }
    return {
        "SUSHY_EMULATOR_DRIVES": drives,
        "SUSHY_EMULATOR_VOLUMES": {key: [] for key in drives},
        "SUSHY_EMULATOR_STORAGE": {
            uuid: [{"Id": STORAGE_ID, "Name": "Local storage", "Drives": [drive["Id"] for drive in bays]}]
            for (uuid, _), bays in drives.items()
        },
    }


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "******" if "password" in key.lower() else _without_secrets(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        return without_credentials(value)
    return value
