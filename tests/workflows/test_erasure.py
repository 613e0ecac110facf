"""Erasing by a method, the record of each erasure, and retirement, on a real Ironic."""

import pytest

from inventory.base.reasons import with_reason
from inventory.models import Erasure
from inventory.policy.access import SYSTEM
from inventory.serializers.erasures import ErasureSerializer
from inventory.services.operations.retry import retry_operation
from tests.support.other_client import change
from tests.support.waiting import wait_for

METADATA, FULL = "deploy.erase_devices_metadata", "deploy.erase_devices"


def record_of(operation):
    return ErasureSerializer(Erasure.objects.get(pk=operation.pk)).data


def claims_of(operation):
    record = record_of(operation)
    steps = record["reported_steps"] and {step["name"]: step["status"] for step in record["reported_steps"]}
    return record["state"], record["requested_method"], record["reported_method"], steps


def methods_used(fleet, host):
    return [entry.detail["method"] for entry in fleet.log(fleet.machine(host), "disk_erase")]


def wait_until_reported(operation):
    wait_for(Erasure.objects.filter(pk=operation.pk, reported_steps__isnull=False).exists, "Ironic to show its steps")


def test_rule_9_a_record_tells_what_was_requested_from_what_ironic_reported(fleet):
    (running,) = fleet.running(1, protected=False)
    quick, automated, cancelled, spared = fleet.hosts_in("enrolled", 4)
    for host in (automated, cancelled):
        fleet.machine(host).hold("erase")

    full = fleet.request("deprovision", running, method="full")
    metadata = fleet.request("clean", quick, method="metadata")
    default = fleet.request("clean", automated)
    stopped = fleet.request("clean", cancelled, method="full")
    none = fleet.request("clean", spared, erase=False)
    for operation in (default, stopped):
        wait_until_reported(operation)
    fleet.machine(automated).release()
    fleet.cancel(stopped)
    fleet.finish(stopped, "cancelled")
    fleet.machine(cancelled).release()

    assert claims_of(fleet.finish(full)) == ("succeeded", "full", "full", {FULL: "finished"})
    assert claims_of(fleet.finish(metadata)) == ("succeeded", "metadata", "metadata", {METADATA: "finished"})
    assert claims_of(fleet.finish(default)) == ("succeeded", None, "metadata", {METADATA: "finished"})
    assert claims_of(stopped) == ("cancelled", "full", None, {FULL: "started"})
    assert not Erasure.objects.filter(pk=fleet.finish(none).pk).exists()
    assert [methods_used(fleet, host) for host in (running, quick, spared)] == [["full"], ["metadata"], []]
    for host in (running, quick):
        node, now = fleet.node(host), fleet.fresh(host)
        assert (now.state, now.uncleaned, node["provision_state"]) == ("available", False, "available")
        assert list(node["extra"]) == ["ironyard"]


@pytest.mark.extended
def test_a_host_is_retired_only_after_a_full_erasure_and_can_be_enrolled_again(fleet):
    host, partly = fleet.hosts_in("enrolled", 2)
    change(fleet, partly, properties__skip_block_devices=[{"name": "/dev/sdb"}])
    refused = fleet.request("retire", partly)
    mirror = {"raid_level": "1", "size_gb": "MAX", "controller": "software"}
    inspected = fleet.fresh(fleet.run("configure", host, raid={"logical_disks": [mirror]}).host)
    fleet.machine(host).fail_next("erase")

    failed = fleet.run("retire", host, ends="failed")
    assert claims_of(failed)[:3] == ("failed", "full", None)
    assert (fleet.fresh(host).state, fleet.node(host)["provision_state"]) == ("failed", "clean failed")
    assert (fleet.finish(refused, "failed").error_code, methods_used(fleet, partly)) == ("preflight_failed", [])

    with with_reason("CHG-7"):
        again = retry_operation(SYSTEM, failed.pk)
    record, now = record_of(fleet.finish(again)), fleet.fresh(host)
    assert (record["reported_method"], record["reason"], methods_used(fleet, host)[-1]) == ("full", "CHG-7", "full")
    assert (
        [disk["serial"] for disk in record["disks"]] == [disk["serial"] for disk in inspected.hardware["disks"]] != []
    )
    machine = fleet.machine(host)
    assert (machine.volumes(), set(fleet.log(machine, "disk_erase")[-1].detail["disks"])) == ([], set(machine.disks()))
    assert (now.state, now.ironic, now.node_state, now.error_code) == ("retired", None, None, "")
    assert ([node["name"] for node in fleet.nodes()], fleet.machine(host).power()) == ([partly.name], "off")

    fleet.run("enroll", host)
    assert (fleet.fresh(host).state, fleet.node(host)["provision_state"]) == ("enrolled", "manageable")
