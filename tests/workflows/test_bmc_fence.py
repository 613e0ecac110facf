"""The `bmc` fencing policy, step by step against the lab's BMCs, with no Ironic."""

from dataclasses import replace

import pytest
import requests

from inventory.base.errors import Conflict
from inventory.models import Host, HostArchive, Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.steps import FENCE_BMC
from inventory.services.failover import evacuation
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts import host_records, ownership
from inventory.services.ironics import ironic_records
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from tests.support.builders.by_hand import dispatch, fresh, open_operations, run_steps
from tests.support.builders.failovers import at_fence, finish_move, move_of, past_fence
from tests.support.stepping import begin, poll
from tests.support.timings import SHORT
from tests.support.waiting import wait_for
from workflows.activities.polling import Wait, poll_step
from workflows.bmc import fencing
from workflows.bmc.transport import Transport
from workflows.observer.repairs import ironics_with_repairs

TIMINGS = replace(SHORT, bmc_call_in_flight=0.05, bmc_retry=0.01)


@pytest.fixture
def old(records):
    records.ironic("new")
    return records.ironic("old", standby="new", fencing="bmc", auto_failover=True)


@pytest.fixture
def add(records, old, bmcs):
    def add(name="h", machine=None, address=None, **options):
        machine = machine or bmcs.take()
        machine.bmc.configure(**options)
        credentials = {"bmc_username": machine.bmc_username, "bmc_password": machine.bmc_password}
        address = address or machine.bmc_address
        return records.host(name, state="provisioned", ironic=old, bmc_address=address, **credentials), machine

    return add


def fail_over(records, ironic):
    failover = at_fence(records, ironic)
    assert poll(failover, "fence")
    return past_fence(fresh(failover))


def fence(name="h"):
    """Run the host's fence until it is done or waits for a person, and return what it says."""
    move = move_of(name)
    run_steps(move, until=FENCE_BMC)
    attempt = begin(move, FENCE_BMC, timings=TIMINGS)
    wait_for(lambda: not isinstance(poll_step(attempt), Wait), "the fence to end")
    return fresh(move).note or move.steps.get(name=FENCE_BMC).detail


def finish(failover, *names):
    for name in names:
        finish_move(name)
    run_steps(failover)


def sign_in(machine):
    """Open a session as an Ironic does, and return a function that says whether it still works."""
    root, body = machine.redfish_address(), {"UserName": machine.bmc_username, "Password": machine.bmc_password}
    token = requests.post(f"{root}/redfish/v1/SessionService/Sessions", json=body, timeout=30).headers["X-Auth-Token"]
    return lambda: requests.get(root + machine.system_path, headers={"X-Auth-Token": token}, timeout=30).ok


def working(machine):
    return {name: account.password for name, account in machine.bmc.accounts().items() if account.enabled}


def credentials(host):
    return {fresh(host).bmc_username: fresh(host).bmc_password}


@pytest.mark.parametrize("options", [{}, {"account_slots": True, "requires_etag": True}])
def test_rule_2_the_old_account_and_its_session_stop_working_and_failing_back_piles_up_none(
    records, old, add, bmcs, options
):
    host, machine = add(lockout_threshold=3, **options)
    session_works = sign_in(machine)
    assert session_works()

    failover = fail_over(records, old)
    note = fence()

    assert (session_works(), working(machine)) == (False, credentials(host))
    assert fresh(host).bmc_username.startswith("iy-new-") and fresh(host).bmc_password not in note
    for fact in ("admin is disabled", "(1 ended)", "old credentials are refused", "no administrator account left"):
        assert fact in note
    finish(failover, "h")
    earlier = fresh(host).bmc_username
    finish_back = fail_over(records, ironic_records.edit_ironic(SYSTEM, "new", {"standby": "old", "fencing": "bmc"}))
    assert f"{earlier} was deleted" in fence()
    finish(finish_back, "h")
    assert (working(machine), set(machine.bmc.accounts())) == (credentials(host), {"admin", *credentials(host)})
    assert fresh(host).bmc_username.startswith("iy-old-") and bmcs.log(machine, "bmc_write") == []


@pytest.mark.parametrize("threshold", [0, 3])
def test_rule_9_a_full_bmc_gets_a_new_password_and_the_note_tells_of_lockout(records, old, add, bmcs, threshold):
    host, machine = add(max_accounts=1, lockout_threshold=threshold)
    session_works = sign_in(machine)
    failover = fail_over(records, old)

    note = fence()

    assert (session_works(), working(machine)) == (False, credentials(host))
    assert fresh(host).bmc_username == "admin" and fresh(host).bmc_password != host.bmc_password
    assert ("can lock out" in note, "are refused" in note) == (bool(threshold), not threshold)
    assert len(bmcs.log(machine, "failed_login")) == (0 if threshold else 1)
    finish_move("h")
    assert poll(failover, "move_hosts")
    assert ("Stop old now" in fresh(failover).note) == bool(threshold)


