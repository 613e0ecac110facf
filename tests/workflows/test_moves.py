"""Adoption and migration, on real Ironics. None of it may write to a BMC."""

import uuid

import pytest

from deploy.lab.plan import IronicPlan
from inventory.base.errors import Conflict
from inventory.models import Drift, Host, Ironic, Operation, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts import host_records
from inventory.services.ironics import ironic_records
from tests.support.proxy import HTML, ironic_error
from tests.support.waiting import wait_for
from tests.workflows.foreign_nodes import call, patch, someone_elses_running_node

KEPT = (
    *("uuid", "name", "traits", "properties", "owner", "lessee", "description", "resource_class", "instance_uuid"),
    *("allocation_uuid", "protected", "protected_reason", "maintenance", "maintenance_reason", "provision_state"),
    *("driver", "boot_interface", "deploy_interface", "inspect_interface", "automated_clean", "target_raid_config"),
)


def hanging_on(ironic, node):
    own = ("created_at", "updated_at", "links", "ports")
    return {
        collection: sorted(
            ({k: v for k, v in record.items() if k not in own} for record in call(ironic, "GET", path)[collection]),
            key=lambda record: record["uuid"],
        )
        for collection, path in [
            ("ports", f"ports?node={node}&detail=true"),
            ("portgroups", f"portgroups?node={node}&detail=true"),
            ("allocations", f"allocations?node={node}"),
        ]
    }


def test_rule_1_adopting_and_migrating_spare_a_bmc_with_media_inserted_and_secure_boot_asked(fleet):
    fleet.pair()
    media = fleet.lab.images["rescue-live"].url
    adopted = fleet.hosts_in("new", 1, boot_mode="UEFISecureBoot")
    adopted += fleet.hosts_in("new", 1, boot_mode="UEFISecureBoot", bmc_address=lambda m: m.bmc_url("redfish"))
    for host in adopted:
        fleet.machine(host).install(media=media)
        fleet.machine(host).set_boot_mode("UEFISecureBoot")

    for operation in [fleet.request("adopt", host) for host in adopted]:
        fleet.finish(operation)

    adopted = [fleet.fresh(host) for host in adopted]
    for host in adopted:
        node = fleet.node(host)
        assert (host.state, host.protected, host.power) == ("provisioned", True, "on")
        assert (node["provision_state"], node["protected"], node["maintenance"]) == ("active", True, False)
        assert "secure_boot:true" in node["properties"]["capabilities"]

    for operation in [fleet.request("migrate", host, target="ams-2") for host in adopted]:
        fleet.finish(operation)

    assert fleet.log() == []
    assert [fleet.machine(host).media() for host in adopted] == [media, media]
    assert fleet.nodes("ams-1") == []
    assert [(node["provision_state"], node["maintenance"], node["instance_info"]) for node in fleet.nodes("ams-2")] == [
        ("active", False, {})
    ] * 2


def test_a_migrated_node_keeps_all_that_it_had_and_can_be_rebuilt_and_deprovisioned(fleet):
    fleet.pair()
    source, target = fleet.lab.ironics["ams-1"], fleet.lab.ironics["ams-2"]
    host = fleet.host_in("enrolled")
    machine, node = fleet.machine(host), str(host.node_uuid)
    fleet.run("inspect", host, method="redfish")
    fleet.run("clean", host)
    group = call(source, "POST", "portgroups", {"node_uuid": node, "name": "bond0", "mode": "802.3ad"})
    link = {"switch_id": "0a:1b:2c:3d:4e:5f", "port_id": "Eth1/7"}
    extra_port = {"address": "52:54:00:fe:fe:01", "pxe_enabled": False, "name": "eth9", "local_link_connection": link}
    call(source, "POST", "ports", extra_port | {"node_uuid": node, "portgroup_uuid": group["uuid"]})
    fleet.run("provision", host, image=fleet.image(), user_data="#cloud-config\n{}\n")
    call(source, "PUT", f"nodes/{node}/traits", {"traits": ["CUSTOM_GPU"]})
    call(source, "PUT", f"nodes/{node}/states/raid", {"logical_disks": [{"size_gb": 100, "raid_level": "1"}]})
    patch(
        source, node, owner="team-a", lessee="team-b", description="db", resource_class="big", extra__unknown={"a": [1]}
    )
    call(source, "PATCH", f"nodes/{node}", [{"op": "remove", "path": "/instance_uuid"}])
    call(source, "POST", "allocations", {"node": node, "name": "db-1", "resource_class": "big"})
    wait_for(Drift.objects.exists)
    fleet.run("adopt", host, take=True)
    wait_for(lambda: not Drift.objects.exists())
    fleet.edit(host, protected=True)
    wait_for(lambda: fleet.node(host)["protected"])
    fleet.run("maintenance", host, on=True, reason="new DIMM")
    before, parts, hardware, mark = (
        fleet.node(host),
        hanging_on(source, node),
        fleet.fresh(host).hardware,
        fleet.lab.mark(),
    )

    fleet.run("migrate", host, target="ams-2")

    host, after = fleet.fresh(host), fleet.node(host)
    assert {field: after[field] for field in KEPT} == {field: before[field] for field in KEPT}
    assert after["instance_info"] == {k: v for k, v in before["instance_info"].items() if v != "******"}
    assert (after["extra"]["unknown"], hanging_on(target, node)) == ({"a": [1]}, parts)
    assert after["driver_info"]["deploy_iso"] == target.driver_info["deploy_iso"] != before["driver_info"]["deploy_iso"]
    assert (host.ironic.name, host.hardware, host.maintenance_reason) == ("ams-2", hardware, "new DIMM")
    assert (fleet.nodes("ams-1"), fleet.lab.log(since=mark), Host.objects.count()) == ([], [], 1)

    fleet.run("maintenance", host, on=False)
    fleet.edit(host, protected=False)
    fleet.run("rebuild", host, image=fleet.image("ubuntu-24.04"))
    assert machine.config_drive()["user_data"] == "#cloud-config\n{}\n"
    assert fleet.lab.images["ubuntu-24.04"].url in machine.disks().values()
    fleet.run("deprovision", host)
    assert set(machine.disks().values()) == {None}


