"""Operations that the last release began end well in this version, after an upgrade as docs/production.md describes."""

import asyncio
import json
import zipfile

import pytest
from temporalio.client import Client

from deploy.lab.manifest import Manifest
from tests.support.api import Api
from tests.support.installation import Installation, run_ironyard
from tests.support.proxy import Proxy, ironic_error
from tests.support.releases import unpack_release
from tests.support.waiting import wait_for

RELEASE = "42ca88c54dbd9ceff1a681100cbbe2dba58c0aea"
LAST_MIGRATION = "0013_host_indexes"
USER_DATA = "#cloud-config\nhostname: asked-before-the-upgrade\n"


@pytest.fixture
def release(tmp_path):
    """With these environment variables, `ironyard` is the release."""
    return {"PYTHONPATH": str(unpack_release(RELEASE, tmp_path / "release"))}


@pytest.fixture
def standby(lab):
    """Ironyard reaches ams-2 through this proxy."""
    proxy = Proxy(lab.ironics["ams-2"].url, str(Manifest.load(lab.directory).ca_file))
    yield proxy
    proxy.close()


def add_ironics(api, lab, standby):
    for site in ("ams", "fra"):
        api.create("sites", name=site)
    own = {"ams-2": {"url": standby.url, "accepts_hosts": False}, "ams-1": {"standby": "ams-2"}, "fra-1": {}}
    for name, fields in own.items():
        keys = ("name", "site", "url", "auth", "username", "password", "driver_info")
        api.create("ironics", poll_seconds=1, **{key: getattr(lab.ironics[name], key) for key in keys} | fields)
    image = lab.images["debian-12"]
    api.create("images", name="debian", url=image.url, checksum=image.checksum, format=image.format)


def current(api, operation):
    return api.get(f"operations/{operation['id']}/")


def where(api, operation):
    """Return the operation's state and the names of its running steps."""
    now = current(api, operation)
    return now["state"], [step["name"] for step in now["steps"] if step["state"] == "running"]


def nodes_of(ironic):
    listed = ironic.request("GET", "nodes").json()["nodes"]
    return {node["name"]: (node["provision_state"], node["maintenance"]) for node in listed}


def workflow_of(api, operation):
    """Return the workflow's status in Temporal, and the number of its pending activities."""

    async def describe():
        client = await Client.connect(api.installation.temporal)
        return await client.get_workflow_handle(operation["workflow_id"]).describe()

    described = asyncio.run(describe())
    return described.status.name, len(described.raw_description.pending_activities)


def test_rule_3_a_migration_a_deployment_and_a_waiting_failover_finish_after_an_upgrade(
    release, lab, machines, standby, tmp_path
):
    """A second migration is cancelled after the upgrade, so that a workflow of the release also rolls back."""
    data, backup = tmp_path / "data", tmp_path / "backup.zip"
    migrated, kept, deployed, stranded = (machines.take(site) for site in ("fra", "fra", "fra", "ams"))
    running = (migrated, kept, stranded)
    for machine in running:
        machine.install()

    with Installation(data, env=release) as old:
        api = Api(old)
        add_ironics(api, lab, standby)
        hosts = {machine: api.add_host(machine) for machine in (migrated, kept, deployed, stranded)}
        adoptions = [api.request("adopt", hosts[machine]) for machine in running]
        api.run("enroll", [hosts[deployed]])
        api.run("clean", [hosts[deployed]])
        for adoption in adoptions:
            api.finish(adoption)

        deployed.hold("write_image")
        deployment = api.request("provision", hosts[deployed], image="debian", user_data=USER_DATA)
        standby.meddle = lambda call: ironic_error(503, "No free conductor workers") if call.verb == "adopt" else None
        migration, unwanted = (api.request("migrate", hosts[each], target="ams-2") for each in (migrated, kept))
        lab.ironics["ams-1"].kill()
        failover = api.call("POST", "operations/", {"kind": "failover", "ironic": "ams-1"}, 202)
        operations = (migration, unwanted, deployment, failover)
        deployed.wait_until_held()
        in_flight = [("running", ["adopt_copy"])] * 2 + [("running", ["deploy"]), ("waiting", ["fence"])]
        wait_for(lambda: [where(api, each) for each in operations] == in_flight, "all of them to be in flight")

        backed_up = run_ironyard("backup", backup, "--data-dir", data, **release)
        assert backed_up.returncode == 0, backed_up.stderr
        assert old.stop() == 0

    # The backup's manifest proves that it was the release that ran.
    with zipfile.ZipFile(backup) as archive:
        applied = json.loads(archive.read("manifest.json"))["migrations"]
    assert max(name for app, name in applied if app == "inventory") == LAST_MIGRATION
    assert nodes_of(lab.ironics["ams-2"]) == {migrated.name: ("manageable", True), kept.name: ("manageable", True)}
    assert [nodes_of(lab.ironics["fra-1"])[each.name] for each in (migrated, kept)] == [("active", True)] * 2
    earlier_tracebacks = old.output().count("Traceback")

    with Installation(data) as new:
        api = Api(new)
        assert new.token == old.token
        assert [where(api, each) for each in operations] == in_flight
        api.call("POST", f"operations/{unwanted['id']}/cancel/", expect=202)
        wait_for(lambda: current(api, unwanted)["state"] == "cancelled", "the second migration to roll back")
        standby.meddle = lambda call: None
        api.finish(migration)
        deployed.release()
        api.finish(deployment)

        # The release waited inside an activity. This version ends that, and waits in the workflow.
        wait_for(lambda: workflow_of(api, failover) == ("RUNNING", 0), "the wait for a signal", longest_pause=0.5)
        assert where(api, failover) == ("waiting", ["fence"])
        assert stranded.name not in nodes_of(lab.ironics["ams-2"])
        api.call("POST", f"operations/{failover['id']}/confirm/", expect=202)
        wait_for(lambda: current(api, failover)["state"] != "waiting", "the failover to go on")
        assert api.finish(failover)["confirmed_by"] == "admin"

        shown = [api.get(f"hosts/{host['id']}/") for host in hosts.values()]
        assert [(host["ironic"], host["state"], host["maintenance"], host["error"]) for host in shown] == [
            (owner, "provisioned", False, None) for owner in ("ams-2", "fra-1", "fra-1", "ams-2")
        ]
        wait_for(lambda: all(workflow_of(api, each)[0] != "RUNNING" for each in operations), "the workflows to end")
        assert [workflow_of(api, each)[0] for each in operations] == ["COMPLETED", "CANCELED", "COMPLETED", "COMPLETED"]
        assert new.output().count("Traceback") == earlier_tracebacks, new.output()

    assert nodes_of(lab.ironics["ams-2"]) == {migrated.name: ("active", False), stranded.name: ("active", False)}
    assert nodes_of(lab.ironics["fra-1"]) == {kept.name: ("active", False), deployed.name: ("active", False)}
    assert [machines.log(machine) for machine in running] == [[], [], []]
    disk_work = [entry.kind for entry in machines.log(deployed) if entry.kind in ("disk_erase", "image_write")]
    assert disk_work == ["disk_erase", "image_write"]
    assert (deployed.running(), deployed.config_drive()["user_data"]) == ("disk", USER_DATA)
