"""The lab's Redfish BMCs are the sushy-tools application, with accounts, sessions and a log of writes."""

import json
import time
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import flask
from sushy_tools.emulator import main as emulator
from werkzeug.routing import Map

from deploy.lab import bmc_accounts, bmc_bios, bmc_events, bmc_parts, bmc_sessions, bmc_storage, bmc_updates
from deploy.lab.bmc_access import guard_access, service_links
from deploy.lab.bmc_dell import job_service_routes
from deploy.lab.bmc_drivers import Systems, VirtualMedia
from deploy.lab.bmc_request import OWNER, link, refuse
from deploy.lab.delays import Delays
from deploy.lab.errors import LabError
from deploy.lab.hardware import MANUFACTURER
from deploy.lab.machine import Machine, MachineState

# The lab has routes of its own for these resources, of which the emulator does too little.
REPLACED = {"BIOS", "Bios", "Chassis", "Registries", "Storage", "TaskService", "UpdateService"}
DESCRIBED = ("root_resource", "system_resource", "manager_resource", "processor", "ethernet_interface")


def bmc_application(machines: Mapping[str, Machine], state_directory: Path) -> flask.Flask:
    """Set up the Redfish emulator for these machines.

    Call this once, since sushy-tools has one application in a process.
    """
    app = emulator.app
    systems = Systems()
    app.config.update(SUSHY_EMULATOR_STATE_DIR=str(state_directory))
    # The emulator has no setting for another driver.
    emulator.Application.systems = systems
    emulator.Application.vmedia = VirtualMedia(app.config, app.logger, systems)
    kept = [rule.empty() for rule in app.url_map.iter_rules() if REPLACED.isdisjoint(rule.rule.split("/"))]
    app.url_map = Map(kept, strict_slashes=False)
    app.register_blueprint(job_service_routes())
    for module in (bmc_accounts, bmc_sessions, bmc_bios, bmc_events, bmc_parts, bmc_storage, bmc_updates):
        app.register_blueprint(module.routes)
    guard_access(app, machines)
    app.before_request(_set_boot_override)

    @app.errorhandler(LabError)
    def report_failure(error: LabError) -> Any:
        return {"error": {"code": "Base.1.0.GeneralError", "message": str(error)}}, 500

    @app.after_request
    def describe_hardware(response: flask.Response) -> flask.Response:
        if response.status_code == 200 and flask.request.endpoint in DESCRIBED and flask.request.method == "GET":
            resource = json.loads(response.get_data())
            response.set_data(json.dumps(resource | _facts_for(resource, flask.request, flask.g.addressed)))
        return response

    return app


def bmc_of(machine: str | None, app: flask.Flask, delays: Delays) -> WSGIApplication:
    """Return the application that answers at the port of this machine's BMC, or with None at a port for them all."""

    def answer(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if delays.bmc_ms:
            time.sleep(delays.bmc_ms / 1000)
        return app(environ | {OWNER: machine}, start_response)

    return answer


def _set_boot_override() -> Any:
    """Note for how many boots a PATCH overrides the boot device, which the emulator ignores."""
    request, machine = flask.request, flask.g.addressed
    if (request.endpoint, request.method) != ("system_resource", "PATCH") or not machine:
        return None
    boot = request.get_json().get("Boot") or {}
    match override := boot.get("BootSourceOverrideEnabled"):
        case None:
            return None
        case "Once" | "Continuous":
            machine.update(boot_override=override)
        case "Disabled":
            machine.update(boot_override=override, boot_device=machine.state.first_in_boot_order)
        case _:
            refuse(400, "PropertyValueNotInList", "BootSourceOverrideEnabled must be Once, Continuous or Disabled.")
    return ("", 204) if len(boot) == 1 else None


def _facts_for(resource: dict[str, Any], request: flask.Request, machine: Machine) -> dict[str, Any]:
    """Return the fields that the emulator's templates leave out, or make the same for every machine."""
    match request.endpoint:
        case "root_resource":
            return {"UUID": str(uuid.uuid5(uuid.NAMESPACE_URL, f"bmc:{request.environ[OWNER]}")), **service_links()}
        case "manager_resource":
            return {
                "Model": "Lab BMC",
                "FirmwareVersion": machine.state.firmware["bmc"],
                "Links": resource["Links"] | {"ManagerForChassis": _chassis(machine)},
                **bmc_events.log_link(machine, "manager"),
            }
        case "processor":
            return {"MaxSpeedMHz": 3200, **{count: int(resource[count]) for count in ("TotalCores", "TotalThreads")}}
        case "ethernet_interface":
            return {"SpeedMbps": 25000, "LinkStatus": "LinkUp"}
    return _system_facts(resource, machine)


def _system_facts(resource: dict[str, Any], machine: Machine) -> dict[str, Any]:
    hardware, state, boot = machine.hardware, machine.state, resource["Boot"]
    targets = "BootSourceOverrideTarget@Redfish.AllowableValues"
    return {
        "Manufacturer": MANUFACTURER,
        "Model": hardware.model.name,
        "SerialNumber": hardware.serial,
        "Status": {"State": "Enabled", "Health": state.health, "HealthRollup": state.health},
        "Boot": boot | {"BootSourceOverrideEnabled": state.boot_override, targets: [*boot[targets], "BiosSetup"]},
        "BootProgress": {"LastState": _boot_progress(state)},
        "Bios": link(bmc_bios.BIOS.replace("<identity>", hardware.uuid)),
        "BiosVersion": state.firmware["bios"],
        "Links": resource["Links"] | {"Chassis": _chassis(machine)},
        **bmc_events.log_link(machine, "system"),
    }


def _chassis(machine: Machine) -> list[dict[str, str]]:
    return [link(f"{bmc_parts.CHASSIS}/{machine.hardware.uuid}")]


def _boot_progress(state: MachineState) -> str:
    """Return how far the boot got. An agent that Ironic booted does not count as an operating system.

    Ironic resumes a BIOS step both on a heartbeat and when it polls a booted system. Polling each second, it would
    often do both, and so skip the next step.
    """
    if state.power == "off":
        return "None"
    return "SystemHardwareInitializationComplete" if state.agent and not state.agent.unbidden else "OSBootStarted"
