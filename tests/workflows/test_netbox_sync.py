"""A sync from its request to its report, against a small NetBox on loopback."""

import json
import threading
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import Event, Grant, Host, NetBoxSource, NetBoxSync, Operation
from inventory.policy.access import SYSTEM, Actor
from inventory.services.backup.restores import begin_restore
from inventory.services.hosts import host_records
from inventory.services.netbox import device_import, sources, syncs
from inventory.services.netbox.device_import import import_devices
from tests.support.builders.fleet import make_host, make_site
from tests.support.netbox import FakeNetBox, add_source, choice, inspected, run_queued, sync
from tests.support.waiting import wait_for
from tests.support.web.clients import make_user
from workflows.netbox import client
from workflows.netbox.sync_loop import SyncLoop, run_sync

pytestmark = pytest.mark.django_db
PASSWORD = "the-bmc-password"
MAC = "52:54:00:0a:00:01"


@pytest.fixture
def netbox():
    make_site()
    with FakeNetBox() as server:
        add_source(server.url, server.token, bmc_username="root", bmc_password=PASSWORD)
        yield server


def server(netbox, number=1, **fields):
    usual = {"mac": f"52:54:00:0a:00:{number:02}", "address": f"198.51.100.{number}/24", "rack": "R1"}
    return netbox.add_server(f"db-{number}", **usual | {"oob_ip": f"192.0.2.{number}/24"} | fields)


def edit(**values):
    sources.edit_source(SYSTEM, "racks", values)


def edit_host(**values):
    host_records.edit_host(SYSTEM, Host.objects.get().pk, values)


def report(**options):
    done = sync(**options)
    assert (done.state, done.error_detail) == ("succeeded", "")
    return done.report


def disputed(shown):
    return [(each["field"], each["netbox"], each["ironyard"]) for each in shown["conflicts"]]


def test_a_device_becomes_a_host_with_all_that_netbox_knows(netbox):
    server(netbox, rack="Row 1", tenant="Payments", serial="SN1", asset_tag="A-1")["name"] = "DB-1"

    shown, host = report(), Host.objects.get()

    assert (host.name, host.failure_domain.name, host.boot_mac, host.running) == ("db-1", "Row-1", MAC, False)
    assert (host.bmc_address, host.bmc_username, host.bmc_password) == ("redfish://192.0.2.1", "root", PASSWORD)
    assert host.labels == {"serial-number": "SN1", "asset-tag": "A-1", "tenant": "Payments", "device-role": "Server"}
    addresses = [{"address": "198.51.100.1/24"}]
    assert host.interfaces == [{"name": "eno1", "type": "ethernet", "mac": MAC, "addresses": addresses}]
    assert (shown["ready"]["enroll"], shown["problems"]) == ([str(host.pk)], [])
    again = report()
    assert (again["counts"]["unchanged"], again["conflicts"], again["problems"]) == (1, [], [])


def test_a_lag_with_a_vlan_becomes_a_bond_with_a_vlan(netbox):
    device = netbox.add_device("db-1")
    bond = netbox.add_interface(device, "bond0", "lag", mtu=9000)
    for number in (1, 2):
        netbox.add_interface(device, f"eno{number}", mac=f"52:54:00:0a:00:0{number}", lag=bond)
    netbox.add_interface(device, "eno3", mac="52:54:00:0a:00:03", enabled=False)
    vlan = netbox.add_interface(device, "bond0.210", "virtual", parent=bond, vlan=210)
    netbox.add_address(vlan, "198.51.100.9/24", "deprecated")
    device["primary_ip4"] = netbox.add_address(vlan, "198.51.100.1/24")
    netbox.add_address(netbox.add_interface(device, "idrac", mgmt_only=True), "2001:db8::1/64")

    report()

    host = Host.objects.get()
    bond, *nics, vlan = host.interfaces
    assert (bond["members"], bond["bond_mode"], bond["mtu"], len(nics)) == (["eno1", "eno2"], "802.3ad", 9000, 2)
    assert (vlan["parent"], vlan["vlan"], vlan["addresses"]) == ("bond0", 210, [{"address": "198.51.100.1/24"}])
    assert (host.boot_mac, host.bmc_address) == (MAC, "redfish://[2001:db8::1]")


def test_interfaces_that_cannot_be_read_refuse_a_device_unless_it_is_active(netbox):
    for number, status in enumerate(("planned", "active"), 1):
        device = netbox.add_device(status, status=status)
        bridge = netbox.add_interface(device, "br0", "bridge")
        device["primary_ip4"] = netbox.add_address(bridge, f"198.51.100.{number}/24")

    assert [row["outcome"] for row in report(skip_errors=True)["rows"]] == ["refused", "created"]
    assert (Host.objects.get().running, Host.objects.get().interfaces) == (True, [])