def test_an_account_that_cannot_be_disabled_gets_the_new_password(records, old, add):
    host, machine = add()
    machine.bmc.spoil(400, method="PATCH")
    fail_over(records, old)

    assert "would not disable admin" in fence()
    assert working(machine) == credentials(host) | {"admin": fresh(host).bmc_password}


@pytest.mark.parametrize(
    ("fault", "method"), [("lose_reply", "POST"), ("swallow", "POST"), ("lose_reply", "PATCH"), ("swallow", "DELETE")]
)
def test_rule_3_a_lost_request_or_answer_leaves_one_known_account(records, old, add, fault, method):
    host, machine = add()
    session_works = sign_in(machine)
    machine.bmc.spoil(fault, method=method)
    fail_over(records, old)

    assert "new account" in fence()
    assert (session_works(), working(machine)) == (False, credentials(host))


@pytest.mark.parametrize("writes", [1, 2, 3])
def test_rule_3_a_crash_after_any_write_leaves_working_credentials_and_the_fence_then_finishes(
    records, old, add, monkeypatch, writes
):
    host, machine = add()
    session_works, write, left = sign_in(machine), Transport.write, iter(range(writes - 1, -9, -1))

    def dying(*arguments, **options):
        write(*arguments, **options)
        if next(left) == 0:
            raise SystemExit

    monkeypatch.setattr(Transport, "write", dying)
    fail_over(records, old)
    with pytest.raises(SystemExit):
        fence()

    assert credentials(host).items() <= working(machine).items()
    assert "No old session is left" in fence()
    assert (session_works(), working(machine)) == (False, credentials(host))


def test_rule_2_a_session_that_the_bmc_will_not_end_is_no_fence(records, old, add):
    _, machine = add()
    sign_in(machine)
    machine.bmc.spoil(403, method="DELETE", times=9)
    fail_over(records, old)

    assert "would not end 1 of the sessions" in fence()
    assert open_operations() == {"h": "waiting"}


def test_rule_2_a_session_that_is_listed_and_cannot_be_read_is_ended(records, old, add):
    _, machine = add()
    session_works = sign_in(machine)
    machine.bmc.spoil(404, method="GET", path="/Sessions/", times=9)
    fail_over(records, old)

    assert "(1 ended)" in fence()
    assert not session_works()


def test_rule_2_a_session_opened_before_a_slow_bmc_refuses_the_old_password_is_ended(records, old, add, monkeypatch):
    _, machine = add()
    signs_in, sessions = fencing.signs_in, []

    def applied_only_now(*arguments):
        machine.bmc.put_account("admin", enabled=True)
        sessions.append(sign_in(machine))
        machine.bmc.put_account("admin", enabled=False)
        return signs_in(*arguments)

    monkeypatch.setattr(fencing, "signs_in", applied_only_now)
    fail_over(records, old)

    assert "No old session is left" in fence()
    assert [works() for works in sessions] == [False]


def test_a_bmc_that_states_no_roles_is_fenced(records, old, add, monkeypatch):
    host, machine = add()
    get = Transport.get

    def without_role(*arguments, **options):
        reply = get(*arguments, **options)
        reply.body.pop("RoleId", None)
        return reply

    monkeypatch.setattr(Transport, "get", without_role)
    fail_over(records, old)

    assert "new account" in fence()
    assert working(machine) == credentials(host)


def test_rule_2_the_account_of_the_old_node_is_revoked_though_the_host_was_given_another(records, old, add):
    host, machine = add()
    node = {"driver": "redfish", "driver_info": {"redfish_username": "admin", "redfish_password": "******"}}
    archive = HostArchive(host=host)
    archive.snapshot = {"node": node}
    archive.save()
    machine.bmc.put_account("typed", password="typed-password", role="Administrator")
    host_records.edit_host(SYSTEM, host.pk, {"bmc_username": "typed", "bmc_password": "typed-password"})
    fail_over(records, old)

    fence()

    assert working(machine) == credentials(host)


def test_hosts_of_one_account_share_one_new_account_which_the_old_ironic_is_not_given_meanwhile(
    records, old, add, bmcs
):
    second_machine = bmcs.take()
    first, machine = add("a", also_manages=[second_machine.name])
    second, _ = add("b", machine, second_machine.bmc_url(through=machine))
    failover = fail_over(records, old)

    fence("a")
    cancel_operation(SYSTEM, move_of("b").pk)
    progress.end_operation(move_of("b").pk)

    assert working(machine) == credentials(first) == credentials(second)
    assert old.pk not in ironics_with_repairs()
    finish(failover, "a")
    assert old.pk in ironics_with_repairs()

    # The old Ironic may have been given that account since, so it is replaced too.
    earlier = credentials(second)
    fail_over(records, old)
    fence("b")
    assert working(machine) == credentials(first) == credentials(second) != earlier


def test_the_second_host_of_an_account_changes_nothing_more(records, old, add, bmcs):
    second_machine = bmcs.take()
    _, machine = add("a", also_manages=[second_machine.name])
    add("b", machine, second_machine.bmc_url(through=machine))
    fail_over(records, old)
    fence("a")
    writes = bmcs.log(machine, "account_write")

    assert "admin is disabled" in fence("b")
    assert bmcs.log(machine, "account_write") == writes


