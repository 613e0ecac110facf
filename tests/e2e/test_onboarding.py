import os
import signal

import pytest

from tests.support.installation import run_ironyard
from tests.support.waiting import wait_for

VERSIONS = {"bios": "2.5.0", "bmc": "1.11.0"}
MIRROR = {"logical_disks": [{"raid_level": "1", "size_gb": 800}]}


@pytest.fixture
def profile(api, lab):
    firmware = [
        {"component": component, "version": version, "url": lab.firmware_url(component, version)}
        for component, version in VERSIONS.items()
    ]
    wanted = {"firmware": firmware, "bios": {"LogicalProc": "Disabled"}, "raid": MIRROR, "burn_in": {"cpu_seconds": 60}}
    # Only an inspection tells a host's memory.
    yield api.create("profiles", name="compute", selector="memory_gb>=1", **wanted)
    api.call("DELETE", "profiles/compute/", expect=204)


@pytest.mark.timeout(600)
def test_rule_3_a_new_host_is_onboarded_to_compliance_through_a_kill_in_mid_flash(api, machines, profile, monkeypatch):
    monkeypatch.setattr(api, "operation_seconds", 400)
    machine = machines.take()
    machine.add_drives(2)
    machine.hold("flash")
    host = api.add_host(machine)
    assert host["compliance"] is None
    operation = api.request("onboard", host, erase_method="metadata")
    machine.wait_until_held(timeout=180)

    worker = api.installation.pid_of("worker")
    os.kill(worker, signal.SIGKILL)
    wait_for(lambda: api.installation.pid_of("worker") not in (None, worker), "another worker")
    api.call("PATCH", "profiles/compute/", {"burn_in": {"memory_seconds": 60}})
    machine.release()
    done = api.finish(operation)

    now = api.get(f"hosts/{host['id']}/")
    assert (now["state"], now["compliance"], now["error"]) == ("available", "compliant", None)
    flashes = [(entry.detail["component"], entry.detail["version"]) for entry in machines.log(machine, "flash")]
    assert flashes == list(VERSIONS.items())
    assert (machine.bios()["LogicalProc"], [volume["level"] for volume in machine.volumes()]) == ("Disabled", ["1"])
    assert [entry.detail["test"] for entry in machines.log(machine, "burn_in")] == ["cpu"]
    assert api.get(f"erasures/{operation['id']}/")["reported_method"] == "metadata"
    assert next(step["attempts"] for step in done["steps"] if step["name"] == "flash") > 1

    assert len(api.get(f"operations/?host={host['id']}")["results"]) == 1
    arguments = ("workflow", "show", "-w", done["workflow_id"], "--detailed")
    shown = run_ironyard("temporal", "--data-dir", api.installation.directory, "--", *arguments).stdout
    for words in ("enroll_node", "The profile is compute", "flash", "apply_bios", "build_raid", "burn_in"):
        assert words in shown