def test_an_edit_between_the_plan_and_the_write_is_not_overwritten(netbox, monkeypatch):
    device, carry_out = server(netbox), device_import.carry_out
    report()
    device["rack"]["name"] = "R2"
    monkeypatch.setattr(device_import, "carry_out", lambda *given: (edit_host(failure_domain="R9"), carry_out(*given)))

    done = sync()

    assert (done.error_code, done.report["imported"]) == ("plan_changed", False)


def test_a_custom_field_can_hold_the_bmc_address(netbox):
    edit(bmc_address="{cf_bmc}", bmc_password=PASSWORD)
    server(netbox, bmc="redfish+http://127.0.0.1:1/redfish/v1/Systems/1")
    server(netbox, 2)

    (warning,) = report()["problems"]

    assert "db-2: It has no cf_bmc in NetBox" in warning["message"]
    held = [(host.bmc_address, host.has_bmc_credentials) for host in Host.objects.order_by("name")]
    assert held == [("redfish+http://127.0.0.1:1/redfish/v1/Systems/1", True), (None, False)]


def test_every_page_is_read_and_no_next_link_is_followed(netbox):
    for number in range(1, 7):
        server(netbox, number, site="ams" if number < 6 else "fra")

    assert report()["counts"]["created"] == 5
    assert all(method == "GET" and path.startswith("/api/") for method, path, _ in netbox.calls)
    assert all(host.interfaces for host in Host.objects.all())


def test_a_preview_changes_nothing_and_its_plan_holds_the_sync_to_it(netbox):
    device = server(netbox)
    plan = report(dry_run=True)["plan"]
    device["oob_ip"]["address"] = "192.0.2.77/24"

    assert sync(plan=plan).error_code == "plan_changed"
    assert not Host.objects.exists()
    assert report(plan=report(dry_run=True)["plan"])["imported"]


def test_a_bad_device_stops_the_sync_unless_it_is_skipped(netbox):
    server(netbox)
    server(netbox, 2)["name"] = None

    refused = sync()

    assert (refused.error_code, refused.report["imported"], Host.objects.count()) == ("import_refused", False, 0)
    assert report(skip_errors=True)["counts"] == {"created": 1, "changed": 0, "unchanged": 0, "refused": 1}


def test_rule_1_an_active_device_is_running_and_a_sync_starts_and_forgets_nothing(netbox):
    device = server(netbox, status="active")
    assert report()["ready"] == {"enroll": [], "adopt": [str(Host.objects.get().pk)]}

    device["status"] = choice("decommissioning")
    report(overwrite=True)
    netbox.devices.clear()

    assert report()["missing"] == ["db-1"]
    assert Host.objects.get().running
    assert not Operation.objects.exists()


@pytest.mark.parametrize("fault", ["taken address", "shared address", "bad BMC", "no name"])
@pytest.mark.parametrize("state", ["new", "available"])
def test_rule_1_an_active_device_that_is_skipped_still_keeps_its_host_from_being_erased(netbox, state, fault):
    device = server(netbox)
    report()
    Host.objects.update(state=state)
    device["status"], device["serial"] = choice("active"), "NEW"
    if fault == "taken address":
        make_host("other", given={"interfaces": [{"name": "boot", "addresses": ["198.51.100.9/24"]}]})
        netbox.addresses[0]["address"] = "198.51.100.9/24"
    elif fault == "shared address":
        server(netbox, 2, address="198.51.100.1/24")
    elif fault == "bad BMC":
        device["oob_ip"]["address"] = "no address"
    else:
        device["name"] = None
    assert sync().error_code == "import_refused"

    shown, host = report(skip_errors=True), Host.objects.get(name="db-1")

    assert (host.running, host.protected) == (state == "new", state == "available")
    assert (host.addresses.get().ip, host.labels.get("serial-number")) == ("198.51.100.1", None)
    assert {"error", "warning"} == {each["severity"] for each in shown["problems"]}


@pytest.mark.parametrize("path", ["/api/dcim/devices/", "/api/dcim/interfaces/", "/api/ipam/ip-addresses/"])
@pytest.mark.parametrize("fault", ["error", "short", "shifted", "not a list"])
def test_rule_4_a_partial_answer_changes_nothing(netbox, path, fault):
    devices = [server(netbox, number) for number in (1, 2, 3)]
    report()
    devices[0]["serial"] = "NEW"

    def interfere(method, called, query):
        if called == path and query.get("offset") == ["2"]:
            _, page = netbox.answer(method, called, query | {"offset": ["1"]}, None)
            faults = {"error": (502, {}), "short": (200, page | {"results": []}), "shifted": (200, page)}
            return faults.get(fault, (200, {"hello": 1}))
        return None

    netbox.interfere, versions = interfere, list(Host.objects.order_by("name").values_list("version"))
    done = sync()

    assert (done.state, done.report) == ("failed", None)
    assert done.error_code != "internal"
    assert list(Host.objects.order_by("name").values_list("version")) == versions


