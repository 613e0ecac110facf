"""Deployments that can be seen to fail are refused, on a real Ironic."""

import gzip
import hashlib
import threading
from dataclasses import replace

import pytest

from inventory.base.errors import InvalidInput
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS
from inventory.services import images
from tests.support.waiting import wait_for
from tests.workflows.mirror import running_mirror
from workflows.runtime import threads

CONTENT = bytes(4096)
SUM = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def mirror():
    with running_mirror() as running:
        running.put("os.raw", CONTENT)
        yield running


def image(mirror, name, **fields):
    sound = {"name": name, "url": mirror.url("os.raw"), "checksum": SUM, "format": "raw"}
    return images.create_image(SYSTEM, sound | fields).name


@pytest.mark.parametrize(("kind", "state"), [("rebuild", "provisioned"), ("provision", "available")])
def test_rule_10_a_refused_deployment_sends_nothing_and_leaves_the_host_as_it_was(fleet, proxy, mirror, kind, state):
    host = fleet.host_in(state, protected=False)
    machine = fleet.machine(host)

    def facts():
        """Ironic's power sync writes other fields of the node at any time."""
        node = fleet.node(host)
        return node["provision_state"], node["instance_info"], machine.running(), machine.disks()

    before = facts()
    faults = {
        "answers HTTP 404": {"checksum": mirror.url("gone")},
        "with a path": {"checksum": mirror.put("SUMS", f"{SUM}  out/os.raw\n".encode())},
        "a gzip file": {"url": mirror.put("os.raw.gz", gzip.compress(CONTENT))},
    }
    proxy.calls.clear()

    for number, (words, fields) in enumerate(faults.items()):
        refused = fleet.run(kind, host, image=image(mirror, f"os-{number}", **fields), ends="failed")

        assert refused.error_code == "preflight_failed"
        assert all(each in refused.error_detail for each in (words, "Nothing was changed", "skip_checks"))

    assert {call.method for call in proxy.calls} == {"GET"}
    assert facts() == before
    assert (fleet.log(), fleet.fresh(host).state) == ([], state)


def test_rule_10_the_disk_that_the_check_names_is_written_and_skip_checks_overrides_a_refusal(fleet, mirror):
    host = fleet.host_in("available")
    machine = fleet.machine(host)
    fleet.run("inspect", host, method="agent")
    sound = image(mirror, "os", checksum=mirror.put("SUMS", f"{SUM} *os.raw\n".encode()))

    done = fleet.run("provision", host, image=sound, root_device={"rotational": True})

    (write,) = fleet.log(kind="image_write")
    assert f"The root disk is {write.detail['disk']} (" in done.steps.get(name="check_deployment").detail
    with pytest.raises(InvalidInput, match="No disk matches"):
        fleet.request("rebuild", host, image=sound, root_device={"serialNumber": "another"})

    # The simulated agent writes whatever has the right digest.
    packed = gzip.compress(CONTENT)
    wrong = image(mirror, "packed", url=mirror.put("os.gz", packed), checksum=hashlib.sha256(packed).hexdigest())
    skipped = fleet.run("rebuild", host, image=wrong, network_data={"links": [{}]}, skip_checks=True)

    assert skipped.steps.get(name="check_deployment").detail.startswith("Not checked")
    assert machine.disks()[write.detail["disk"]] == mirror.url("os.gz")


def test_rule_10_the_hints_that_someone_gave_the_node_in_ironic_are_checked(fleet, mirror):
    host = fleet.host_in("available")
    fleet.worker.stop()
    operation = fleet.request("provision", host, image=image(mirror, "os"))
    patch = [{"op": "add", "path": "/properties/root_device", "value": {"name": "/dev/disk/by-label/root"}}]
    assert fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{host.node_uuid}", patch).ok

    fleet.worker.start()

    assert "can never match" in fleet.finish(operation, "failed").error_detail
    assert fleet.log() == []


def test_rule_10_an_operation_that_an_earlier_release_accepted_is_checked_too(fleet, mirror, monkeypatch):
    monkeypatch.setitem(ACTIONS, "rebuild", replace(ACTIONS["rebuild"], steps=("prepare", "set_image", "deploy")))
    (host,) = fleet.running(1, protected=False)

    refused = fleet.run("rebuild", host, image=image(mirror, "gone", url=mirror.url("gone")), ends="failed")

    assert (refused.error_code, fleet.log(), fleet.fresh(host).state) == ("image_missing", [], "provisioned")
    fleet.run("rebuild", host, image=image(mirror, "os"))


@pytest.mark.timings(image_timeout=200)
def test_rule_4_a_slow_mirror_holds_none_of_its_ironics_threads(fleet, mirror, monkeypatch):
    monkeypatch.setattr(threads, "THREADS_PER_IRONIC", 1)
    fleet.worker.stop()
    fleet.worker.start()
    waiting, other = fleet.hosts_in("available", 2)
    may_answer = threading.Event()
    slow = mirror.answer("slow", lambda request: may_answer.wait(200) and request.send_error(404))
    operation = fleet.request("provision", waiting, image=image(mirror, "slow", url=slow))
    wait_for(lambda: mirror.asked)

    fleet.run("maintenance", other, on=True)

    may_answer.set()
    assert (fleet.finish(operation, "failed").error_code, mirror.asked) == ("image_missing", ["/slow"])
