"""Discovery and hardware health, on real Ironics."""

from datetime import timedelta
from ipaddress import ip_address

from django.utils import timezone

from deploy.lab.demo_fleet import credential_rule
from deploy.lab.plan import IronicPlan
from inventory.models import Drift, Event, Host, Intake, Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.actions import HOST_ACTIONS
from inventory.policy.refusals import refusal
from inventory.services.discovery import discovery_rules
from inventory.services.hosts import hardware
from tests.support.waiting import wait_for


def discovered(machine):
    return wait_for(lambda: Host.objects.filter(serial=machine.serial).first(), f"{machine.name} to be discovered")


def credentials(machine):
    return {
        "bmc_address": machine.bmc_url(),
        "bmc_username": machine.bmc_username,
        "bmc_password": machine.bmc_password,
    }


def kinds(fleet, machine):
    return [entry.kind for entry in fleet.log(machine.name)]


def test_discovered_machines_reach_provisioned_with_a_bmc_by_a_rule_and_through_the_agent_alone(fleet):
    fleet.ironic("fra-1")
    by_hand, by_rule, bare = (fleet.machines.take("fra", f"rack-{rack}") for rack in (1, 2, 3))
    rule = {"name": "wipe", "site": "fra", "match": {"switch": "fra-{rack}-tor-?", "serial": by_rule.serial}}
    rule = credential_rule(by_rule) | rule
    rule |= {"failure_domain": "{rack}", "action": "provision", "image": fleet.image(), "erase_disks": True}
    armed = discovery_rules.create_rule(SYSTEM, rule | {"user_data": "#cloud-config\n"})
    by_hand.boot_agent("fra-1", iso=True)
    bare.boot_agent("fra-1")
    with_bmc, without = discovered(by_hand), discovered(bare)
    # Ironic may keep whole seconds, and a rule acts only on nodes that are younger than itself.
    wait_for(lambda: timezone.now() > armed.armed_at + timedelta(seconds=1))
    by_rule.boot_agent("fra-1")

    assert (without.state, without.name, without.boot_mac) == (
        "discovered",
        f"fra-{bare.serial.lower()}",
        bare.boot_mac,
    )
    assert (with_bmc.boot_mac, with_bmc.macs) == (None, by_hand.macs)
    assert fleet.node(without)["extra"] == {} and fleet.node(without)["name"] is None

    fleet.edit(with_bmc, name="renamed", **credentials(by_hand) | {"bmc_password": "wrong"})
    assert fleet.run("enroll", with_bmc, ends="failed").error_code == "bmc_failed"
    fleet.edit(with_bmc, bmc_password=by_hand.bmc_password)
    for kind, params in [("enroll", {}), ("clean", {}), ("provision", {"image": "debian-12"})]:
        asked = [fleet.request(kind, host, **params) for host in (with_bmc, without)]
        fleet.finish(asked[0])
        restart = fleet.finish(asked[1], "waiting" if kind == "provision" else "succeeded")

    assert "Restart it by hand" in restart.note and kinds(fleet, bare) == ["boot", "disk_erase", "image_write"]
    bare.set_power("off")
    bare.set_power("on")
    fleet.finish(fleet.confirm(restart))
    assert refusal(SYSTEM, HOST_ACTIONS["power"], fleet.fresh(without)).code == "no_credentials"
    assert not fleet.fresh(without).recoverable

    mark = fleet.lab.mark()
    fleet.edit(without, **credentials(bare))
    wait_for(lambda: (node := fleet.node(without))["driver"] == "redfish" and not node["maintenance"])
    wait_for(lambda: not fleet.fresh(without).bmc_edited, "the new credentials to be tried")
    assert (fleet.lab.log(bare, since=mark), fleet.fresh(without).error_code) == ([], "")
    fleet.run("power", without, action="reboot")

    ruled = discovered(by_rule)
    wait_for(lambda: not Intake.objects.exists(), "the rule to finish")
    assert fleet.fresh(ruled).discovery_note == "Rules that match: wipe. Rule wipe has provisioned it."
    assert (ruled.failure_domain.name, by_rule.config_drive()["user_data"]) == ("rack-2", "#cloud-config\n")
    for host, machine in [(with_bmc, by_hand), (without, bare), (ruled, by_rule)]:
        now = fleet.fresh(host)
        assert (now.state, now.node_uuid, now.hardware) == ("provisioned", host.node_uuid, host.hardware)
        assert (fleet.node(host)["provision_state"], machine.running()) == ("active", "disk")
        assert kinds(fleet, machine).count("image_write") == 1
    assert sorted(node["name"] for node in fleet.nodes("fra-1")) == sorted(Host.objects.values_list("name", flat=True))
    assert Host.objects.count() == 3 and not Event.objects.filter(type="host.created").exists()


