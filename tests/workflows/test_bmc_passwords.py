"""Rotating and verifying a BMC's password as operations. `test_bmc_credentials` has the faults at each call."""

import pytest
import requests
from django.utils import timezone

from inventory.base.encryption import MASK
from inventory.base.errors import Conflict, InvalidInput, OperationFailed
from inventory.models import Batch, CredentialChange, Event, Host, Operation, Site
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import request_batch
from inventory.services.hosts.known_passwords import reveal_passwords
from inventory.services.operations import progress
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.retry import retry_operation
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.stepping import poll
from tests.support.waiting import wait_for
from workflows.bmc.client import BmcClient

TYPED = "Marker-typed-7"
ROTATE, VERIFY = "rotate_bmc_password", "verify_bmc_password"


@pytest.fixture
def pair(records, bmcs):
    """Give a BMC, and two hosts with no node that share its account."""
    records.ironic("ams-1")
    machine, other = bmcs.take(), bmcs.take()
    machine.bmc.configure(also_manages=[other.name], lockout_threshold=2)
    login = {"bmc_username": machine.bmc_username, "bmc_password": machine.bmc_password}
    addresses = {"a": machine.bmc_address, "b": other.bmc_url(through=machine)}
    return machine, *(records.host(name, bmc_address=address, **login) for name, address in addresses.items())


def run_steps(operation):
    """Return the error code that the operation fails with, or None."""
    admit_queued()
    try:
        for step in operation.steps.all():
            assert poll(operation, step.name)
    except OperationFailed as failure:
        progress.end_operation(operation.pk, failure.code, failure.detail)
        return failure.code
    return None


def run_batch(kind, hosts, **params):
    request_batch(SYSTEM, {"kind": kind, "hosts": [str(host.pk) for host in hosts], "params": params})
    feed_batches()
    return [run_steps(operation) for operation in Operation.objects.filter(state="queued").order_by("subject_name")]


def stored():
    return {host.bmc_password for host in Host.objects.all()}


@pytest.mark.parametrize("params", [{}, {"password": TYPED}])
def test_rule_6_a_batch_changes_a_shared_account_once_and_shows_no_password(pair, bmcs, params):
    machine, *hosts = pair

    assert run_batch(ROTATE, hosts, **params) == [None, None]

    password = machine.bmc.accounts()["admin"].password
    assert stored() == {password} == {params.get("password", password)} != {machine.bmc_password}
    assert len(bmcs.log(machine, "account_write")) == 1 and not bmcs.log(machine, "failed_login")
    assert Batch.objects.get().params == dict.fromkeys(params, MASK)
    assert password not in str([list(model.objects.values()) for model in (Event, Operation, Batch, Host)])


def test_a_retry_has_the_typed_password_and_a_repeated_key_must_have_it_too(pair, records):
    machine, host, _ = pair
    first = records.request(ROTATE, host, key="k", password=TYPED)
    assert records.request(ROTATE, host, key="k", password=TYPED) == first
    with pytest.raises(Conflict, match="another request"):
        records.request(ROTATE, host, key="k", password="Another-one-8")
    cancel_operation(SYSTEM, first.pk)

    assert run_steps(retry_operation(SYSTEM, first.pk)) is None

    assert stored() == {machine.bmc.accounts()["admin"].password} == {TYPED}


def test_a_retry_ends_the_session_that_the_first_try_left(pair, records):
    machine, host, _ = pair
    login = {"UserName": machine.bmc_username, "Password": machine.bmc_password}
    requests.post(f"{machine.redfish_address()}/redfish/v1/SessionService/Sessions", json=login, timeout=30)
    machine.bmc.spoil(403, method="DELETE")
    first = records.request(ROTATE, host, password=TYPED)
    assert run_steps(first) == "bmc_refused"

    assert run_steps(retry_operation(SYSTEM, first.pk)) is None

    assert machine.bmc.sessions() == []


def test_rule_10_what_cannot_be_rotated_is_refused_with_the_cause(pair, records, bmcs):
    machine, host, sibling = pair
    with pytest.raises(Conflict, match="IPMI"):
        records.request(ROTATE, records.host("ipmi", bmc_address="ipmi://127.0.0.1:6230"))
    for password in ("", MASK, " padded ", "pässword-1"):
        with pytest.raises(InvalidInput, match=r"params\.password"):
            records.request(ROTATE, host, password=password)
    Host.objects.filter(pk=sibling.pk).update(managed=False, state="provisioned")
    assert run_steps(records.request(ROTATE, host)) == "not_managed"
    sibling.delete()
    machine.bmc.configure(account_service=False)
    assert run_steps(records.request(ROTATE, host)) == "bmc_unsupported"

    assert not bmcs.log(machine, "account_write")


