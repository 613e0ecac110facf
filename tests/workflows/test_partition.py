"""A real Ironic that forces power states is cut off from Ironyard, but not from the BMCs."""

import pytest

from deploy.lab.plan import IronicPlan
from inventory.models import Operation
from inventory.policy.access import SYSTEM
from inventory.services import sites
from inventory.services.ironics import ironic_records
from tests.support.waiting import wait_for

pytestmark = pytest.mark.extended
# By default it would give a node up after three failed rounds, which could be over before the machine is powered off.
RELENTLESS = {"conductor": {"sync_power_state_interval": 1, "power_state_sync_max_retries": 10_000}}
ROUNDS = 3


def cut_off_old_ironic(fleet, **policy):
    old = fleet.lab.add_ironic(IronicPlan("old", "ams", stock_power_sync=True, options=RELENTLESS))
    sites.create_site(SYSTEM, {"name": "ams", "proxy": fleet.lab.links["ams"].url})
    fleet.ironic("ams-2", accepts_hosts=False)
    primary = fleet.ironic("old", standby="ams-2", **policy)
    hosts = fleet.running(2)
    # These BMCs keep sessions, so a change of credentials alone would not stop it.
    wait_for(lambda: all(fleet.machine(host).bmc.sessions() for host in hosts), "the old Ironic to log in")
    old.isolate()
    # Any earlier, one slow answer would have counted as an outage.
    ironic_records.edit_ironic(SYSTEM, "old", {"down_after_seconds": 2})
    return primary, hosts


def power_off_and_watch(fleet, host):
    """`host` is as it was in the old Ironic. Return the resets that its BMC took, as (account, type)."""
    machine, mark = fleet.machine(host), fleet.lab.mark()

    def resets():
        writes = fleet.lab.log(machine, "bmc_write", since=mark)
        return [(each.detail["account"], each.detail["body"].get("ResetType")) for each in writes]

    def rounds():
        """Ironic logs a line for each round in which it cannot read a node's power, or finds it changed."""
        lines = fleet.lab.ironics["old"].log_file.read_text().splitlines()
        return sum("During sync_power_state" in line and str(host.node_uuid) in line for line in lines)

    fleet.request("power", host, action="off")
    wait_for(resets, "the new owner to power the machine off")
    # One round may have begun before that.
    enough = rounds() + 1 + ROUNDS
    wait_for(lambda: len(resets()) > 1 or rounds() >= enough, "the old Ironic's sync rounds", hurry=False)
    return resets()


def test_rule_2_an_ironic_that_is_fenced_at_the_bmcs_cannot_undo_what_the_new_owner_does(fleet):
    _, hosts = cut_off_old_ironic(fleet, fencing="bmc", auto_failover=True)
    machine = fleet.machine(hosts[0])

    fleet.finish(wait_for(Operation.objects.filter(kind="failover").first, "the automatic failover"))

    assert [fleet.fresh(host).ironic.name for host in hosts] == ["ams-2", "ams-2"]
    assert not Operation.objects.exclude(confirmed_by="").exists()
    assert fleet.log() == []

    mark, new_account = fleet.lab.mark(), fleet.fresh(hosts[0]).bmc_username
    assert power_off_and_watch(fleet, hosts[0]) == [(new_account, "ForceOff")]
    assert [fleet.machine(host).power() for host in hosts] == ["off", "on"]
    refused = [each.detail["account"] for each in fleet.lab.log(machine, "failed_login", since=mark)]
    assert refused.count(machine.bmc_username) >= ROUNDS, "it still reaches the BMC"
    assert set(machine.bmc.sessions()) == {new_account} != {machine.bmc_username}


def test_under_the_manual_policy_a_wrong_confirmation_lets_the_old_ironic_undo_it(fleet):
    primary, hosts = cut_off_old_ironic(fleet, fencing="manual")
    fleet.wait_for_status("old", "down")

    failover = fleet.run("failover", primary, ends="waiting")
    fleet.confirm(failover)
    fleet.finish(failover)

    assert power_off_and_watch(fleet, hosts[0])[:2] == [("admin", "ForceOff"), ("admin", "On")]
