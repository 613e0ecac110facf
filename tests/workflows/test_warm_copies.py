"""Building, replacing and removing a warm standby's copies, on real Ironics."""

import json
from urllib.parse import urlsplit

import pytest

from deploy.lab.plan import IronicPlan
from inventory.models import CopyState, Host, Ironic, StandbyMode, Tombstone, WarmCopy
from inventory.nodes.node_fields import WARM_COPY
from inventory.services.hosts.snapshots import snapshot_of
from tests.support.proxy import Proxy, ironic_error
from tests.support.waiting import wait_for
from tests.support.warm_standby import keep_warm, wait_for_copies


def by_network(machine):
    return machine.bmc_url("redfish")


@pytest.fixture
def standby(fleet, standby_proxy):
    fleet.ironic("ams-2", url=standby_proxy.url, accepts_hosts=False)
    fleet.ironic("ams-1")
    return standby_proxy


@pytest.fixture
def watch_bmcs(fleet):
    """Freeze the hosts' Ironic, and give their records a BMC address that notes every request and passes none on."""
    proxy = Proxy("")
    proxy.meddle = lambda call: (401, b"{}")

    def watch(hosts):
        fleet.lab.ironics["ams-1"].freeze()
        Ironic.objects.filter(name="ams-1").update(poll_seconds=3600)
        for host in hosts:
            address = host.bmc_address.replace(urlsplit(host.bmc_address).netloc, urlsplit(proxy.url).netloc)
            Host.objects.filter(pk=host.pk).update(bmc_address=address)
        return proxy.calls

    yield watch
    proxy.close()


def hosts_of_each_kind(fleet):
    return [
        *fleet.running(1, media=fleet.lab.images["rescue-live"].url),
        *fleet.running(1, bmc_address=by_network),
        fleet.host_in("available"),
        fleet.host_in("enrolled"),
        *fleet.running(1, ipmi=True),
    ]


def expect_copies(fleet, hosts, standby):
    for host in hosts:
        node, original = fleet.node(host, standby), snapshot_of(host)["node"]
        same = ["driver", "properties", "instance_uuid", "protected", "automated_clean"]
        same += [f"{kind}_interface" for kind in ("boot", "deploy", "management", "power")]
        assert {field: node[field] for field in same} == {field: original[field] for field in same}
        assert (node["name"], node["provision_state"]) == (host.name, host.node_state)
        assert (node["maintenance"], node["maintenance_reason"]) == (True, WARM_COPY)
        assert (node["power_state"], node["driver_info"], node["instance_info"]) == (None, {}, {})
        assert (node["boot_mode"], node["driver_internal_info"].get("deploy_boot_mode")) == (None, None)
        ports = fleet.lab.ironics[standby].request("GET", f"nodes/{node['uuid']}/ports").json()["ports"]
        assert [port["address"] for port in ports] == [host.boot_mac]


def test_rule_2_a_copy_is_built_with_no_account_and_no_call_to_the_bmc_and_cannot_act(fleet, standby, watch_bmcs):
    hosts, real = hosts_of_each_kind(fleet), fleet.lab.ironics["ams-2"]
    bmc_calls, mark = watch_bmcs(hosts[:-1]), fleet.lab.mark()

    keep_warm()
    wait_for_copies(hosts)

    expect_copies(fleet, hosts, "ams-2")
    sent = json.dumps([call.body for call in standby.writes()])
    assert [word for word in ("username", "password", hosts[0].bmc_password) if word in sent] == []
    # A late write by UUID could reach the real node that a move has put in the copy's place.
    assert [call.path for call in standby.writes() if any(str(host.node_uuid) in call.path for host in hosts)] == []
    fleet.worker.stop()
    for host in hosts:
        path = f"nodes/{host.node_uuid}"
        assert real.request("DELETE", f"{path}/maintenance").ok
        assert real.request("PUT", f"{path}/states/power", {"target": "power off"}).status_code == 400
        assert real.request("PUT", f"{path}/management/boot_device", {"boot_device": "pxe"}).status_code == 400
    real.sync_power()
    assert [fleet.node(host, "ams-2")["power_state"] for host in hosts] == [None] * len(hosts)
    assert (bmc_calls, fleet.lab.log(since=mark)) == ([], [])


