"""These routes are the Redfish SessionService of the lab's BMCs."""

from typing import Any

import flask

from deploy.lab.bmc_request import (
    collection,
    is_administrator,
    is_own,
    json_body,
    link,
    owner,
    refuse,
    require_administrator,
)
from deploy.lab.bmc_state import Account, Session

SESSION_SERVICE = "/redfish/v1/SessionService"
SESSIONS = f"{SESSION_SERVICE}/Sessions"

routes = flask.Blueprint("sessions", __name__, url_prefix=SESSION_SERVICE)


def check_password(username: str | None, password: str | None) -> Account:
    """Return the account, or log a failed login and refuse the request. A lockout looks like a wrong password."""
    machine = owner()
    with machine.change() as state:
        account = state.bmc.authenticate(username, password)
        if not account:
            machine.record("failed_login", account=username)
    return account or refuse(401, "ResourceAtUriUnauthorized", "Incorrect username or password")


@routes.get("")
def service() -> Any:
    return {
        "@odata.id": SESSION_SERVICE,
        "@odata.type": "#SessionService.v1_0_2.SessionService",
        "Id": "SessionService",
        "Name": "Session Service",
        "ServiceEnabled": True,
        "Sessions": link(SESSIONS),
    }


@routes.get("/Sessions")
def list_sessions() -> Any:
    visible = [each.id for each in owner().state.bmc.sessions if is_administrator() or is_own(each.username)]
    return collection(SESSIONS, "Session", visible)


@routes.post("/Sessions")
def log_in() -> Any:
    body, machine = json_body(), owner()
    if not {"UserName", "Password"} <= body.keys():
        refuse(400, "PropertyMissing", "A login needs UserName and Password.")
    with machine.change() as state:
        account = check_password(body["UserName"], body["Password"])
        session = Session(account.username, account.role)
        state.bmc.sessions.append(session)
        machine.record("login", account=account.username)
    return _describe(session), 201, {"X-Auth-Token": session.token, "Location": f"{SESSIONS}/{session.id}"}


@routes.get("/Sessions/<session_id>")
def show_session(session_id: str) -> Any:
    return _describe(_find(session_id))


@routes.delete("/Sessions/<session_id>")
def delete_session(session_id: str) -> Any:
    with owner().change() as state:
        state.bmc.sessions.remove(_find(session_id))
    return "", 204


def _find(session_id: str) -> Session:
    for session in owner().state.bmc.sessions:
        if session.id == session_id:
            if not is_own(session.username):
                require_administrator()
            return session
    refuse(404, "ResourceNotFound", f"There is no session {session_id}.")


def _describe(session: Session) -> dict[str, Any]:
    return {
        "@odata.id": f"{SESSIONS}/{session.id}",
        "@odata.type": "#Session.v1_3_0.Session",
        "Id": session.id,
        "Name": "User Session",
        "UserName": session.username,
        "Password": None,
    }