def test_a_filter_that_netbox_ignores_is_refused_but_one_that_finds_all_is_not(netbox):
    server(netbox)
    edit(filter="site=ams&rakc=R1")

    done = sync()

    assert (done.error_code, Host.objects.count()) == ("filter_ignored", 0)
    assert "ignores the filter rakc" in done.error_detail
    edit(filter="site=ams&role=server")
    assert report()["counts"]["created"] == 1


def test_too_many_devices_are_refused_after_one_page(netbox, monkeypatch):
    monkeypatch.setattr(client, "MAX_DEVICES", 2)
    for number in (1, 2, 3):
        server(netbox, number)

    assert "finds 3 devices, and the limit is 2" in sync().error_detail
    assert sum("offset" in query for _, _, query in netbox.calls) == 1


def test_rule_6_the_token_follows_no_redirect_and_no_secret_is_shown(netbox):
    server(netbox)
    report()
    with FakeNetBox() as other:
        netbox.interfere = lambda *_: (302, {}, ("Location", f"{other.url}/api/dcim/devices/"))
        assert "redirect" in sync().error_detail
        assert not other.calls
    netbox.interfere = lambda *_: (403, {"detail": f"{netbox.token} has expired"})

    assert "Check the token" in sync().error_detail
    stored = json.dumps([list(model.objects.values()) for model in (Event, NetBoxSource, NetBoxSync)], default=str)
    assert netbox.token not in stored
    assert PASSWORD not in stored


def test_a_change_in_netbox_is_taken_and_one_made_here_is_a_conflict(netbox):
    device = server(netbox, serial="SN1")
    report()
    edit_host(failure_domain="R9", bmc_username="own", bmc_password="own-password")
    device["serial"], netbox.addresses[0]["address"] = "SN2", "198.51.100.50/24"

    for _ in range(2):
        assert disputed(report()) == [("failure_domain", "R1", "R9")]

    host = Host.objects.get()
    assert (host.failure_domain.name, host.labels["serial-number"]) == ("R9", "SN2")
    assert [address.ip for address in host.addresses.all()] == ["198.51.100.50"]
    assert report(overwrite=True)["conflicts"] == []
    host = Host.objects.get()
    assert (host.failure_domain.name, host.bmc_password) == ("R1", "own-password")


def test_an_address_set_here_is_a_conflict_and_a_gateway_is_none(netbox):
    server(netbox)
    report()
    nic = {"name": "eno1", "mac": MAC}
    edit_host(interfaces=[nic | {"addresses": [{"address": "198.51.100.1/24", "gateway": "198.51.100.254"}]}])
    assert (report()["conflicts"], Host.objects.get().interfaces[0]["addresses"][0]["gateway"]) == (
        [],
        "198.51.100.254",
    )

    edit_host(interfaces=[nic | {"addresses": ["198.51.100.99/24"]}])

    assert [field for field, *_ in disputed(report())] == ["interfaces"]
    assert Host.objects.get().addresses.get().ip == "198.51.100.99"


def test_a_host_with_the_name_and_another_bmc_gets_only_the_mark_as_running(netbox):
    make_host("db-1", given={"bmc_address": "redfish://192.0.2.200", "bmc_password": "", "bmc_username": ""})
    edit(write_back=["state"])
    server(netbox, status="active", serial="SN1", custom_fields={"ironyard_state": None})

    shown, host = report(), Host.objects.get()

    assert ("bmc_address", "redfish://192.0.2.1", "redfish://192.0.2.200") in disputed(shown)
    assert (host.running, host.has_bmc_credentials, host.interfaces, host.labels) == (True, False, [], {})
    assert shown["writes"] == []


def test_a_renamed_device_makes_no_second_host(netbox):
    device = netbox.add_device("db-1")
    report()
    device["name"] = "db-one"

    assert disputed(report()) == [("name", "db-one", "db-1")]
    assert Host.objects.get().name == "db-1"


