"""These routes are the Redfish AccountService of the lab's BMCs.

An account is made by POST and has its user name as its ID. With `account_slots`, it fills a numbered slot by PATCH.
"""

import hashlib
import re
from dataclasses import replace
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
from deploy.lab.bmc_state import ADMINISTRATOR, OPERATOR, READ_ONLY, RESERVED_SLOT, ROLES, Account, BmcState

ACCOUNT_SERVICE = "/redfish/v1/AccountService"
ACCOUNTS = f"{ACCOUNT_SERVICE}/Accounts"
ROLES_PATH = f"{ACCOUNT_SERVICE}/Roles"
NO_ROLE = "None"
PRIVILEGES = {
    ADMINISTRATOR: ["Login", "ConfigureManager", "ConfigureUsers", "ConfigureComponents", "ConfigureSelf"],
    OPERATOR: ["Login", "ConfigureComponents", "ConfigureSelf"],
    READ_ONLY: ["Login", "ConfigureSelf"],
}
WRITABLE = {"UserName": str, "Password": str, "RoleId": str, "Enabled": bool, "Locked": bool}
FIELDS = {"UserName": "username", "Password": "password", "RoleId": "role", "Enabled": "enabled"}

routes = flask.Blueprint("accounts", __name__, url_prefix=ACCOUNT_SERVICE)


@routes.get("")
def service() -> Any:
    options = owner().state.bmc.options
    return {
        "@odata.id": ACCOUNT_SERVICE,
        "@odata.type": "#AccountService.v1_5_0.AccountService",
        "Id": "AccountService",
        "Name": "Account Service",
        "ServiceEnabled": True,
        "MinPasswordLength": options.min_password_length,
        "MaxPasswordLength": options.max_password_length,
        "AccountLockoutThreshold": options.lockout_threshold,
        "AccountLockoutDuration": options.lockout_seconds,
        "Accounts": link(ACCOUNTS),
        "Roles": link(ROLES_PATH),
    }


@routes.get("/Roles")
def list_roles() -> Any:
    return collection(ROLES_PATH, "Role", list(ROLES))


@routes.get(f"/Roles/<any({', '.join(ROLES)}):role>")
def show_role(role: str) -> Any:
    return {
        "@odata.id": f"{ROLES_PATH}/{role}",
        "@odata.type": "#Role.v1_2_2.Role",
        "Id": role,
        "Name": "User Role",
        "RoleId": role,
        "IsPredefined": True,
        "AssignedPrivileges": PRIVILEGES[role],
    }


@routes.get("/Accounts")
def list_accounts() -> Any:
    bmc = owner().state.bmc
    visible = [key for key, each in _members(bmc).items() if is_administrator() or is_own(each.username)]
    return collection(ACCOUNTS, "ManagerAccount", visible), _allow(bmc, "POST")


@routes.post("/Accounts")
def create_account() -> Any:
    with owner().change() as state:
        bmc = state.bmc
        _refuse_if_slots(bmc)
        require_administrator()
        if missing := {"UserName", "Password", "RoleId"} - json_body().keys():
            refuse(400, "PropertyMissing", f"A new account needs {', '.join(sorted(missing))}.")
        account = Account(0, "", "")
        account = replace(account, **_requested_values(bmc, account))
        if not (empty := bmc.empty_slots()):
            refuse(400, "CreateLimitReachedForResource", "The BMC has no room for another account.")
        account.slot = empty[0]
        bmc.accounts.append(account)
        return _describe(account.username, account), 201, {"Location": f"{ACCOUNTS}/{account.username}"}


@routes.get("/Accounts/<account_id>")
def show_account(account_id: str) -> Any:
    bmc = owner().state.bmc
    account = _find(bmc, account_id)
    return _describe(account_id, account), {"ETag": _etag(account), **_allow(bmc, "DELETE", "PATCH")}


