"""The accounts and sessions of the lab's Redfish BMCs, as a plain HTTP client sees them."""

import json
from contextlib import closing
from dataclasses import asdict

import pytest
import requests
from werkzeug.test import Client

from deploy.lab.bmc_accounts import ACCOUNTS
from deploy.lab.bmc_sessions import SESSIONS
from deploy.lab.delays import Delays
from deploy.lab.errors import LabError
from deploy.lab.handles import LabMachine
from deploy.lab.hardware import Hardware
from deploy.lab.journal import Journal
from deploy.lab.machine import Machine
from deploy.lab.manifest import Manifest
from deploy.lab.plan import LabPlan, MachinePlan
from tests.support.lab_calls import call
from tests.support.waiting import wait_for

NEW = {"UserName": "second", "Password": "second-password", "RoleId": "Administrator", "Enabled": True}
SECOND = (NEW["UserName"], NEW["Password"])
ADMIN = f"{ACCOUNTS}/admin"


def log_in(machine, username, password):
    return call(machine, "POST", SESSIONS, {"UserName": username, "Password": password})


def power_on(machine, **who):
    path = f"{machine.system_path}/Actions/ComputerSystem.Reset"
    return call(machine, "POST", path, {"ResetType": "On"}, **who).status_code


def members(machine, path, **who):
    return [each["@odata.id"] for each in call(machine, "GET", path, **who).json()["Members"]]


def accounts_in(bmcs, kind):
    return [entry.detail["account"] for entry in bmcs.log(kind=kind)]


def test_each_bmc_has_accounts_of_its_own_unless_it_manages_another_machine(bmcs):
    one, other = bmcs.take(), bmcs.take()
    root = call(one, "GET", "/redfish/v1/").json()
    accounts = call(one, "GET", root["AccountService"]["@odata.id"]).json()["Accounts"]["@odata.id"]
    assert call(one, "POST", accounts, NEW).status_code == 201

    assert (power_on(one, auth=SECOND), power_on(other, auth=SECOND)) == (204, 401)
    assert (accounts_in(bmcs, "bmc_write"), accounts_in(bmcs, "refused_write")) == (["second"], ["second"])
    assert NEW["Password"] not in repr(bmcs.log(kind="account_write"))
    assert call(one, "GET", other.system_path).status_code == 404

    one.bmc.configure(also_manages=[other.name])
    assert other.bmc_url(through=one) == f"redfish+{one.redfish_address()}{other.system_path}"
    assert members(one, "/redfish/v1/Systems", auth=SECOND) == [one.system_path, other.system_path]


@pytest.mark.parametrize("keeps", [True, False])
@pytest.mark.parametrize("change", [{"Password": "another-password"}, {"Enabled": False}])
def test_a_session_outlives_its_credentials_only_on_a_bmc_that_keeps_sessions(bmcs, keeps, change):
    machine = bmcs.take()
    machine.bmc.configure(keeps_sessions=keeps)
    machine.bmc.put_account(*SECOND)
    session = log_in(machine, *SECOND).headers

    assert call(machine, "PATCH", f"{ACCOUNTS}/second", change).ok

    assert log_in(machine, *SECOND).status_code == 401
    assert power_on(machine, token=session["X-Auth-Token"]) == (204 if keeps else 401)
    assert call(machine, "DELETE", session["Location"]).status_code == (204 if keeps else 404)
    assert power_on(machine, token=session["X-Auth-Token"]) == 401
    assert accounts_in(bmcs, "failed_login") == ["second"]


def test_wrong_passwords_lock_an_account_until_it_is_unlocked_or_the_time_is_up(bmcs):
    machine = bmcs.take()
    machine.bmc.configure(lockout_threshold=2)
    machine.bmc.put_account(*SECOND)

    def attempts(*passwords):
        return [log_in(machine, "second", password).ok for password in passwords]

    assert attempts("wrong", SECOND[1], "wrong", SECOND[1]) == [False, True, False, True]
    assert attempts("wrong", "wrong", SECOND[1]) == [False] * 3
    assert call(machine, "GET", f"{ACCOUNTS}/second").json()["Locked"]
    assert call(machine, "PATCH", f"{ACCOUNTS}/second", {"Locked": False}).ok
    assert attempts(SECOND[1]) == [True]

    machine.bmc.configure(lockout_seconds=0.05)
    attempts("wrong", "wrong")
    assert machine.bmc.accounts()["second"].locked_until
    wait_for(lambda: log_in(machine, *SECOND).ok, "the lockout to end")


def test_a_bmc_with_slots_takes_an_account_in_an_empty_one(bmcs):
    machine = bmcs.take()
    machine.bmc.configure(account_slots=True, max_accounts=2)
    reserved, _, empty = members(machine, ACCOUNTS)

    assert call(machine, "POST", ACCOUNTS, NEW).status_code == 405
    assert call(machine, "PATCH", reserved, NEW).status_code == 400
    assert call(machine, "PATCH", empty, NEW).ok and power_on(machine, auth=SECOND) == 204
    assert call(machine, "DELETE", empty).status_code == 405
    assert call(machine, "PATCH", empty, {"UserName": ""}).ok
    assert list(machine.bmc.accounts()) == ["admin"]


