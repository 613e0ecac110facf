"""These Redfish routes serve a machine's event log, under its system or its manager as the BMC's options say."""

from typing import Any

import flask

from deploy.lab.bmc_request import addressed, collection, link, refuse
from deploy.lab.machine import Machine

PAGE_SIZE = 50
PARENTS = {"system": "Systems", "manager": "Managers"}
CLEAR = "/Actions/LogService.ClearLog"

routes = flask.Blueprint("events", __name__, url_prefix="/redfish/v1/<any(Systems, Managers):parent>/<identity>")


def log_link(machine: Machine, place: str) -> dict[str, Any]:
    """Return what the `system` or the `manager` says of the event log."""
    return {"LogServices": link(_services(machine))} if machine.state.bmc.options.event_log == place else {}


@routes.before_request
def require_log() -> None:
    if PARENTS.get(addressed().state.bmc.options.event_log) != (flask.request.view_args or {})["parent"]:
        refuse(404, "ResourceNotFound", "There is no log here.")


@routes.get("/LogServices")
def services(**_: str) -> Any:
    return collection(_services(addressed()), "LogService", ["SEL"])


@routes.get("/LogServices/SEL")
def service(**_: str) -> Any:
    path = f"{_services(addressed())}/SEL"
    return link(path) | {
        "Id": "SEL",
        "Name": "System event log",
        "LogEntryType": "SEL",
        "OverWritePolicy": "WrapsWhenFull",
        "Entries": link(f"{path}/Entries"),
        "Actions": {"#LogService.ClearLog": {"target": path + CLEAR}},
    }


@routes.get("/LogServices/SEL/Entries")
def entries(**_: str) -> Any:
    path, events = f"{_services(addressed())}/SEL/Entries", addressed().state.events
    first = flask.request.args.get("$skip", 0, type=int)
    end = first + PAGE_SIZE
    page = link(path) | {"Name": "Log entries", "Members@odata.count": len(events)}
    more = {"Members@odata.nextLink": f"{path}?$skip={end}"} if end < len(events) else {}
    return page | more | {"Members": [_describe(event) for event in events[first:end]]}


@routes.get("/LogServices/SEL/Entries/<int:number>")
def entry(number: int, **_: str) -> Any:
    found = [event for event in addressed().state.events if event["id"] == number]
    return _describe(found[0]) if found else refuse(404, "ResourceNotFound", "There is no such entry.")


@routes.post(f"/LogServices/SEL{CLEAR}")
def clear(**_: str) -> Any:
    addressed().update(events=[])
    return "", 204


def _services(machine: Machine) -> str:
    return f"/redfish/v1/{PARENTS[machine.state.bmc.options.event_log]}/{machine.hardware.uuid}/LogServices"


def _describe(event: dict[str, Any]) -> dict[str, Any]:
    return link(f"{_services(addressed())}/SEL/Entries/{event['id']}") | {
        "Id": str(event["id"]),
        "Name": "Log entry",
        "EntryType": "SEL",
        "Created": event["created"],
        "Severity": event["severity"],
        "Message": event["message"],
    }
