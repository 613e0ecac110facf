"""These hooks decide who may do what on the lab's Redfish BMCs, log it, and spoil the requests that a test chose."""

import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import flask

from deploy.lab.bmc_accounts import ACCOUNT_SERVICE
from deploy.lab.bmc_request import OWNER, link, owner, refuse, require_administrator
from deploy.lab.bmc_sessions import SESSION_SERVICE, SESSIONS, check_password
from deploy.lab.bmc_state import OPERATOR, ROLES
from deploy.lab.machine import Machine, without_credentials

READS = ("GET", "HEAD", "OPTIONS")
ROOT_PATHS = ("", "redfish", "redfish/v1")


def guard_access(app: flask.Flask, machines: Mapping[str, Machine]) -> None:
    @app.before_request
    def admit() -> None:
        request, g = flask.request, flask.g
        g.username = g.role = g.fault = None
        _find_bmc(machines)
        if request.blueprint in ("accounts", "sessions") and request.blueprint not in _services():
            refuse(404, "ResourceNotFound", "This BMC has no such service.")
        _apply_fault()
        if request.path.strip("/") in ROOT_PATHS or request.endpoint == "sessions.log_in":
            return
        _authenticate()
        if request.method in READS or request.blueprint in ("accounts", "sessions"):
            return
        # Redfish lets an operator configure a system, but not a manager or its virtual media.
        if g.role != OPERATOR or "/Managers/" in request.path or "/VirtualMedia/" in request.path:
            require_administrator()
        if g.addressed or request.blueprint == "updates":
            _log_write(g.addressed or owner(), "bmc_write")

    @app.after_request
    def finish(response: flask.Response) -> flask.Response:
        request, g = flask.request, flask.g
        if request.method not in READS and request.endpoint != "sessions.log_in":
            is_access = request.blueprint in ("accounts", "sessions")
            if response.status_code in (401, 403) or (is_access and response.status_code >= 400):
                _log_write(g.addressed or owner(), "refused_write", status=response.status_code)
            elif is_access and response.status_code < 300:
                _log_write(owner(), "account_write")
        if g.fault in ("lose_reply", "swallow"):
            with suppress(OSError):
                request.environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return response


def service_links() -> dict[str, Any]:
    """Return what the service root says of accounts and sessions."""
    links: dict[str, dict[str, Any]] = {
        "accounts": {"AccountService": link(ACCOUNT_SERVICE)},
        "sessions": {"SessionService": link(SESSION_SERVICE), "Links": {"Sessions": link(SESSIONS)}},
    }
    return {key: value for service in _services() for key, value in links[service].items()}


def _services() -> list[str]:
    options = owner().state.bmc.options
    offered = {"accounts": options.account_service, "sessions": options.session_service}
    return [service for service, is_on in offered.items() if is_on and flask.request.environ[OWNER]]


def _find_bmc(machines: Mapping[str, Machine]) -> None:
    """Note the machines that answer at this port, the one that the path names, and the one whose accounts count.

    A lab that was stored with one port for all machines still has that port. There, the path alone tells the BMCs
    apart, so they offer neither accounts nor sessions.
    """
    g, name = flask.g, flask.request.environ[OWNER]
    served = [name, *machines[name].state.bmc.options.also_manages] if name else machines
    g.systems = {machines[each].hardware.uuid: machines[each] for each in served}
    g.addressed = g.systems.get((flask.request.view_args or {}).get("identity"))
    g.owner = machines[name] if name else g.addressed or _any_with_given_password(machines)


def _any_with_given_password(machines: Mapping[str, Machine]) -> Machine:
    given = flask.request.authorization
    for machine in machines.values():
        if given and (account := machine.state.bmc.account(given.username)) and account.password == given.password:
            return machine
    return next(iter(machines.values()))


def _apply_fault() -> None:
    if time.time() < owner().state.bmc.silent_until:
        flask.g.fault = "swallow"
        refuse(503, "ServiceTemporarilyUnavailable", "The BMC is restarting.")
    if not owner().state.bmc.faults:
        return
    with owner().change() as state:
        fault = state.bmc.take_fault(flask.request.method, flask.request.path)
    flask.g.fault = effect = fault and fault.effect
    if effect == "swallow" or isinstance(effect, int):
        refuse(effect if isinstance(effect, int) else 503, "GeneralError", "The lab spoiled this request.")


def _authenticate() -> None:
    request, g = flask.request, flask.g
    if token := request.headers.get("X-Auth-Token"):
        if session := next((each for each in owner().state.bmc.sessions if each.token == token), None):
            g.username, g.role = session.username, session.role
    elif given := request.authorization:
        g.username = given.username
        g.role = check_password(given.username, given.password).role
    if g.role is None or owner().state.bmc.options.refuses_everyone:
        refuse(401, "NoValidSession", "The request has no valid session, and no user name and password.")
    if g.role not in ROLES:
        require_administrator()


def _log_write(machine: Machine, kind: str, **more: Any) -> None:
    request = flask.request
    body = _without_secrets(request.get_json(silent=True))
    with machine.change():
        machine.record(kind, method=request.method, path=request.path, body=body, account=flask.g.username, **more)


def _without_secrets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: "******" if "password" in key.lower() else _without_secrets(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("http://", "https://")):
        return without_credentials(value)
    return value