def test_a_bmc_refuses_what_its_limits_forbid(bmcs):
    machine = bmcs.take()
    machine.bmc.configure(max_accounts=1, requires_etag=True, max_password_length=20)
    etag = call(machine, "GET", ADMIN).headers["ETag"]

    def patch(password, **headers):
        return call(machine, "PATCH", ADMIN, {"Password": password}, **headers).status_code

    assert "CreateLimitReached" in call(machine, "POST", ACCOUNTS, NEW).text
    assert (patch("long-enough"), patch("long-enough", If_Match='"stale"')) == (428, 412)
    assert [patch(password, If_Match=etag) for password in ("short", "x" * 21, "long-enough")] == [400, 400, 204]

    machine.bmc.configure(account_service=False)
    assert "AccountService" not in call(machine, "GET", "/redfish/v1/").json()
    assert call(machine, "GET", ACCOUNTS, auth=("admin", "long-enough")).status_code == 404
    with pytest.raises(LabError, match="no option keep_sessions"):
        machine.bmc.configure(keep_sessions=False)


def test_an_operator_controls_power_and_its_own_password_and_no_more(bmcs):
    machine = bmcs.take()
    machine.bmc.put_account(*SECOND, role="Operator")
    theirs = log_in(machine, machine.bmc_username, machine.bmc_password).headers["Location"]

    assert power_on(machine, auth=SECOND) == 204
    assert members(machine, SESSIONS, auth=SECOND) == []
    assert members(machine, ACCOUNTS, auth=SECOND) == [f"{ACCOUNTS}/second"]
    for request in (("DELETE", theirs), ("PATCH", ADMIN, {"Password": "taken-over"}), ("POST", ACCOUNTS, NEW)):
        assert call(machine, *request, auth=SECOND).status_code == 403
    assert call(machine, "PATCH", f"{ACCOUNTS}/second", {"Password": "another-password"}, auth=SECOND).ok


@pytest.mark.parametrize(("fault", "acts"), [("lose_reply", True), ("swallow", False)])
def test_a_spoiled_write_gets_no_answer(bmcs, fault, acts):
    machine = bmcs.take()
    machine.bmc.spoil(fault, "POST", "Accounts")

    with pytest.raises(requests.ConnectionError):
        call(machine, "POST", ACCOUNTS, NEW)

    assert call(machine, "POST", ACCOUNTS, NEW).status_code == (409 if acts else 201)


def test_accounts_and_sessions_are_stored_until_a_reset(bmcs, bmc_lab):
    machine = bmcs.take()
    machine.bmc.put_account(*SECOND)
    token = log_in(machine, *SECOND).headers["X-Auth-Token"]

    with closing(Journal(bmc_lab.directory)) as journal:
        restarted = Machine(machine.hardware, journal, 0, lambda *_: None).state.bmc
    assert (restarted.authenticate(*SECOND).username, restarted.sessions[0].token) == ("second", token)

    bmc_lab.reset_machines()
    assert (list(machine.bmc.accounts()), machine.bmc.sessions()) == (["admin"], [])


def test_a_lab_stored_with_one_port_for_all_bmcs_keeps_its_addresses_and_passwords(tmp_path):
    plan = MachinePlan("old", "ams", "rack-1")
    ports = {"services": 20001, "bmc": 20002, "bmc-tls": 20003}
    stored = {"ironics": {}, "machines": {"old": asdict(plan)}, "pace": 1, "ports": ports, "secret": "s", "ipv6": False}
    (tmp_path / "lab.json").write_text(json.dumps(stored))

    manifest = Manifest.prepare(tmp_path, LabPlan([], [plan]))

    assert LabMachine(manifest, "old", None).redfish_address() == "http://127.0.0.1:20002"
    with closing(Journal(tmp_path)) as journal:
        journal.commit("old", {"disks": {}, "bmc_password": "changed", "agent": None}, [])
        assert Machine(Hardware(plan), journal, 0, lambda *_: None).state.bmc.authenticate("admin", "changed")


def test_a_port_for_all_bmcs_checks_the_password_of_the_machine_in_the_path(bmcs):
    from sushy_tools.emulator.main import app

    from deploy.lab.bmc import bmc_of

    changed, other = bmcs.take(), bmcs.take()
    changed.set_bmc_password("changed")
    client = Client(bmc_of(None, app, Delays()))

    assert [client.get(each.system_path, auth=("admin", "changed")).status_code for each in (changed, other)] == [
        200,
        401,
    ]
    assert client.post(SESSIONS, json={"UserName": "admin", "Password": "changed"}).status_code == 404
