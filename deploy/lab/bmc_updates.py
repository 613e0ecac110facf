"""These Redfish routes serve firmware updates and their tasks."""

from typing import Any

import flask

from deploy.lab.bmc_request import json_body, link, owner, refuse
from deploy.lab.flashing import begin_flash
from deploy.lab.machine import FlashTask

UPDATE_SERVICE = "/redfish/v1/UpdateService"
SIMPLE_UPDATE = f"{UPDATE_SERVICE}/Actions/UpdateService.SimpleUpdate"
TASKS = "/redfish/v1/TaskService/Tasks"

routes = flask.Blueprint("updates", __name__)


@routes.get(UPDATE_SERVICE)
def update_service() -> Any:
    return link(UPDATE_SERVICE) | {
        "Id": "UpdateService",
        "Name": "Update service",
        "ServiceEnabled": True,
        "Actions": {"#UpdateService.SimpleUpdate": {"target": SIMPLE_UPDATE}},
    }


@routes.post(SIMPLE_UPDATE)
def simple_update() -> Any:
    """Flash the system that `Targets` names, or else the BMC's own. The file says which component it is for."""
    body, machine = json_body(), owner()
    if not isinstance(body.get("ImageURI"), str):
        refuse(400, "ActionParameterMissing", "The request needs an ImageURI.")
    if targets := body.get("Targets"):
        named = [each for uuid, each in flask.g.systems.items() if targets == [f"/redfish/v1/Systems/{uuid}"]]
        machine = named[0] if named else refuse(400, "ActionParameterUnknown", "Targets must name one system.")
    task = begin_flash(machine, body["ImageURI"])
    return _describe(task), 202, {"Location": f"{TASKS}/{task.id}"}


@routes.get(f"{TASKS}/<task_id>")
def read_task(task_id: str) -> Any:
    for machine in flask.g.systems.values():
        with machine.changed:
            for task in machine.state.tasks:
                if task.id == task_id:
                    return _describe(task), 202 if task.running else 200
    refuse(404, "ResourceNotFound", "There is no such task.")


def _describe(task: FlashTask) -> dict[str, Any]:
    failed = task.error and not task.running
    return link(f"{TASKS}/{task.id}") | {
        "Id": task.id,
        "Name": "Firmware update",
        "TaskState": "Running" if task.running else "Exception" if failed else "Completed",
        "TaskStatus": "Critical" if failed else "OK",
        "Messages": [{"MessageId": "Update.1.0.ApplyFailed", "Message": task.error}] if failed else [],
    }
