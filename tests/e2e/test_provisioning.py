import asyncio
import base64
import json
import os
import re
import signal

from temporalio.client import Client
from websockets.sync.client import connect

from tests.support.installation import run_ironyard
from tests.support.waiting import wait_for

USER_DATA = "#cloud-config\npassword: marker-user-data\n"


def temporal_cli(api, *arguments):
    result = run_ironyard("temporal", "--data-dir", api.installation.directory, "--", *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


async def histories_of(api, operations):
    client = await Client.connect(api.installation.temporal)
    handles = [client.get_workflow_handle(operation["workflow_id"]) for operation in operations]
    return "".join([(await handle.fetch_history()).to_json() for handle in handles])


def with_payloads_decoded(history):
    payloads = re.findall(r'"data":\s*"([A-Za-z0-9+/=]+)"', history)
    return history + "".join(base64.b64decode(payload).decode(errors="replace") for payload in payloads)


def streamed_states(api, host, until):
    url = f"{api.installation.url.replace('http', 'ws', 1)}/ws/v1/events/?since=0"
    states = []
    with connect(
        url, additional_headers={"Authorization": f"Bearer {api.installation.token}"}, proxy=None, max_size=None
    ) as socket:
        while len(states) < until:
            api.replies.append(frame := socket.recv(timeout=30))
            for event in json.loads(frame)["events"]:
                if (event["object"], event["id"]) == ("host", host["id"]) and [event["data"]["state"]] != states[-1:]:
                    states.append(event["data"]["state"])
    return states


def test_hosts_in_two_sites_go_from_new_to_provisioned_and_back_and_no_secret_shows(api, lab, machines):
    taken = {"ams-1": machines.take("ams"), "fra-1": machines.take("fra")}
    hosts = [api.add_host(machine) for machine in taken.values()]

    operations = [operation for kind in ("enroll", "inspect", "clean") for operation in api.run(kind, hosts)]
    operations += api.run("provision", hosts, image="debian", user_data=USER_DATA)

    for (ironic, machine), host in zip(taken.items(), hosts, strict=True):
        nodes = lab.ironics[ironic].request("GET", "nodes").json()["nodes"]
        shown = api.get(f"hosts/{host['id']}/")
        assert [(node["uuid"], node["provision_state"]) for node in nodes] == [(shown["node_uuid"], "active")]
        assert (shown["ironic"], shown["state"], shown["power"]) == (ironic, "provisioned", "on")
        assert shown["hardware"]["serial"] == machine.serial
        assert (machine.running(), machine.config_drive()["user_data"]) == ("disk", USER_DATA)

    operations += api.run("deprovision", hosts)

    for machine in taken.values():
        disk_work = [entry.kind for entry in machines.log(machine) if entry.kind in ("disk_erase", "image_write")]
        assert disk_work == ["disk_erase", "image_write", "disk_erase"]
    assert streamed_states(api, hosts[0], 5) == ["new", "enrolled", "available", "provisioned", "available"]

    query = f"Site='fra' AND Kind='provision' AND Host='{hosts[1]['name']}'"
    assert operations[7]["workflow_id"] in temporal_cli(api, "workflow", "list", "--query", query)
    shown = temporal_cli(api, "workflow", "show", "-w", operations[7]["workflow_id"], "-o", "json")
    assert "Write the image and boot it" in with_payloads_decoded(shown)
    histories = with_payloads_decoded(shown + asyncio.run(histories_of(api, operations)))
    assert all(operation["workflow_id"] in histories for operation in operations)
    for collection in ("ironics", "hosts", "operations", "events"):
        api.get(f"{collection}/?limit=1000")
    everything = histories + "".join(api.replies) + api.installation.output()
    for secret in (taken["ams-1"].bmc_password, lab.ironics["fra-1"].password, "marker-user-data"):
        assert secret not in everything


def test_a_deployment_and_later_requests_finish_once_whichever_processes_are_killed(api, machines):
    deployed, rebooted = machines.take(), machines.take()
    hosts = [api.add_host(deployed), api.add_host(rebooted)]
    api.run("enroll", hosts)
    api.run("clean", hosts[:1])
    deployed.hold("write_image")
    deployment = api.request("provision", hosts[0], image="debian")
    deployed.wait_until_held()

    api.installation.kill()
    api.installation.start()
    deployed.release()

    # Temporal takes 15 s to give the killed step up, which leaves time to kill it and PostgreSQL on their own.
    os.kill(api.installation.pid_of("temporal"), signal.SIGKILL)
    api.run("power", hosts[1:], action="reboot")

    database = api.installation.pid_of("postgres")
    os.kill(database, signal.SIGKILL)
    wait_for(lambda: api.installation.pid_of("postgres") not in (None, database) and api.is_ready())
    api.run("power", hosts[1:], action="off")
    assert (len(machines.log(rebooted, "boot")), rebooted.power()) == (1, "off")

    api.finish(deployment)
    assert (len(machines.log(kind="image_write")), deployed.running()) == (1, "disk")
