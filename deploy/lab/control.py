"""`deploy.lab.client` controls a running lab through this endpoint."""

import hmac
import os
import shutil
import threading
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any, TypeVar

import flask

from deploy.lab.bmc_control import apply_bmc_order
from deploy.lab.errors import LabError
from deploy.lab.ironic_process import IronicProcess
from deploy.lab.links import Links
from deploy.lab.machine import Machine
from deploy.lab.machine_control import apply_order, describe, describe_in_full
from deploy.lab.manifest import Manifest
from deploy.lab.mariadb_programs import require_mariadb
from deploy.lab.plan import IronicPlan
from deploy.lab.split_ironic import ironic_process
from deploy.lab.vm.machine import VirtualMachine

Part = TypeVar("Part")


def control_routes(
    manifest: Manifest,
    ironics: dict[str, IronicProcess],
    machines: Mapping[str, Machine],
    links: Links,
    ready: threading.Event,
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
            "ironics": {name: each.describe() for name, each in list(ironics.items())},
            "cut_links": sorted(links.cut_sites),
            "delays": asdict(links.delays),
            "isolated": [name for name in list(ironics) if manifest.ports.get(f"ironic/{name}") in links.blocked_ports],
            "machines": {name: describe(machine) for name, machine in machines.items()},
        }

    @routes.post("/ironics")
    def add_ironic() -> Any:
        plan = IronicPlan(**flask.request.get_json())
        with editing_manifest:
            if plan.name in ironics:
                raise LabError(f"The lab already has an Ironic named {plan.name}.")
            if plan.conductors:
                require_mariadb()
            manifest.put_ironic(plan)
            manifest.save()
            ironics[plan.name] = ironic_process(manifest, plan.name)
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
            ironics[name].retire()
            del ironics[name]
            links.set_blocked(manifest.ironic_port(name), False)
            manifest.remove_ironic(name)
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
    def control_ironic(name: str, action: str) -> Any:
        getattr(_find(ironics, name, "Ironic"), action)()
        return {}

    @routes.post("/ironics/<name>/<any(isolate, reconnect):action>")
    def isolate_ironic(name: str, action: str) -> Any:
        links.set_blocked(manifest.ironic_port(_find(ironics, name, "Ironic").name), action == "isolate")
        return {}

    @routes.post("/links/<any(cut, restore):action>")
    def control_link(action: str) -> Any:
        site = flask.request.get_json()["site"]
        _find(manifest.link_ports, site, "link")
        links.set_cut(site, action == "cut")
        return {}

    @routes.patch("/delays")
    def change_delays() -> Any:
        links.delays.change(**flask.request.get_json())
        return {}

    @routes.post("/ironics/<name>/conductors/<int:number>/<any(start, stop, kill):action>")
    def control_conductor(name: str, number: int, action: str) -> Any:
        _find(ironics, name, "Ironic").control_conductor(number, action)
        return {}

    @routes.post("/reset-machines")
    def reset_machines() -> Any:
        for machine in machines.values():
            machine.reset()
        return {}

    @routes.get("/machines/<name>")
    def describe_machine(name: str) -> Any:
        return describe_in_full(_find(machines, name, "machine"))

    @routes.post("/machines/<name>")
    def control_machine(name: str) -> Any:
        apply_order(_find(machines, name, "machine"), flask.request.get_json())
        return {}

    @routes.get("/machines/<name>/bmc")
    def describe_bmc(name: str) -> Any:
        machine = _find(machines, name, "machine")
        with machine.changed:
            return asdict(machine.state.bmc)

    @routes.post("/machines/<name>/bmc")
    def control_bmc(name: str) -> Any:
        redfish = {each for each, plan in manifest.machines.items() if not plan.ipmi}
        with _find(machines, name, "machine").change() as state:
            apply_bmc_order(state.bmc, flask.request.get_json(), redfish)
        return {}

    @routes.post("/machines/<name>/run")
    def run_in_guest(name: str) -> Any:
        if not isinstance(machine := _find(machines, name, "machine"), VirtualMachine):
            raise LabError(f"{name} is simulated, so it runs no commands. Name a virtual machine.")
        return asdict(machine.run(**flask.request.get_json()))

    return routes


def _find(parts: Mapping[str, Part], name: str, kind: str) -> Part:
    if name not in parts:
        raise LabError(f"The lab has no {kind} named {name}. It has: {', '.join(parts)}.")
    return parts[name]