@routes.patch("/Accounts/<account_id>")
def edit_account(account_id: str) -> Any:
    with owner().change() as state:
        bmc = state.bmc
        account = _find(bmc, account_id)
        if json_body().keys() - {"Password"}:
            require_administrator()
        expected = flask.request.headers.get("If-Match")
        if expected is None and bmc.options.requires_etag:
            refuse(428, "PreconditionRequired", "A change of an account needs an If-Match header.")
        if expected not in (None, "*", _etag(account)):
            refuse(412, "PreconditionFailed", "The account has changed since its ETag was read.")
        if account.slot == RESERVED_SLOT:
            refuse(400, "PropertyNotWritable", "This slot is reserved.")
        values, is_empty = _requested_values(bmc, account), not account.username
        if values.get("username") == "":
            if not is_empty:
                bmc.delete(account)
        elif is_empty and not (values.get("username") and values.get("password")):
            refuse(400, "PropertyMissing", "An empty slot needs UserName and Password.")
        else:
            bmc.edit(account, **values)
            if is_empty:
                bmc.accounts.append(account)
    return "", 204


@routes.delete("/Accounts/<account_id>")
def delete_account(account_id: str) -> Any:
    with owner().change() as state:
        _refuse_if_slots(state.bmc)
        require_administrator()
        state.bmc.delete(_find(state.bmc, account_id))
    return "", 204


def _members(bmc: BmcState) -> dict[str, Account]:
    if not bmc.options.account_slots:
        return {each.username: each for each in bmc.accounts}
    empty = [Account(slot, "", "", NO_ROLE, enabled=False) for slot in (RESERVED_SLOT, *bmc.empty_slots())]
    return {str(each.slot): each for each in sorted([*bmc.accounts, *empty], key=lambda each: each.slot)}


def _find(bmc: BmcState, account_id: str) -> Account:
    account = _members(bmc).get(account_id) or refuse(404, "ResourceNotFound", f"There is no account {account_id}.")
    if not is_own(account.username):
        require_administrator()
    return account


def _allow(bmc: BmcState, unless_slots: str, *always: str) -> dict[str, str]:
    return {"Allow": ", ".join(["GET", "HEAD", *always, *([] if bmc.options.account_slots else [unless_slots])])}


def _refuse_if_slots(bmc: BmcState) -> None:
    if bmc.options.account_slots:
        refuse(405, "OperationNotAllowed", "This BMC has a fixed set of accounts. Fill or empty one with PATCH.")


def _requested_values(bmc: BmcState, account: Account) -> dict[str, Any]:
    """Check the whole body, and return what it asks for as values of the account's fields."""
    body, options = json_body(), bmc.options
    for name, value in body.items():
        if name not in WRITABLE:
            refuse(400, "PropertyUnknown", f"An account has no writable property {name}.")
        if type(value) is not WRITABLE[name]:
            refuse(400, "PropertyValueTypeError", f"The value of {name} has the wrong type.")
    if "UserName" in body and not (options.account_slots and body["UserName"] == ""):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,15}", body["UserName"]):
            refuse(400, "PropertyValueFormatError", "UserName must be 1 to 16 letters, digits, hyphens or underscores.")
        if bmc.account(body["UserName"]) not in (None, account):
            refuse(409, "ResourceAlreadyExists", "Another account has this UserName.")
    if "Password" in body and not options.min_password_length <= len(body["Password"]) <= options.max_password_length:
        refuse(400, "PropertyValueFormatError", "The password is too short or too long.")
    if "RoleId" in body and body["RoleId"] not in (*ROLES, *([NO_ROLE] if options.account_slots else [])):
        refuse(400, "PropertyValueNotInList", "There is no such role.")
    if body.get("Locked"):
        refuse(400, "PropertyValueNotInList", "Only the BMC can lock an account.")
    unlocked = {"locked_until": 0, "failed_logins": 0} if "Locked" in body else {}
    return {FIELDS[name]: value for name, value in body.items() if name in FIELDS} | unlocked


def _etag(account: Account) -> str:
    facts = (account.slot, account.username, account.password, account.role, account.enabled, account.locked)
    return f'W/"{hashlib.sha256(repr(facts).encode()).hexdigest()[:8]}"'


def _describe(account_id: str, account: Account) -> dict[str, Any]:
    return {
        "@odata.id": f"{ACCOUNTS}/{account_id}",
        "@odata.type": "#ManagerAccount.v1_4_0.ManagerAccount",
        "@odata.etag": _etag(account),
        "Id": account_id,
        "Name": "User Account",
        "UserName": account.username,
        "Password": None,
        "RoleId": account.role,
        "Enabled": account.enabled,
        "Locked": account.locked,
        "Links": {"Role": link(f"{ROLES_PATH}/{account.role}")} if account.role in ROLES else {},
    }
