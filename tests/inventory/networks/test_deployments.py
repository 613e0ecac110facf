"""What a deployment writes of a host's interfaces, and when its addresses return."""

import json
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest

from inventory.base.errors import InvalidInput
from inventory.machine.network_data import static_ips
from inventory.models import Batch, Step
from inventory.policy.access import SYSTEM
from inventory.preflight.network_data import check_network_data
from inventory.services.batches import cluster_phases
from inventory.services.batches.batch_requests import request_batch
from inventory.services.batches.plans import dry_run_batch
from inventory.services.clusters.config_drives import config_drives
from inventory.services.hosts import ownership
from inventory.services.hosts.board_swap import swap_board
from inventory.services.hosts.held_addresses import release_held_addresses
from inventory.services.hosts.host_records import set_interfaces
from inventory.services.networks import network_records
from inventory.services.operations import progress
from inventory.services.rollouts.planning import plan_rollout
from tests.support.builders.by_hand import dispatch, fresh, open_operation, run_steps
from tests.support.builders.clustered import ask, cluster, hosts_of
from tests.support.builders.inspected import MAC, inspect, network_data
from tests.support.builders.networked import addressed_host, holders, network, nic, shown

SCHEMA = Path(find_spec("ironic").origin).parent / "api/controllers/v1/network-data-schema.json"
OTHER_MAC = "52:54:00:aa:bb:02"


def written(operation):
    return (operation.secret_params["deployment"]["config_drive"] or {}).get("network_data")


def carry_out(records, kind, host, *, fails=False, **params):
    """Run an operation that erases, and return its network data."""
    operation = records.request(kind, host, **({"image": "os"} if kind in ("provision", "rebuild") else {}) | params)
    data = written(operation) if "deployment" in operation.secret_params else None
    dispatch()
    Step.objects.filter(operation=operation).update(intents={"sent": {"erases": True}})
    if fails:
        progress.end_operation(operation.pk, "deploy_failed", "It broke.")
    else:
        run_steps(fresh(operation))
    assert fresh(operation).state == ("failed" if fails else "succeeded")
    return data


@pytest.fixture
def host(records):
    network(gateway="192.0.2.1", dns=["203.0.113.53"])
    return addressed_host(records, "h", "prod")


def test_a_bond_with_a_vlan_becomes_network_data_that_ironic_and_the_preflight_accept(records, host):
    network("six", "2001:db8::/64", gateway="2001:db8::1", dns=["2001:db8::53"])
    infiniband = "80:00:02:08:fe:80:00:00:00:00:00:00:7c:fe:90:03:00:29:26:52"
    interfaces = [
        *nic("prod", "six", name="prod", parent="bond0", vlan=7, mtu=9000),
        *nic({"dhcp": True}, name="bond0", members=["a", "b"], bond_mode="802.3ad"),
        *nic(name="a", mac=MAC),
        *nic(name="b", mac=OTHER_MAC),
        *nic(name="unused"),
        *nic("198.51.100.7/24", name="ib0", type="infiniband", mac=infiniband),
    ]
    set_interfaces(SYSTEM, host.pk, interfaces)

    data = written(records.request("provision", host, image="os"))

    jsonschema.validate(data, json.loads(SCHEMA.read_text()))
    findings = check_network_data(data, None, {MAC, OTHER_MAC, "7c:fe:90:29:26:52"})
    assert [each.text for each in findings] == ["The network data is in a form that cloud-init reads."]
    links = {link.pop("id"): link for link in data["links"]}
    assert links.keys() == {"a", "b", "ib0", "bond0", "prod"}
    assert links["a"] == {"type": "phy", "ethernet_mac_address": MAC, "mtu": 9000}
    assert links["prod"] == {"type": "vlan", "vlan_link": "bond0", "vlan_id": 7, "vlan_mac_address": MAC, "mtu": 9000}
    assert [links["bond0"][key] for key in ("bond_links", "bond_mode", "mtu")] == [["a", "b"], "802.3ad", 9000]
    assert [(each["link"], each.get("ip_address"), each.get("netmask")) for each in data["networks"]] == [
        ("prod", "192.0.2.2", "255.255.255.0"),
        ("prod", "2001:db8::2", "ffff:ffff:ffff:ffff::"),
        ("bond0", None, None),
        ("ib0", "198.51.100.7", "255.255.255.0"),
    ]
    assert gateways(data) == ["192.0.2.1", "2001:db8::1"]
    assert [each["address"] for each in data["services"]] == ["203.0.113.53", "2001:db8::53"]