def test_a_watched_node_is_adopted_as_it_stands_and_moves_once_its_password_is_known(fleet):
    fleet.pair()
    host, machine = someone_elses_running_node(fleet)
    before, mark = fleet.node(host), fleet.lab.mark()

    assert "password" in fleet.run("adopt", host).note

    host, after = fleet.fresh(host), fleet.node(host)
    assert (host.managed, host.state, host.protected, host.recoverable) == (True, "provisioned", True, False)
    assert (after["provision_updated_at"], after["driver_info"]) == (
        before["provision_updated_at"],
        before["driver_info"],
    )
    assert [blocked.host for blocked in get_readiness(SYSTEM, "ams-1").blocked] == [host]
    wait_for(lambda: "lacks its BMC password" in str(Ironic.objects.get(name="ams-1").assessment))
    assert "password" in fleet.run("migrate", host, target="ams-2", ends="failed").error_detail

    host_records.set_credentials(SYSTEM, {"hosts": [str(host.pk)], "bmc_password": "mistyped"})
    assert "401" in wait_for(Host.objects.filter(error_code="bmc_failed").first).error_detail
    host_records.set_credentials(SYSTEM, {"hosts": [str(host.pk)], "bmc_password": machine.bmc_password})
    wait_for(lambda: Ironic.objects.get(name="ams-1").assessment["standby"]["ready"])
    fleet.run("migrate", host, target="ams-2")

    assert (fleet.node(host)["extra"]["team"], fleet.lab.log(since=mark)) == ("db", [])
    fleet.edit(host, protected=False)
    fleet.run("rebuild", host, image=fleet.image())
    assert machine.disks()[machine.hardware.disks[1]["name"]] == fleet.lab.images["debian-12"].url


def test_rule_5_a_baremetal_operators_node_is_adopted_only_when_the_request_says_to_take_it(fleet, proxy):
    host, _ = someone_elses_running_node(fleet, "metal3~worker-0")

    assert fleet.run("adopt", host, ends="failed").error_code == "owned_elsewhere"
    assert (proxy.writes(), fleet.fresh(host).managed) == ([], False)

    fleet.run("adopt", host, take=True)
    assert fleet.node(host)["extra"]["ironyard"]["host"] == str(host.pk)


def test_a_host_changed_behind_our_back_is_accepted_by_adopting_it_again(fleet):
    host = fleet.host_in("enrolled")
    with pytest.raises(Conflict, match="managed already"):
        fleet.request("adopt", host)
    call(fleet.lab.ironics["ams-1"], "PUT", f"nodes/{host.node_uuid}/states/provision", {"target": "adopt"})
    wait_for(Drift.objects.filter(detail__contains="is active").exists)

    fleet.run("adopt", host)

    assert (fleet.fresh(host).state, fleet.node(host)["protected"]) == ("provisioned", True)
    wait_for(lambda: not Drift.objects.exists())


def test_the_preflight_names_all_that_the_target_lacks_and_changes_nothing(fleet, proxy):
    sparse = {
        "pin_release_version": "21.4",
        "enabled_boot_interfaces": "ipxe,fake",
        "enabled_deploy_interfaces": "direct",
    }
    real = fleet.lab.add_ironic(
        IronicPlan("old", "ams", options={"DEFAULT": sparse, "conductor": {"conductor_group": "b"}})
    )
    fleet.ironic("old", accepts_hosts=False)
    (redfish,) = fleet.running(1)
    patch(fleet.lab.ironics["ams-1"], redfish.node_uuid, disable_power_off=True)
    proxy.calls.clear()
    fleet.ironic("ams-2")
    fleet.run("migrate", redfish, target="ams-2", dry_run=True)
    rival = call(real, "POST", "nodes", {"driver": "fake-hardware", "name": redfish.name, "conductor_group": "b"})[
        "uuid"
    ]
    call(real, "POST", "ports", {"node_uuid": rival, "address": redfish.boot_mac})

    for dry_run in (True, False):
        refused = fleet.run("migrate", redfish, target="old", dry_run=dry_run, ends="failed")
        for lack in (
            "redfish-virtual-media boot",
            "ramdisk deploy",
            "needs 1.95",
            "default group",
            "the name",
            "the MAC",
        ):
            assert lack in refused.error_detail
        assert bool(fleet.fresh(redfish).error_code) != dry_run

    assert (proxy.writes(), fleet.nodes("ams-2"), len(fleet.nodes("old"))) == ([], [], 1)
    assert fleet.fresh(redfish).ironic.name == "ams-1"