def test_write_back_fills_in_what_netbox_lacks_once_it_is_chosen(netbox):
    device = server(netbox, mac=None, custom_fields={"ironyard_state": None})
    report()
    inspected("db-1", "SN1", MAC)
    assert report()["writes"] == []
    edit(write_back=["serial", "macs", "state"])
    assert [write["written"] for write in report(dry_run=True)["writes"]] == [False] * 3
    assert {method for method, *_ in netbox.calls} == {"GET"}

    assert [write["written"] for write in report()["writes"]] == [True] * 3

    assert (device["serial"], device["custom_fields"]["ironyard_state"]) == ("SN1", "new")
    assert (netbox.interfaces[0]["mac_address"], device["status"]["value"]) == (MAC.upper(), "planned")
    assert report()["writes"] == []


def test_write_back_overwrites_no_serial_not_even_one_entered_meanwhile(netbox):
    device = server(netbox)
    report()
    inspected("db-1", "SN1", MAC)
    edit(write_back=["serial"])
    netbox.interfere = lambda _, path, __: device.update(serial="TYPED") if path.endswith(f"/{device['id']}/") else None

    assert [write["written"] for write in report()["writes"]] == [False]
    assert disputed(report()) == [("inspected serial", "TYPED", "SN1")]
    assert device["serial"] == "TYPED"


def test_a_refused_write_fails_the_sync_and_keeps_its_hosts(netbox):
    server(netbox, custom_fields={"ironyard_state": None})
    edit(write_back=["state"])
    netbox.interfere = lambda method, *_: (403, {"detail": "Read only"}) if method == "PATCH" else None

    done = sync()

    assert (done.error_code, done.report["imported"], Host.objects.count()) == ("write_back_failed", True, 1)


def test_the_schedule_waits_for_a_sync_on_request_and_then_for_its_interval(netbox):
    def after_an_hour():
        NetBoxSync.objects.update(finished_at=F("finished_at") - timedelta(hours=1))
        return [each.actor for each in run_queued()]

    edit(sync_minutes=30)
    report(dry_run=True)
    assert after_an_hour() == []
    report()
    server(netbox)
    assert run_queued() == []
    assert (after_an_hour(), Host.objects.count()) == (["(NetBox source racks)"], 1)
    edit(filter="site=fra")
    assert after_an_hour() == []


def test_rule_3_a_sync_whose_worker_stopped_is_finished_by_another_with_one_import(netbox):
    server(netbox)
    syncs.request_sync(SYSTEM, {"source": "racks", "plan": report(dry_run=True)["plan"]})
    (first,) = syncs.claim_syncs()
    import_devices(first, client.NetBoxClient(first.source, 60, lambda: None).devices())
    assert run_queued() == []
    NetBoxSync.objects.update(alive_at=timezone.now() - 2 * syncs.LEASE)

    (second,) = run_queued()
    netbox.calls.clear()
    run_sync(first, 60)

    assert (second.state, second.report["counts"]["created"], netbox.calls) == ("succeeded", 1, [])


def test_rule_7_a_sync_has_a_deadline(netbox):
    syncs.request_sync(SYSTEM, {"source": "racks"})
    NetBoxSync.objects.update(created_at=timezone.now() - 2 * syncs.DEADLINE)

    assert (run_queued(), NetBoxSync.objects.get().error_code) == ([], "timeout")


def test_an_edit_a_lost_role_or_a_restore_stops_a_sync(netbox):
    server(netbox)
    operator = Actor.for_user(make_user("ann", "operator", "ams"))
    for interrupt in (lambda: edit(filter="role=server"), Grant.objects.all().delete):
        syncs.request_sync(operator, {"source": "racks"})
        (claimed,) = syncs.claim_syncs()
        interrupt()
        run_sync(claimed, 60)
    syncs.request_sync(SYSTEM, {"source": "racks"})
    begin_restore(timezone.now())

    assert {each.error_code for each in NetBoxSync.objects.all()} == {"source_changed", "forbidden", "restored"}
    assert not Host.objects.exists()
    with pytest.raises(Conflict, match="paused"):
        sync()


@pytest.mark.django_db(transaction=True)
def test_rule_11_a_netbox_that_hangs_holds_no_lock_and_delays_no_other_source(netbox, timings):
    released, loop = threading.Event(), SyncLoop(timings)
    netbox.interfere = lambda *_: released.wait() and None
    slow = syncs.request_sync(SYSTEM, {"source": "racks"})
    with FakeNetBox() as other:
        server(other)
        add_source(other.url, other.token, name="other")
        loop.start()
        try:
            wait_for(lambda: netbox.calls)
            quick = syncs.request_sync(SYSTEM, {"source": "other"})
            wait_for(lambda: syncs.get_sync(SYSTEM, quick.pk).state == "succeeded")
            edit_host(failure_domain="R9")
        finally:
            released.set()
            wait_for(lambda: not syncs.get_sync(SYSTEM, slow.pk).is_open)
            loop.stop(60)
