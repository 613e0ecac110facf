"""The routes of the lab's Redfish BMCs share these helpers, which tell which BMC was asked, and by whom."""

from typing import Any, NoReturn

import flask

from deploy.lab.bmc_state import ADMINISTRATOR
from deploy.lab.machine import Machine

# This key of the WSGI environment names the machine at whose BMC's port a request arrived.
OWNER = "lab.bmc_of"


def owner() -> Machine:
    """Return the machine whose state holds the BMC's accounts and sessions."""
    return flask.g.owner


def addressed() -> Machine:
    """Return the machine that the request's path names."""
    return flask.g.addressed or refuse(404, "ResourceNotFound", "This BMC has no such system.")


def is_own(username: str) -> bool:
    return bool(username) and flask.g.username == username


def is_administrator() -> bool:
    return flask.g.role == ADMINISTRATOR


def require_administrator() -> None:
    if not is_administrator():
        refuse(403, "InsufficientPrivilege", "The account's role does not allow this.")


def refuse(status: int, message_id: str, message: str) -> NoReturn:
    code = f"Base.1.8.{message_id}"
    problem = {"code": code, "message": message, "@Message.ExtendedInfo": [{"MessageId": code, "Message": message}]}
    headers = {"WWW-Authenticate": 'Basic realm="BMC"'} if status == 401 else {}
    flask.abort(flask.make_response({"error": problem}, status, headers))


def json_body() -> dict[str, Any]:
    body = flask.request.get_json(silent=True)
    if not isinstance(body, dict):
        refuse(400, "MalformedJSON", "The request's body must be a JSON object.")
    return body


def link(path: str) -> dict[str, str]:
    return {"@odata.id": path}


def collection(path: str, kind: str, ids: list[str]) -> dict[str, Any]:
    return {
        "@odata.id": path,
        "@odata.type": f"#{kind}Collection.{kind}Collection",
        "Name": f"{kind} Collection",
        "Members@odata.count": len(ids),
        "Members": [link(f"{path}/{each}") for each in ids],
    }
