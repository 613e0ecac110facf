"""Adoption reads a machine's boot mode from real Ironics, and changes no machine."""

from deploy.doctor import boot_modes as doctor
from inventory.models import Drift, Host
from tests.support.waiting import wait_for
from tests.workflows.foreign_nodes import call, patch, someone_elses_running_node


def capabilities(fleet, host):
    return fleet.node(host)["properties"].get("capabilities")


def test_rule_1_a_running_machine_keeps_its_boot_mode_through_adoption_a_move_and_a_rebuild(fleet):
    fleet.pair()
    legacy, secure = fleet.hosts_in("new", 2)
    misstated = fleet.host_in("new", boot_mode="UEFI")
    for host, mode in [(legacy, "legacy"), (secure, "UEFISecureBoot"), (misstated, "legacy")]:
        fleet.machine(host).install()
        fleet.machine(host).set_boot_mode(mode)

    adoptions = [fleet.request("adopt", host, protect=False) for host in (legacy, secure, misstated)]
    ended = [fleet.finish(operation, None) for operation in adoptions]

    assert [fleet.fresh(host).boot_mode for host in (legacy, secure)] == ["legacy", "UEFISecureBoot"]
    assert [operation.error_code for operation in ended] == ["", "", "boot_mode_differs"]
    assert capabilities(fleet, secure) == "boot_mode:uefi,secure_boot:true"
    assert (fleet.fresh(misstated).state, len(fleet.nodes())) == ("new", 2)
    fleet.run("migrate", legacy, target="ams-2")
    assert (capabilities(fleet, legacy), fleet.log()) == ("boot_mode:bios", [])
    fleet.run("rebuild", legacy, image=fleet.image())
    assert {entry.detail["mode"] for entry in fleet.log(kind="boot")} == {"Legacy"}


def test_rule_1_a_watched_node_is_adopted_in_the_mode_that_its_bmc_reports(fleet):
    fleet.ironic()
    ironic = fleet.lab.ironics["ams-1"]
    host, machine = someone_elses_running_node(fleet)
    machine.set_boot_mode("legacy")
    patch(ironic, host.node_uuid, properties__capabilities="secure_boot:true,boot_mode:uefi")
    ironic.sync_power()
    wait_for(lambda: call(ironic, "GET", f"nodes/{host.node_uuid}")["boot_mode"] == "bios")
    mark = fleet.lab.mark()

    fleet.run("adopt", host)

    assert (fleet.fresh(host).boot_mode, capabilities(fleet, host)) == ("legacy", "secure_boot:true,boot_mode:bios")
    assert fleet.lab.log(since=mark) == []


def test_rule_1_a_guessed_mode_is_drift_until_the_host_is_edited_or_adopted_again(fleet):
    edited, adopted, right = fleet.running(3)
    Host.objects.update(boot_mode_source="default")
    for host in (edited, adopted):
        fleet.machine(host).set_boot_mode("legacy")
    fleet.lab.ironics["ams-1"].sync_power()

    wait_for(lambda: Drift.objects.filter(kind="boot_mode").count() == 2, "drift", timeout=30)
    (finding,) = doctor.check()
    assert (finding.status, edited.name in finding.detail, right.name in finding.detail) == ("fault", True, False)

    fleet.edit(edited, boot_mode="legacy")
    fleet.run("adopt", adopted)

    wait_for(lambda: [capabilities(fleet, host) for host in (edited, adopted)] == ["boot_mode:bios"] * 2)
    wait_for(lambda: not Drift.objects.exists())
    assert (fleet.fresh(adopted).boot_mode, fleet.log()) == ("legacy", [])