def gateways(data):
    return [route["gateway"] for each in data["networks"] for route in each.get("routes", [])]


def test_a_static_address_takes_its_networks_gateway_unless_another_is_stated(records, host):
    set_interfaces(SYSTEM, host.pk, nic("192.0.2.9/24"))
    assert gateways(carry_out(records, "provision", host)) == ["192.0.2.1"]

    set_interfaces(SYSTEM, host.pk, nic("prod", {"address": "198.51.100.7/24", "gateway": "198.51.100.1"}))
    assert gateways(carry_out(records, "rebuild", host)) == ["198.51.100.1"]


def test_interfaces_with_no_address_leave_the_images_dhcp_alone(records):
    assert carry_out(records, "provision", addressed_host(records, "h")) is None


def test_rule_10_a_nic_that_inspection_did_not_find_stops_the_deployment(records, host):
    set_interfaces(SYSTEM, host.pk, nic("prod", name="eno1"))
    with pytest.raises(InvalidInput, match="eno1 has no MAC"):
        records.request("provision", host, image="os", skip_checks=True)

    set_interfaces(SYSTEM, host.pk, nic("prod", name="eno1", mac=OTHER_MAC))
    inspect(host)
    with pytest.raises(InvalidInput, match=f"eno1 has the MAC {OTHER_MAC}"):
        records.request("provision", host, image="os")
    assert written(records.request("provision", host, image="os", skip_checks=True))


def test_interfaces_follow_a_board_swap(records):
    host = addressed_host(records, "h", boot_mac=MAC, interfaces=nic("192.0.2.7/24", mac=MAC))

    swapped = swap_board(SYSTEM, host.pk, {"boot_mac": OTHER_MAC, "macs": [OTHER_MAC]})

    assert fresh(swapped).interfaces[0]["mac"] == OTHER_MAC


def test_an_edit_of_a_running_host_holds_its_address_until_a_rebuild_has_replaced_the_system(records, host):
    carry_out(records, "provision", host)
    set_interfaces(SYSTEM, host.pk, nic("192.0.2.9/24"))

    with pytest.raises(InvalidInput, match="system on h may be using"):
        addressed_host(records, "other", "192.0.2.2/24")
    assert shown(addressed_host(records, "other", "prod")) == ["192.0.2.3/24"]
    carry_out(records, "rebuild", host, fails=True)
    assert holders()["192.0.2.2"] == "h (held)"
    assert static_ips(carry_out(records, "provision", host, keep_config_drive=True)) == {"192.0.2.9"}
    assert holders() == {"192.0.2.9": "h", "192.0.2.3": "other"}


def test_an_address_that_kept_user_data_names_is_held_until_a_person_releases_it(records, host):
    carry_out(records, "provision", host, user_data="#!/bin/sh\nip address add 192.0.2.2/24 dev eno1")
    set_interfaces(SYSTEM, host.pk, [])

    assert carry_out(records, "rebuild", host) is None
    assert holders() == {"192.0.2.2": "h (held)"}
    release_held_addresses(SYSTEM, host.pk)
    assert holders() == {}


def test_an_edit_during_a_provision_holds_the_address_that_is_being_written(records, host):
    operation = records.request("provision", host, image="os")
    set_interfaces(SYSTEM, host.pk, [])
    assert holders() == {"192.0.2.2": "h (held)"}

    progress.end_operation(operation.pk, "ironic_refused", "Nothing was written.")

    assert holders() == {}


def test_an_erased_host_returns_its_networks_address_and_gets_one_with_its_next_system(records, host):
    set_interfaces(SYSTEM, host.pk, nic("prod", "192.0.2.9/24"))
    carry_out(records, "clean", host)
    assert shown(host) == ["192.0.2.2/24", "192.0.2.9/24"]
    carry_out(records, "provision", host)

    carry_out(records, "deprovision", host)

    assert (shown(host), holders()) == ([None, "192.0.2.9/24"], {"192.0.2.9": "h"})
    assert shown(addressed_host(records, "next", "prod")) == ["192.0.2.2/24"]
    assert static_ips(carry_out(records, "provision", host)) == {"192.0.2.3", "192.0.2.9"}
    assert shown(host) == ["192.0.2.3/24", "192.0.2.9/24"]


@pytest.mark.parametrize("how", [{"erase": False}, {"fails": True}])
def test_a_system_that_may_still_be_on_the_disks_keeps_its_address(records, host, how):
    carry_out(records, "provision", host)

    carry_out(records, "deprovision", host, **how)
    assert holders() == {"192.0.2.2": "h"}
    carry_out(records, "clean", host)
    assert holders() == {}


