"""What may be asked of a host that will not boot, and what a reading of its BMC changes."""

import pytest

from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.hardware import normal_hardware
from inventory.models import Host, Ironic
from inventory.nodes.node_fields import HELD
from inventory.policy.access import SYSTEM
from inventory.services.hosts import ownership
from inventory.services.hosts.hardware import store_inventory
from inventory.services.hosts.out_of_band import store_bmc_hardware
from inventory.services.hosts.snapshots import trimmed
from inventory.services.operations import progress
from inventory.services.operations.operation_requests import supersede
from tests.support.builders.by_hand import dispatch, fresh, run_steps
from tests.support.builders.clustered import as_running, cluster, free_hosts, hosts_of
from tests.support.builders.records import DRIVERS

WITH_RESCUE = {"redfish": DRIVERS["redfish"] | {"rescue": ["agent", "no-rescue"]}}
ISO = "http://127.0.0.1/tools.iso?signature=marker"


@pytest.fixture
def host(records):
    return records.host(state="provisioned", ironic=records.ironic("main", drivers=WITH_RESCUE))


def set_fields(host, **fields):
    Host.objects.filter(pk=host.pk).update(**fields)


def code_of(records, kind, host, **params):
    with pytest.raises(Conflict) as refused:
        records.request(kind, host, **params)
    return refused.value.code


@pytest.mark.parametrize("marks", [{"node_state": "rescue"}, {"node_state": "active", "left_in_rescue": True}])
def test_a_host_in_rescue_refuses_what_would_restart_it_and_can_be_unrescued(records, host, marks):
    assert code_of(records, "unrescue", host) == "wrong_state"
    set_fields(host, **marks)

    asked = [("rebuild", {"image": "os"}), ("boot_once", {}), ("power", {"action": "reboot"})]
    assert {code_of(records, kind, host, **params) for kind, params in asked} == {"in_rescue"}
    assert records.request("unrescue", host).state == "queued"


def test_rule_10_a_rescue_is_refused_first_by_an_ironic_that_has_none(records, host):
    Ironic.objects.update(drivers=DRIVERS)

    assert code_of(records, "rescue", host) == "interface_missing"


@pytest.mark.parametrize("marks", [{"node_state": "rescue"}, {"left_in_rescue": True}, {"booted_once": "iso"}])
def test_a_machine_that_does_not_run_its_own_system_counts_as_down(records, marks):
    records.ironic("ams-1", drivers=WITH_RESCUE)
    free_hosts(records, each=1)
    down, second, _ = hosts_of(as_running(cluster()), "control_plane")
    set_fields(down, **marks)

    assert {code_of(records, kind, second) for kind in ("rescue", "boot_once")} == {"quorum"}


def test_a_rescue_that_a_failover_interrupts_is_remembered_on_the_new_node(records, host):
    rescue = records.request("rescue", host)
    dispatch()
    run_steps(rescue, until="rescue")
    progress.commit_intent(rescue.pk, "rescue", "rescue", None, erases=False)

    supersede(SYSTEM, rescue.pk, fresh(host), "failed", "", code="interrupted")
    ownership.transfer(moved := fresh(host), records.ironic("standby"), 2, "")

    assert moved.in_rescue


def test_rule_6_the_password_and_the_signed_url_are_masked_and_no_snapshot_has_the_password(records, host):
    other = records.host("other", state="provisioned", ironic=host.ironic)

    assert records.request("rescue", host, password="marker").params == {"password": "******"}
    assert records.request("boot_once", other, url=ISO).params == {"url": "******", "device": "iso"}
    info = {"rescue_password": "marker", "hashed_rescue_password": "$6$marker", "image_source": "os"}
    node = {"instance_info": info, "extra": {}}
    assert trimmed({"node": node})["node"]["instance_info"] == {"image_source": "os"}


@pytest.mark.parametrize(
    "params", [{"device": "iso"}, {"device": "setup", "url": ISO}, {"url": "file:///etc/hosts"}, {"url": ""}]
)
def test_an_iso_needs_a_web_address_and_nothing_else_takes_one(records, host, params):
    with pytest.raises(InvalidInput) as invalid:
        records.request("boot_once", host, **params)

    assert list(invalid.value.errors) == ["params.url"]


def test_rule_1_a_protected_host_boots_once_only_into_its_setup(records, host):
    set_fields(host, protected=True)

    assert code_of(records, "boot_once", host, url=ISO) == "protected"
    assert code_of(records, "boot_once", host, device="network") == "protected"
    assert records.request("boot_once", host).params == {"device": "setup"}


def test_power_works_in_maintenance_only_when_asked_for_and_not_while_a_failover_holds_the_host(records, host):
    set_fields(host, maintenance=True, maintenance_reason=HELD)
    assert code_of(records, "power", host, action="on", in_maintenance=True) == "in_maintenance"
    set_fields(host, maintenance_reason="A new DIMM")
    assert code_of(records, "power", host, action="on") == "in_maintenance"

    power = records.request("power", host, action="on", in_maintenance=True)
    dispatch()

    assert fresh(power).state == "running"


def read_from_bmc(host, *serials, is_on=True):
    inventory = {"disks": [{"serial": each} for each in serials], "interfaces": [{"mac_address": "52:54:00:00:00:01"}]}
    store_bmc_hardware(host, normal_hardware({"inventory": inventory}), is_on=is_on)
    return [change["detail"] for change in host.hardware_changes]


def test_a_bmc_is_compared_only_with_itself_and_replaces_nothing_that_the_agent_found(host):
    disks = [{"name": f"/dev/sd{letter}", "serial": letter} for letter in "abc"]
    store_inventory(host, {"inventory": {"hostname": "h", "disks": disks, "memory": {"physical_mb": 8}}}, {})
    from_agent = host.hardware

    assert read_from_bmc(host, "one", "two") == []
    assert read_from_bmc(host) == []
    assert read_from_bmc(host, "one", is_on=False) == []
    assert read_from_bmc(host, "one") == ["Disk (serial two) is gone."]
    assert (host.hardware["disks"], host.hardware["memory_mb"]) == (from_agent["disks"], 8)
    assert read_from_bmc(host, "one", "two") == []