def test_rule_5_an_account_that_a_watched_node_uses_is_left_alone(records, old, add, bmcs):
    second_machine = bmcs.take()
    _, machine = add("a", also_manages=[second_machine.name])
    watched, _ = add("b", machine, second_machine.bmc_url(through=machine))
    Host.objects.filter(pk=watched.pk).update(managed=False)
    fail_over(records, old)

    assert "only watches" in fence("a")
    assert bmcs.log(machine, "account_write") == []


def test_hosts_that_cannot_be_fenced_wait_with_their_causes_and_one_confirmation_covers_them(
    records, old, add, bmcs, admin_client, monkeypatch
):
    add("a-service", account_service=False)
    add("b-role")[1].bmc.put_account("admin", role="Operator")
    _, changed = add("c-password")
    changed.set_bmc_password("changed on the machine")
    add("d-silent")[1].bmc.spoil("swallow", method=None, times=99)
    add("e-fine")
    records.host("f-ipmi", state="provisioned", ironic=old, bmc_address="ipmi://127.0.0.1")
    monkeypatch.setattr(evacuation, "UNLIMITED", 1)
    Ironic.objects.update(max_operations=1)
    failover = fail_over(records, old)
    with pytest.raises(Conflict, match="waits for nobody"):
        confirm_operation(SYSTEM, failover.pk)

    causes = {
        "a-service": "no Redfish account service",
        "b-role": "the role Operator",
        "c-password": "refused the login",
        "d-silent": "closed the connection",
    }
    for name, cause in causes.items():
        assert cause in fence(name)
        dispatch()

    assert open_operations() == dict.fromkeys(causes, "waiting") | {"e-fine": "running"}
    assert len(bmcs.log(changed, "failed_login")) == 1
    assert "4 hosts could not be fenced" in admin_client.get("/").text
    dialog = f"/operations/{failover.pk}/confirm/"
    assert dialog in admin_client.get(f"/operations/{failover.pk}/").text
    assert all(cause in admin_client.get(dialog).text for cause in causes.values())
    assert "still answers. Stop it first" in admin_client.post(dialog, {"key": "1"}).text
    admin_client.post(dialog, {"key": "2", "override": "on"})
    dispatch()
    assert open_operations() == dict.fromkeys(causes, "queued") | {"e-fine": "running"}
    assert "new account" in fence("e-fine")
    finish_move("e-fine")
    for name in [*causes, "f-ipmi"]:
        note = fence(name)
        assert "not fenced" in note and "admin confirmed that old is stopped" in note
        finish_move(name)


def test_cancelling_a_failover_ends_the_moves_that_wait(records, old):
    records.host(state="provisioned", ironic=old, bmc_address="ipmi://127.0.0.1")
    failover = fail_over(records, old)
    assert "IPMI" in fence()

    cancel_operation(SYSTEM, failover.pk)
    dispatch()

    assert (open_operations(), Host.objects.get().ironic) == ({}, old)


@pytest.mark.parametrize(("before", "after"), [("bmc", "manual"), ("passive", "bmc")])
def test_rule_2_the_policy_at_the_fence_holds_for_every_host(records, old, before, after):
    records.host(state="provisioned", ironic=old)
    Ironic.objects.update(fencing=before)
    failover = at_fence(records, old)
    assert poll(failover, "fence")
    Ironic.objects.update(fencing=after)

    past_fence(fresh(failover))

    assert move_of("h").steps.filter(name=FENCE_BMC).exists() == (before == "bmc")


def test_rule_2_the_fence_does_not_cover_a_forgotten_host_or_work_under_way(records, old):
    ownership.forget(SYSTEM, records.host("forgotten", state="provisioned", ironic=old))
    records.host("busy", state="available", ironic=old)
    Host.objects.update(node_state="wait call-back")

    fail_over(records, old)

    assert old.tombstones.get().machine_keys and move_of("busy").params["hold"]


def test_rule_2_after_a_change_of_url_a_person_confirms_and_no_bmc_is_called(records, old):
    Ironic.objects.filter(pk=old.pk).update(former_urls=["http://127.0.0.1/former"])
    failover = at_fence(records, old)

    assert not poll(failover, "fence")
    assert "/former and http://127.0.0.1/old" in Operation.objects.get().note


def test_rule_9_readiness_names_an_ipmi_host_for_a_failover_and_not_for_a_drain(records, old):
    target = records.ironic("ipmi", drivers={"ipmi": {"boot": ["ipxe"], "deploy": ["direct", "ramdisk"]}})
    host = records.host(state="available", ironic=old, bmc_address="ipmi://127.0.0.1")

    assert "IPMI" in str(get_readiness(SYSTEM, "old", target.name).at_risk[host])
    assert get_readiness(SYSTEM, "old", target.name, fenced=False).ready
