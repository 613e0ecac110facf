"""Restoring a backup that the fleet has outlived."""

from tests.support.api import Api
from tests.support.installation import Installation, run_ironyard
from tests.support.waiting import wait_for


def test_rule_1_a_restored_request_to_deprovision_does_not_erase_a_host_that_was_redeployed_since(
    api, machines, lab, tmp_path
):
    machine, later = machines.take("ams"), machines.take("fra")
    machine.install()
    host = api.add_host(machine)
    api.run("adopt", [host], protect=False)
    api.call("PATCH", "ironics/ams-1/", {"url": f"{lab.ironics['ams-1'].url}/elsewhere"})
    queued = api.request("deprovision", host)
    backed_up = run_ironyard("backup", tmp_path / "backup.zip", "--data-dir", api.installation.directory)
    assert "holds the encryption key" in backed_up.stderr
    assert api.get(f"operations/{queued['id']}/")["state"] == "queued"
    events = api.get("events/?limit=50")["results"]

    api.call("PATCH", "ironics/ams-1/", {"url": lab.ironics["ams-1"].url})
    api.finish(queued)
    api.run("provision", [host], image="debian")
    api.run("enroll", [api.add_host(later)])
    mark = lab.mark()

    assert run_ironyard("restore", tmp_path / "backup.zip", "--data-dir", tmp_path / "data").returncode == 0
    with Installation(tmp_path / "data") as installation:
        restored = Api(installation)
        assert (installation.token, restored.get("events/?limit=50")["results"][: len(events)]) == (
            api.installation.token,
            events,
        )
        assert restored.get(f"operations/{queued['id']}/")["error"]["code"] == "restored"
        restored.call("PATCH", "ironics/ams-1/", {"url": lab.ironics["ams-1"].url})
        waiting = restored.request("maintenance", host, on=False)
        wait_for(lambda: "is paused" in restored.get(f"operations/{waiting['id']}/")["note"])
        (report,) = wait_for(lambda: [each for each in restored.get("restores/")["results"] if not each["uncompared"]])
        differences = restored.get(f"restores/{report['id']}/differences/")["results"]
        assert {(each["name"], each["kind"]) for each in differences} == {
            (machine.name, "redeployed"),
            (later.name, "unknown"),
        }

        restored.call("POST", f"restores/{report['id']}/accept/")
        restored.finish(waiting)
        assert restored.call("POST", f"operations/{queued['id']}/retry/", expect=409)["code"] == "protected"

    assert (lab.log(since=mark), machine.running()) == ([], "disk")