def test_copies_follow_their_hosts_and_go_with_the_host_or_the_mode(fleet, standby):
    renamed, forgotten, untouched = hosts = fleet.running(3, protected=False)
    real, node = fleet.lab.ironics["ams-1"], str(renamed.node_uuid)
    keep_warm()
    first, _, kept = wait_for_copies(hosts)
    mark = fleet.lab.mark()

    group = real.request("POST", "portgroups", {"node_uuid": node, "name": "bond0"}).json()
    assert real.request("PUT", f"nodes/{node}/traits", {"traits": ["CUSTOM_FAST"]}).ok
    fleet.edit(renamed, name="renamed")
    fleet.run("forget", forgotten)
    wait_for(lambda: snapshot_of(renamed)["node"]["traits"] and snapshot_of(renamed).get("portgroups"))

    second, still = wait_for_copies([renamed, untouched])
    assert (second.epoch > first.epoch, still.epoch, fleet.fresh(renamed).epoch) == (True, kept.epoch, renamed.epoch)
    wait_for(lambda: {each["name"] for each in fleet.nodes("ams-2")} == {"renamed", untouched.name})
    assert fleet.node(renamed, "ams-2")["traits"] == ["CUSTOM_FAST"]
    assert fleet.lab.ironics["ams-2"].request("GET", f"portgroups/{group['uuid']}").ok

    Ironic.objects.update(standby_mode=StandbyMode.COLD)

    wait_for(lambda: not fleet.nodes("ams-2"), "the copies to go")
    assert (WarmCopy.objects.count(), len(fleet.nodes("ams-1")), fleet.lab.log(since=mark)) == (0, 2, [])


def test_rule_7_a_build_that_fails_or_is_cut_short_leaves_nothing_and_holds_up_no_other(fleet, standby):
    failing, other = fleet.running(2)
    refusal = ironic_error(400, "Not today.")
    standby.meddle = lambda call: refusal if call.verb == "adopt" and str(failing.pk) in call.path else None

    keep_warm()

    wait_for_copies([other])
    failed = wait_for(WarmCopy.objects.filter(host=failing, state=CopyState.FAILED).first)
    wait_for(lambda: not Tombstone.objects.filter(cleared_at=None).exists(), "the part that was built to go")
    assert ("Not today." in failed.problem, fleet.node(failing, "ams-2")) == (True, None)
    assert standby.verbs().count("adopt") == 2

    standby.meddle = lambda call: None
    WarmCopy.objects.filter(host=failing).update(retry_at=failed.host.created_at)
    # A worker that dies before its last commit leaves this.
    (unfinished,) = wait_for_copies([other])
    WarmCopy.objects.filter(host=other).update(state=CopyState.BUILDING)

    retried, rebuilt = wait_for_copies([failing, other])
    assert (retried.failures, retried.problem, rebuilt.epoch > unfinished.epoch) == (0, "", True)


@pytest.mark.extended
def test_a_standby_with_no_default_group_holds_copies(fleet, watch_bmcs):
    grouped = {"conductor": {"conductor_group": "row-a"}}
    fleet.ironic("ams-1")
    # Dell's driver has no `noop` management, so this one is adopted under another driver.
    hosts = [*fleet.running(1, bmc_address=lambda machine: machine.bmc_url("idrac-redfish"))]
    hosts += hosts_of_each_kind(fleet)
    fleet.lab.add_ironic(IronicPlan("rows", "ams", options=grouped))
    fleet.ironic("rows", accepts_hosts=False)
    bmc_calls, mark = watch_bmcs(hosts[:-1]), fleet.lab.mark()
    Host.objects.update(conductor_group="row-a")

    keep_warm(standby="rows")
    wait_for_copies(hosts)

    expect_copies(fleet, hosts, "rows")
    assert {node["conductor_group"] for node in fleet.nodes("rows")} == {"row-a"}
    assert (bmc_calls, fleet.lab.log(since=mark)) == ([], [])


@pytest.mark.extended
@pytest.mark.parametrize("plan", [{"release": "oldest"}, {"distribution": "ironic-image"}], ids=["2023.1", "metal3"])
def test_other_ironics_hold_copies(fleet, watch_bmcs, plan):
    fleet.ironic("ams-1")
    hosts = hosts_of_each_kind(fleet)
    fleet.lab.add_ironic(IronicPlan("other", "ams", **plan))
    fleet.ironic("other", accepts_hosts=False)
    bmc_calls, mark = watch_bmcs(hosts[:-1]), fleet.lab.mark()

    keep_warm(standby="other")
    wait_for_copies(hosts)

    expect_copies(fleet, hosts, "other")
    assert (bmc_calls, fleet.lab.log(since=mark)) == ([], [])