def test_rule_2_one_ironic_under_two_urls_is_found_out_before_anything_is_deleted(fleet, proxy):
    (host,) = fleet.running(1)
    alias = {"name": "alias", "site": "ams", "url": fleet.lab.ironics["ams-1"].url, "poll_seconds": 1}
    ironic_records.create_ironic(SYSTEM, alias)
    source = ironic_records.edit_ironic(SYSTEM, "ams-1", {"fencing": "passive"})

    assert "under another URL" in fleet.run("migrate", host, target="alias", ends="failed").error_detail
    assert "under another URL" in fleet.run("failover", source, target="alias", ends="failed").error_detail

    assert (fleet.node(host)["provision_state"], fleet.node(host)["maintenance"]) == ("active", False)
    assert wait_for(Drift.objects.first).kind == "duplicate"


@pytest.mark.timings(max_attempts=1)
def test_rule_7_a_failed_undo_leaves_the_node_in_maintenance_and_waits_for_a_person(fleet, proxy):
    fleet.pair()
    (host,) = fleet.running(1)
    fleet.machine(host).set_bmc_password("changed on the machine")
    proxy.meddle = lambda call: (502, HTML) if call.method == "DELETE" else None

    operation = fleet.run("migrate", host, target="ams-2", ends="waiting")

    assert "confirm to try once more" in operation.note
    assert (fleet.node(host)["maintenance"], fleet.nodes("ams-2")) == (True, [])
    proxy.meddle = lambda call: None
    fleet.confirm(operation)
    assert fleet.finish(operation, "failed").error_code == "bmc_failed"
    assert (fleet.fresh(host).ironic.name, fleet.node(host)["maintenance"], fleet.log()) == ("ams-1", False, [])


def test_rule_7_maintenance_that_a_given_up_move_left_is_lifted_when_the_ironic_allows(fleet, proxy):
    fleet.pair()
    (host,) = fleet.running(1)
    fleet.machine(host).set_bmc_password("changed on the machine")
    proxy.meddle = lambda call: ironic_error(403, "not now") if call.method == "DELETE" else None
    fleet.cancel(fleet.run("migrate", host, target="ams-2", ends="waiting"))
    wait_for(lambda: fleet.fresh(host).maintenance)

    proxy.meddle = lambda call: None

    wait_for(lambda: not fleet.node(host)["maintenance"] and not fleet.fresh(host).maintenance)


def test_rule_2_a_source_that_will_not_delete_stays_fenced_and_is_cleared_later(fleet, proxy):
    fleet.pair()
    (host,) = fleet.running(1)
    proxy.meddle = lambda call: ironic_error(403, "not now") if call.method == "DELETE" else None

    fleet.run("migrate", host, target="ams-2")

    assert (fleet.node(host, "ams-1")["maintenance"], fleet.node(host, "ams-2")["maintenance"]) == (True, False)
    proxy.meddle = lambda call: None
    wait_for(lambda: not Tombstone.objects.filter(cleared_at=None).exists())
    assert (fleet.nodes("ams-1"), Host.objects.count(), Drift.objects.count()) == ([], 1, 0)


def test_opposing_drains_with_a_limit_of_one_both_finish_whatever_the_hosts_states(fleet):
    first, second = fleet.pair()
    going = [*fleet.running(1), fleet.host_in("available"), fleet.host_in("enrolled")]
    coming = fleet.running(2, ironic="ams-2")
    for name in ("ams-1", "ams-2"):
        ironic_records.edit_ironic(SYSTEM, name, {"max_operations": 1})
    fleet.machine(going[1]).set_power("on")
    mark = fleet.lab.mark()

    drains = [fleet.request("drain", first), fleet.request("drain", second, target="ams-1")]

    for drain in drains:
        fleet.finish(drain)
    moves = Operation.objects.filter(kind="migrate").order_by("started_at")
    assert all(earlier.finished_at <= later.started_at for earlier, later in zip(moves, moves[1:], strict=False))  # noqa: RUF007
    states = {
        node["name"]: (node["provision_state"], node["maintenance"], node["automated_clean"])
        for node in fleet.nodes("ams-2")
    }
    assert states == {
        host.name: (state, False, True)
        for host, state in zip(going, ("active", "available", "manageable"), strict=True)
    }
    assert sorted(uuid.UUID(node["uuid"]) for node in fleet.nodes("ams-1")) == sorted(
        fleet.fresh(h).node_uuid for h in coming
    )
    assert (fleet.lab.log(since=mark), fleet.machine(going[1]).power()) == ([], "on")
