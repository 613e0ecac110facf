"""The endpoint through which `deploy.lab.client` steers a running lab."""

import hmac
import os
import shutil
import threading
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import flask

from deploy.lab.errors import LabError
from deploy.lab.ironic_process import IronicProcess
from deploy.lab.machine import STEPS, Machine
from deploy.lab.manifest import Manifest
from deploy.lab.network_boot import BootOffer
from deploy.lab.plan import IronicPlan

Part = TypeVar("Part")


def control_routes(
    manifest: Manifest, ironics: dict[str, IronicProcess], machines: Mapping[str, Machine], ready: threading.Event
) -> flask.Blueprint:
    routes = flask.Blueprint("control", __name__, url_prefix="/control")
    editing_manifest = threading.Lock()

    @routes.before_request
    def authenticate() -> None:
        # Any web page or local user can reach a loopback port.
        if not hmac.compare_digest(flask.request.headers.get("X-Lab-Secret", "").encode(), manifest.secret.encode()):
            flask.abort(403)

    @routes.errorhandler(LabError)
    def refuse(error: LabError) -> Any:
        return {"error": str(error)}, 409

    @routes.get("/status")
    def status() -> Any:
        return {
            "pid": os.getpid(),
            "ready": ready.is_set(),
            "ironics": {name: {"status": each.status, "pid": each.pid} for name, each in list(ironics.items())},
            "machines": {name: _describe(machine) for name, machine in machines.items()},
        }

    @routes.post("/ironics")
    def add_ironic() -> Any:
        plan = IronicPlan(**flask.request.get_json())
        with editing_manifest:
            if plan.name in ironics:
                raise LabError(f"The lab already has an Ironic named {plan.name}.")
            manifest.put_ironic(plan)
            manifest.save()
            ironics[plan.name] = IronicProcess(manifest, plan.name)
        try:
            ironics[plan.name].start()
        except LabError:
            remove_ironic(plan.name)
            raise
        return {}

    @routes.delete("/ironics/<name>")
    def remove_ironic(name: str) -> Any:
        with editing_manifest:
            _find(ironics, name, "Ironic").kill()
            del ironics[name], manifest.ironics[name], manifest.ports[f"ironic/{name}"]
            manifest.save()
            shutil.rmtree(manifest.ironic_directory(name), ignore_errors=True)
        return {}

    @routes.put("/ironics/<name>/options")
    def configure_ironic(name: str) -> Any:
        with editing_manifest:
            manifest.put_ironic(replace(_find(manifest.ironics, name, "Ironic"), options=flask.request.get_json()))
            manifest.save()
        return {}

    @routes.post("/ironics/<name>/<any(start, stop, kill, restart, freeze, thaw, wipe, sync_power):action>")
    def steer_ironic(name: str, action: str) -> Any:
        getattr(_find(ironics, name, "Ironic"), action)()
        return {}

    @routes.post("/reset-machines")
    def reset_machines() -> Any:
        for machine in machines.values():
            machine.reset()
        return {}

    @routes.get("/machines/<name>")
    def describe_machine(name: str) -> Any:
        return _describe(_find(machines, name, "machine"))

    @routes.post("/machines/<name>")
    def steer_machine(name: str) -> Any:
        _steer(_find(machines, name, "machine"), flask.request.get_json())
        return {}

    return routes


def _find(parts: Mapping[str, Part], name: str, kind: str) -> Part:
    if name not in parts:
        raise LabError(f"The lab has no {kind} named {name}. It has: {', '.join(parts)}.")
    return parts[name]


def _describe(machine: Machine) -> dict[str, Any]:
    with machine.changed:
        state = machine.state
        step = state.agent and state.agent.step
        return {
            "power": state.power,
            "running": state.running,
            "step": step,
            "held": step is not None and step == state.hold,
            "disks": dict(state.disks),
            "media": state.media.get("Cd", {}).get("url"),
            "config_drive": state.config_drive,
        }


def _steer(machine: Machine, order: dict[str, Any]) -> None:
    match order:
        case {"power": "on"}:
            machine.power_on()
        case {"power": "off"}:
            machine.power_off()
        case {"hold": step} if step is None or step in STEPS:
            machine.update(hold=step)
        case {"fail": step} if step in STEPS:
            with machine.change() as state:
                state.failures.append(step)
        case {"bmc_password": str(password)}:
            machine.update(bmc_password=password)
        case {"health": "OK" | "Warning" | "Critical" as health}:
            machine.update(health=health)
        case {"install": str(image), "media": media}:
            machine.install(image, media)
        case {"disk": disk, "content": content} if disk in machine.state.disks:
            with machine.change() as state:
                state.disks[disk] = content
        case {"lost": list(parts)} if set(parts) <= {"dimm", *machine.state.disks}:
            machine.update(lost=parts)
        case {"boot_agent": str(ironic), "iso": bool(from_disc)}:
            machine.reboot(BootOffer(ironic), from_disc)
        case {"reset": True}:
            machine.reset()
        case _:
            raise LabError(f"Machine {machine.name} cannot do this: {order}")