def test_enrolling_claims_the_node_of_a_host_that_was_discovered_after_it_was_entered(fleet):
    fleet.ironic("fra-1")
    seen, unseen = fleet.host("fra"), fleet.host("fra")
    fleet.machine(seen).boot_agent("fra-1")
    drift = wait_for(lambda: Drift.objects.filter(host=seen).first())
    fleet.run("enroll", seen)

    # The second is enrolled before any listing shows its node.
    Ironic.objects.update(poll_seconds=3600)
    fleet.machine(unseen).boot_agent("fra-1")
    wait_for(lambda: fleet.lab.ironics["fra-1"].request("GET", f"ports?address={unseen.boot_mac}").json()["ports"])
    fleet.run("enroll", unseen)

    assert fleet.fresh(seen).node_uuid == drift.node_uuid
    nodes = {node["uuid"]: node["provision_state"] for node in fleet.nodes("fra-1")}
    assert nodes == {str(host.node_uuid): "manageable" for host in Host.objects.all()} and len(nodes) == 2
    assert [fleet.fresh(host).serial for host in (seen, unseen)] == [fleet.machine(h).serial for h in (seen, unseen)]
    assert {entry.kind for entry in fleet.log()} == {"boot"}


def test_only_redfish_finds_the_system_uuid_and_the_agent_does_not_take_it_away(fleet):
    host = fleet.host_in("enrolled")
    found = []
    for method in ("agent", "redfish", "agent"):
        fleet.run("inspect", host, method=method)
        latest = fleet.fresh(host).hardware
        found.append(latest["system_uuid"])

    assert found == [None, *[fleet.machine(host).uuid] * 2] and latest["hostname"] is None
    assert [ip_address(nic["ipv6"]).is_link_local and "%" not in nic["ipv6"] for nic in latest["nics"]] == [True] * 2


def test_health_follows_the_bmc_and_inspections_show_what_was_lost(fleet):
    eager = {"sync_power_state_interval": 1, "power_state_sync_max_retries": 1, "power_failure_recovery_interval": 1}
    fleet.lab.add_ironic(IronicPlan("ams-3", "ams", options={"conductor": eager}))
    fleet.ironic("ams-3")
    (adopted,) = fleet.running(1)
    spare = fleet.host_in("enrolled")

    def wait_for_problems(*kinds):
        problems = Host.objects.values_list("health_problems", flat=True).filter(pk=adopted.pk)
        wait_for(lambda: tuple(each["kind"] for each in problems.get()) == kinds, f"the problems {kinds}")

    fleet.machine(adopted).set_health("Critical")
    fleet.run("inspect", spare, method="agent")
    wait_for_problems("bmc_health")
    fleet.machine(adopted).set_bmc_password("changed")
    fleet.machine(spare).lose("/dev/sdb", "dimm")
    fleet.run("inspect", spare, method="agent")
    wait_for_problems("bmc_health", "bmc_unreachable")
    fleet.machine(adopted).set_health("OK")
    fleet.machine(adopted).set_bmc_password(fleet.machine(adopted).bmc_password)
    wait_for_problems()

    assert [(each["part"], each["change"]) for each in fleet.fresh(spare).hardware_changes] == [
        ("memory", "lost"),
        ("disk", "lost"),
    ]
    history = [len(record.problems) for record in hardware.health_history(SYSTEM, adopted.pk)]
    assert history[0] == 0 and history[-2:] == [2, 1]
    assert fleet.log(adopted.name) == [] and not Operation.objects.filter(host=adopted).exists()