def test_a_retired_host_has_no_address(records, host):
    host = set_interfaces(SYSTEM, host.pk, nic("prod", "192.0.2.9/24"))

    ownership.retire(host)
    host.save()

    assert (shown(host), holders()) == ([], {})
    with pytest.raises(InvalidInput, match="retired"):
        set_interfaces(SYSTEM, host.pk, nic("prod"))


def test_a_network_does_not_give_away_the_address_of_a_forgotten_host_that_runs(records, host):
    running = [addressed_host(records, name, "prod", state="provisioned") for name in "ab"]
    for each in (host, *running):
        ownership.forget(SYSTEM, each, keep_node=True)

    assert shown(addressed_host(records, "new", "prod", "prod")) == ["192.0.2.2/24", "192.0.2.5/24"]
    addressed_host(records, "a-again", "192.0.2.3/24")
    assert (holders()["192.0.2.3"], holders()["192.0.2.4"]) == ("a-again", "b (held)")
    network_records.release_forgotten(SYSTEM, "prod")
    assert holders().keys() == {"192.0.2.2", "192.0.2.3", "192.0.2.5"}


def test_raw_network_data_takes_precedence_until_a_rebuild_drops_it(records, host):
    assert carry_out(records, "provision", host, network_data=network_data()) == network_data()
    assert carry_out(records, "rebuild", host) == network_data()
    assert holders() == {"192.0.2.2": "h", "192.0.2.7": "h (held)"}
    with pytest.raises(InvalidInput, match="that h has or may be using") as refused:
        records.request("provision", addressed_host(records, "other"), image="os", network_data=network_data())
    assert "192.0.2.7" not in refused.value.detail

    assert static_ips(carry_out(records, "rebuild", host, network_data=None)) == {"192.0.2.2"}
    assert holders() == {"192.0.2.2": "h"}
    assert carry_out(records, "rebuild", host, network_data={}) == {}


def test_an_adopted_system_keeps_the_config_drive_that_its_ironic_holds(records):
    adopted = addressed_host(records, "h", "192.0.2.7/24", state="provisioned")

    assert records.request("rebuild", adopted, image="os").secret_params["deployment"]["config_drive"] is None


@pytest.mark.parametrize("send", [request_batch, dry_run_batch, plan_rollout])
def test_rule_10_one_static_address_is_refused_for_many_hosts(records, send):
    names = [addressed_host(records, name, state="provisioned").name for name in "ab"]
    request = {"kind": "rebuild", "params": {"image": "os", "network_data": network_data(), "skip_checks": True}}

    with pytest.raises(InvalidInput, match="all 2 hosts would get"):
        send(SYSTEM, request | {"hosts": names})
    assert not Batch.objects.exists()
    assert send(SYSTEM, request | {"hosts": names[:1]})
    request["params"]["network_data"] = network_data(type="ipv4_dhcp", ip_address=None)
    assert send(SYSTEM, request | {"hosts": names})


def test_rule_9_a_dry_run_counts_the_addresses_that_its_hosts_need_together(records):
    network(range="192.0.2.7-192.0.2.7")
    for name in "ab":
        each = addressed_host(records, name, "prod", state="provisioned")
        carry_out(records, "deprovision", each)

    plan = dry_run_batch(SYSTEM, {"kind": "provision", "hosts": ["a", "b"], "params": {"image": "os"}})

    assert [(row["name"], row["error"].code) for row in plan["refusals"]] == [("b", "network_exhausted")]
    assert holders() == {}


@pytest.mark.parametrize(("template", "ip"), [("", "192.0.2.2"), (json.dumps(network_data()), "192.0.2.7")])
def test_a_clusters_own_network_data_takes_precedence(records, host, template, ip):
    operation = ask("provision_cluster", cluster(control_plane=1, control_plane_network_data=template))
    dispatch()
    cluster_phases.batch_of(operation.pk, "provision_control_plane")
    dispatch()

    assert static_ips(written(open_operation("h"))) == {ip}


def test_a_template_that_is_not_rendered_cannot_give_machines_one_address_even_one_at_a_time(records):
    for name in "ab":
        addressed_host(records, name)
    made = cluster(control_plane=0, workers=2, render_templates=False)
    made.templates = {"worker_network_data": json.dumps(network_data())}

    with pytest.raises(InvalidInput, match="would get one static address"):
        config_drives(made, hosts_of(made, "worker")[:1])
