"""An image update of a cluster, across two sites and their Ironics."""

import os
import signal

from tests.support.waiting import wait_for


def most_down(log):
    """A machine is down from the first write to its BMC until it has booted from its disk."""
    down, returned, most = set(), set(), 0
    for entry in log:
        if entry.kind == "boot" and entry.detail["into"] == "disk":
            down.discard(entry.machine)
            returned.add(entry.machine)
        elif entry.kind == "boot" or entry.machine not in returned:
            down.add(entry.machine)
        most = max(most, len(down))
    return most


def test_an_update_over_two_ironics_keeps_its_quorum_survives_a_killed_worker_and_writes_each_image_once(
    api, machines, lab
):
    racks = [("ams", "rack-1"), ("ams", "rack-2"), ("fra", "rack-1"), ("fra", "rack-1")]
    real = {machine.name: machine for machine in [machines.take(site, rack) for site, rack in racks]}
    hosts = [api.add_host(machine) for machine in real.values()]
    for kind in ("enroll", "clean"):
        api.run(kind, hosts)
    asked = {"name": "core", "sites": ["ams", "fra"], "image": "debian", "control_plane": 3, "workers": 1}
    templates = {
        "control_plane_user_data": "{{ host.name }} {{ machine.founder }}",
        "worker_user_data": "{{ host.name }}",
    }
    members = api.create("clusters", boot_seconds=0, **asked, **templates)["machines"]
    order = [each["name"] for each in members]
    assert {each["ironic"] for each in members[:3]} == {"ams-1", "fra-1"}
    api.finish(api.call("POST", "operations/", {"kind": "provision_cluster", "cluster": "core"}, 202))
    assert api.get("clusters/core/")["updates"] == {"current": 4, "outdated": 0, "unknown": 0}

    image = lab.images["ubuntu-24.04"]
    api.create("images", name="ubuntu", url=image.url, checksum=image.checksum, format=image.format)
    assert api.call("PATCH", "clusters/core/", {"image": "ubuntu"})["updates"]["outdated"] == 4

    def protected_nodes():
        shown = [api.get(f"hosts/{each['host']}/") for each in members[:3]]
        assert all(host["protected"] for host in shown)
        nodes = [lab.ironics[host["ironic"]].request("GET", f"nodes/{host['name']}").json() for host in shown]
        return [node["protected"] for node in nodes]

    wait_for(lambda: all(protected_nodes()), "the nodes to be protected")
    mark, second = lab.mark(), real[order[1]]
    second.hold("write_image")
    rollout = api.call("POST", "clusters/core/update/", {"rebuild_control_plane": True, "max_unavailable": 4}, 202)
    second.wait_until_held(120)
    assert protected_nodes() == [True, False, True]
    os.kill(api.installation.pid_of("worker"), signal.SIGKILL)
    second.release()

    def ended():
        now = api.get(f"rollouts/{rollout['id']}/")
        return now["state"] not in ("queued", "running") and now

    done = wait_for(ended, "the update to end", 240)
    assert done["state"] == "succeeded", done["note"]
    log = lab.log(since=mark)
    assert [entry.machine for entry in log if entry.kind == "image_write"] == order
    assert most_down(log) == 1
    assert [real[name].config_drive()["user_data"] for name in order] == [f"{n} False" for n in order[:3]] + order[3:]
    assert protected_nodes() == [True] * 3 and api.get("clusters/core/")["updates"]["current"] == 4
    api.call("DELETE", "clusters/core/", expect=204)
