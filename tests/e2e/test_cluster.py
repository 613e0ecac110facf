"""A cluster's whole life, across two sites and their Ironics."""

import os
import signal

import yaml

from tests.support.waiting import wait_for


def test_a_cluster_over_two_ironics_is_provisioned_in_order_scaled_repaired_stopped_and_started(api, machines, lab):
    racks = [("ams", "rack-1")] * 3 + [("ams", "rack-2"), ("fra", "rack-1"), ("fra", "rack-1")]
    real = {machine.name: machine for machine in [machines.take(site, rack) for site, rack in racks]}
    hosts = [api.add_host(machine) for machine in real.values()]
    for kind in ("enroll", "clean"):
        api.run(kind, hosts)

    def ask(kind, **params):
        return api.call("POST", "operations/", {"kind": kind, "cluster": "edge", "params": params}, 202)

    def members(role):
        return {each["name"]: each for each in api.get("clusters/edge/")["machines"] if each["role"] == role}

    def roles_in_order(mark, kind, text=""):
        entries = [entry for entry in lab.log(kind=kind, since=mark) if text in str(entry.detail)]
        return "".join("c" if entry.machine in control_plane else "w" for entry in entries)

    asked = {"name": "edge", "sites": ["ams", "fra"], "image": "debian", "control_plane": 3, "workers": 1}
    api.create("clusters", spread="strict", example="k3s", api_vip="192.0.2.5", **asked)
    control_plane = members("control_plane")
    assert len({(each["site"], each["failure_domain"]) for each in control_plane.values()}) == 3
    assert {each["ironic"] for each in control_plane.values()} == {"ams-1", "fra-1"}

    mark, slow = lab.mark(), real[next(iter(control_plane))]
    slow.hold("write_image")
    provisioning = ask("provision_cluster")
    slow.wait_until_held()
    os.kill(api.installation.pid_of("worker"), signal.SIGKILL)
    slow.release()
    api.finish(provisioning)
    assert roles_in_order(mark, "image_write") == "cccw"
    assert all(api.get(f"hosts/{each['host']}/")["protected"] for each in control_plane.values())

    api.finish(ask("scale_cluster", workers=2))
    assert {each["site"] for each in members("worker").values()} == {"ams", "fra"}
    (old,) = [each for each in members("worker").values() if each["site"] == "ams"]
    api.finish(ask("replace_machine", host=old["host"]))
    (new,) = [each for each in members("worker").values() if each["site"] == "ams"]
    assert new["host"] != old["host"] and new["failure_domain"] == old["failure_domain"]
    assert api.get(f"hosts/{old['host']}/")["uncleaned"]

    received = {name: real[name].config_drive() for name in (*control_plane, *members("worker"))}
    configs = [
        yaml.safe_load(yaml.safe_load(each["user_data"])["write_files"][0]["content"]) for each in received.values()
    ]
    assert [each.get("server") for each in configs] == [None] + ["https://192.0.2.5:6443"] * 4
    assert [each["token"] for each in configs] == [configs[0]["token"]] * 3 + [configs[0]["agent-token"]] * 2
    for name, drive in received.items():
        assert drive["network_data"]["links"][0]["ethernet_mac_address"] == real[name].boot_mac
        assert (drive["meta_data"]["hostname"], drive["meta_data"]["cluster"]) == (name, "edge")

    mark = lab.mark()
    (going,) = api.call("POST", "clusters/edge/plan/", {"workers": 1})["release"]
    api.finish(ask("scale_cluster", workers=1, release=[going["host"]]))
    assert [entry.machine for entry in lab.log(kind="disk_erase", since=mark)] == [going["name"]]
    assert api.get(f"hosts/{going['host']}/")["cluster"] is None

    mark = lab.mark()
    api.finish(ask("stop_cluster"))
    assert roles_in_order(mark, "bmc_write", "GracefulShutdown") == "wccc"
    assert api.get("clusters/edge/")["state"] == "stopped"
    api.finish(ask("start_cluster"))
    assert roles_in_order(mark, "boot") == "cccw"
    wait_for(lambda: api.get("clusters/edge/")["standing"]["control_plane"] == 3)

    mark = lab.mark()
    api.finish(ask("delete_cluster", deprovision=False))
    assert (api.get("clusters/")["results"], lab.log(since=mark)) == ([], [])
    assert configs[0]["token"] not in "".join(api.replies) + api.installation.output()
