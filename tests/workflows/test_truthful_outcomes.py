"""What a failover, a recovery and the observer claim, held against real Ironics."""

import pytest

from inventory.base.errors import Conflict
from inventory.models import Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.ironics import ironic_records
from inventory.services.operations.retry import retry_operation
from inventory.services.sites import edit_site
from tests.support.waiting import wait_for


def test_rule_9_a_standby_without_agent_images_is_not_ready_and_retry_takes_the_hosts_left(fleet):
    primary, standby = fleet.pair(fencing="passive")
    (running,), enrolled = fleet.running(1), fleet.host_in("enrolled")
    ironic_records.edit_ironic(SYSTEM, "ams-2", {"driver_info": {}})

    report = get_readiness(SYSTEM, "ams-1")
    assert (report.ready, report.unchecked) == (False, [enrolled]) and "Default driver_info" in report.problems[0]
    assert "deploy_kernel" in fleet.run("migrate", running, target="ams-2", dry_run=True, ends="failed").error_detail
    failover = fleet.run("failover", primary, ends="failed")

    assert failover.error_code == "hosts_left" and "1 of 2 moved" in failover.error_detail
    assert "Missing are" in failover.error_detail, "the real run tried, and Ironic itself refused"
    assert "1 host: Its last move to ams-2 failed." in get_readiness(SYSTEM, "ams-1").problems
    ironic_records.edit_ironic(SYSTEM, "ams-2", {"driver_info": standby.driver_info})
    assert get_readiness(SYSTEM, "ams-1").unchecked == [running]
    again = fleet.finish(retry_operation(SYSTEM, failover.pk))
    assert [item.host for item in again.own_batch.items.all()] == [running]
    assert (fleet.node(running, "ams-2")["provision_state"], fleet.log()) == ("active", [])


def test_rule_2_recovering_into_an_ironic_that_is_empty_at_a_new_url_needs_a_fence(fleet):
    ironic = fleet.ironic(fencing="passive")
    (host,) = fleet.running(1)
    other = fleet.lab.ironics["ams-2"]
    connection = {key: getattr(other, key) for key in ("url", "auth", "username", "password", "ca_certificate")}
    ironic_records.edit_ironic(SYSTEM, "ams-1", connection)

    assert not wait_for(Ironic.objects.filter(empty_at_new_url=True).first).lost_database
    recovery = fleet.run("recover", ironic, ends="waiting")
    assert ironic.url in recovery.note and fleet.nodes("ams-2") == []
    with pytest.raises(Conflict, match="URL cannot change"):
        ironic_records.edit_ironic(SYSTEM, "ams-1", {"url": ironic.url})
    fleet.confirm(recovery)
    fleet.finish(recovery)
    assert fleet.node(host, "ams-2")["provision_state"] == "active"
    wait_for(Ironic.objects.filter(empty_at_new_url=False, former_urls=[], lost_database=False).exists)


def test_an_ironic_is_known_to_be_the_same_once_its_nodes_are_seen_through_a_new_proxy(fleet):
    ironic = fleet.ironic()
    fleet.host_in("enrolled")
    fleet.worker.stop()

    edit_site(SYSTEM, "ams", {"proxy": fleet.lab.links["ams"].url})

    assert Ironic.objects.get().former_urls == [ironic.url]
    fleet.worker.start()
    wait_for(Ironic.objects.filter(status="up", former_urls=[]).exists)


def test_rule_9_an_ironic_is_not_failed_over_while_only_its_keystone_is_down(fleet, proxy):
    fleet.pair(fencing="passive", auto_failover=True, down_after_seconds=2)
    fleet.running(1)
    keystone = {"auth": "keystone", "username": "u", "password": "p", "keystone_url": f"{proxy.url}/identity"}
    proxy.meddle = lambda call: (502, b"{}") if call.path.startswith("/identity") else None
    ironic_records.edit_ironic(SYSTEM, "ams-1", keystone)

    def refused_for_long():
        ironic = Ironic.objects.get(name="ams-1")
        return ironic.access_problem and (ironic.refused_at - ironic.failing_since).total_seconds() > 3 and ironic

    ironic = wait_for(refused_for_long)
    assert (ironic.status, ironic.access_problem, ironic.answers) == ("degraded", "keystone_unavailable", True)
    assert not Operation.objects.filter(kind="failover").exists()
    proxy.meddle = lambda call: (502, b"{}")
    wait_for(Operation.objects.filter(kind="failover").exists, "a failover, now that Ironic is gone too")