def test_a_wrong_typed_password_replaces_nothing_and_costs_a_batch_one_failed_login(pair, bmcs):
    machine, *hosts = pair

    assert run_batch(VERIFY, hosts, password=TYPED) == ["bmc_login_refused"] * 2
    assert stored() == {machine.bmc_password} and len(bmcs.log(machine, "failed_login")) == 1

    machine.set_bmc_password(TYPED)
    assert run_batch(VERIFY, hosts[:1], password=TYPED) == [None]
    assert stored() == {TYPED} and not bmcs.log(machine, "account_write")


def test_rule_7_a_typed_password_settles_a_change_of_which_neither_holds(pair, records):
    machine, host, _ = pair
    machine.bmc.configure(lockout_threshold=5)
    machine.bmc.spoil("swallow")
    rotation = records.request(ROTATE, host)
    admit_queued()
    assert not poll(rotation, "change_bmc_password")
    machine.set_bmc_password(TYPED)
    CredentialChange.objects.update(next_check_at=timezone.now(), in_flight_until=timezone.now())
    cancel_operation(SYSTEM, rotation.pk)
    (undo,) = progress.begin_rollback(rotation.pk, "cancelled", "", "")
    assert poll(rotation, undo)
    assert "Both are kept" in progress.end_operation(rotation.pk).error_detail

    assert run_steps(records.request(VERIFY, host, password=TYPED)) is None

    assert stored() == {TYPED} and not CredentialChange.objects.filter(state="pending")


def test_the_password_of_a_forgotten_host_can_still_be_read(pair, records):
    machine, host, _ = pair
    run_steps(records.request(ROTATE, host))
    records.request("forget", host)

    newest, *_ = reveal_passwords("ams", "a")

    assert newest[1:] == ("admin", machine.bmc.accounts()["admin"].password)
    assert Event.objects.filter(type="site.password_revealed").exists()


def test_the_credentials_dialog_can_verify_first(pair, admin_client):
    machine, host, _ = pair
    form = {"hosts": str(host.pk), "key": "k", "bmc_password": TYPED, "verify": "on"}

    admin_client.post("/hosts/bulk/credentials/", form)

    batch = Batch.objects.get()
    assert (batch.kind, batch.secret_params) == (VERIFY, {"password": TYPED})
    assert stored() == {machine.bmc_password}


def test_a_running_hosts_ironic_is_kept_off_the_bmc_until_it_has_the_new_password(fleet, monkeypatch):
    (host,) = fleet.running(1)
    machine, set_password, seen = fleet.machine(host), BmcClient.edit_account, []
    machine.bmc.configure(lockout_threshold=3)

    def ironic_reads_bmc():
        return fleet.lab.ironics["ams-1"].request("GET", f"nodes/{host.node_uuid}/management/boot_device").ok

    def sending(*args):
        seen.append((fleet.node(host)["maintenance"], machine.bmc.sessions()))
        set_password(*args)

    wait_for(ironic_reads_bmc)
    monkeypatch.setattr(BmcClient, "edit_account", sending)
    machine.bmc.spoil("lose_reply")
    mark = fleet.lab.mark()

    operation = fleet.run(ROTATE, host, password=TYPED)

    ((held, sessions),) = seen
    assert held and sessions
    assert operation.steps.get(name="end_bmc_sessions").detail == f"Sessions ended: {len(sessions)}."
    assert not fleet.node(host)["maintenance"] and not fleet.fresh(host).maintenance
    wait_for(ironic_reads_bmc)
    assert machine.bmc.accounts()["admin"].password == TYPED
    assert fleet.lab.log(host.name, since=mark) == [] and not machine.bmc.accounts()["admin"].locked
    history = fleet.temporal(lambda client: client.get_workflow_handle(str(operation.pk)).fetch_history())
    assert TYPED.encode() not in b"".join(event.SerializeToString() for event in history.events)


def test_two_nodes_of_one_account_are_rotated_at_once_through_the_sites_link(fleet):
    fleet.ironic()
    first = fleet.host()
    machine = fleet.machine(first)
    second = fleet.host(bmc_address=lambda other: other.bmc_url(through=machine))
    machine.bmc.configure(also_manages=[second.name], lockout_threshold=3, keeps_sessions=False)
    for enrolling in [fleet.request("enroll", host) for host in (first, second)]:
        fleet.finish(enrolling)
    site = Site.objects.get()
    site.proxy = fleet.lab.links["ams"].url
    site.save()

    batch = request_batch(SYSTEM, {"kind": ROTATE, "hosts": [str(first.pk), str(second.pk)]})
    wait_for(lambda: Batch.objects.get(pk=batch.pk).finished_at)

    assert list(batch.items.values_list("state", "error_detail")) == [("succeeded", "")] * 2
    assert stored() == {machine.bmc.accounts()["admin"].password} != {machine.bmc_password}
    assert CredentialChange.objects.count() == 1
    for host in (first, second):
        assert not fleet.node(host)["maintenance"]
        path = f"nodes/{fleet.fresh(host).node_uuid}/management/boot_device"
        wait_for(lambda path=path: fleet.lab.ironics["ams-1"].request("GET", path).ok)
