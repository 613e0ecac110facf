"""The `bmc` fencing policy between real Ironics: its drill, a shared account, a failed move and failing back."""

from inventory.base.errors import OperationFailed
from inventory.models import Operation
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.ironics import ironic_records
from tests.support.proxy import HTML
from tests.support.waiting import wait_for
from workflows.bmc import fencing
from workflows.steps.registry import STEP_FUNCTIONS


def can_use_bmc(fleet, host):
    ironic = fleet.lab.ironics[fleet.fresh(host).ironic.name]
    return ironic.request("GET", f"nodes/{host.node_uuid}/management/boot_device").ok


def test_rule_9_a_drill_checks_the_fence_with_no_write_and_readiness_follows_it(fleet):
    primary, _ = fleet.pair()
    fine, plain = fleet.hosts_in("enrolled", 2)
    fleet.machine(plain).bmc.configure(account_service=False)
    fleet.run("drill", primary)
    ironic_records.edit_ironic(SYSTEM, primary.name, {"fencing": "bmc"})
    assert set(get_readiness(SYSTEM, "ams-1").unchecked) == {fine, plain}

    drill = fleet.run("drill", primary, ends="failed")

    assert f"{plain.name}: It cannot be fenced" in drill.error_detail and "account service" in drill.error_detail
    report = get_readiness(SYSTEM, "ams-1")
    assert (list(report.at_risk), report.unchecked) == ([plain], [])
    assert "disables the BMC account admin" in str(report.warnings)
    assert get_readiness(SYSTEM, "ams-1", fenced=False).ready
    writes = [entry for host in (fine, plain) for entry in fleet.log(fleet.machine(host), "account_write")]
    assert [entry for entry in writes if "/Sessions/" not in entry.detail["path"]] == []


def test_every_node_works_after_a_fence_whether_its_host_moved_stayed_or_shares_the_account(fleet, proxy, monkeypatch):
    primary, standby = fleet.pair(fencing="bmc")
    moved, left, plain = fleet.running(3)
    shared = fleet.machine(moved)

    def on_shared_bmc(machine):
        shared.bmc.configure(also_manages=[machine.name])
        return machine.bmc_url(through=shared)

    (sharing,) = fleet.running(1, ironic="ams-2", bmc_address=on_shared_bmc, bmc_password=shared.bmc_password)
    fleet.machine(plain).bmc.configure(account_service=False)
    verify, revoke, before_revoking = STEP_FUNCTIONS["verify_copy"], fencing.revoke, {}

    def fail_for_one(run):
        if run.host == left:
            raise OperationFailed("The standby could not read the BMC.")
        return verify(run)

    def watch(client, host, *more):
        before_revoking[host] = fleet.node(sharing)["driver_info"]["redfish_username"]
        return revoke(client, host, *more)

    monkeypatch.setitem(STEP_FUNCTIONS, "verify_copy", fail_for_one)
    monkeypatch.setattr(fencing, "revoke", watch)
    proxy.meddle = lambda call: (502, HTML)
    fleet.wait_for_status("ams-1", "degraded", "down")

    failover = fleet.request("failover", primary)
    wait_for(Operation.objects.filter(host=plain, state="waiting").exists, "the host with no account service to wait")
    wait_for(Operation.objects.filter(host=moved, kind="rehome", state="succeeded").exists, "the others to go on")
    fleet.confirm(failover)

    assert f"Not moved: {left.name}." in fleet.finish(failover, "failed").error_detail
    assert before_revoking[moved] == fleet.fresh(moved).bmc_username != "admin"
    assert not fleet.machine(left).bmc.accounts()["admin"].enabled
    proxy.meddle = lambda call: None
    wait_for(lambda: len(fleet.nodes("ams-1")) == 1 and can_use_bmc(fleet, left), "the node that stayed to be repaired")
    fleet.wait_for_status("ams-1", "up")
    fleet.run("drain", standby, target="ams-1")
    assert [can_use_bmc(fleet, host) for host in (moved, plain, sharing)] == [True] * 3
    assert fleet.log() == []
