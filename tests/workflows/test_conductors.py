"""An Ironic with a separate API and two conductors on MariaDB, whose conductors die.

Such an Ironic takes long to start, so one test goes through all the scenes.
"""

import threading
import uuid
from contextlib import closing, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from click.testing import CliRunner
from tooz.hashring import HashRing

from deploy.lab.cli import lab as lab_command
from deploy.lab.errors import LabError
from deploy.lab.manifest import Manifest
from deploy.lab.mariadb import MariaDB
from deploy.lab.mariadb_programs import require_mariadb
from deploy.lab.plan import IronicPlan
from inventory.models import Conductor, Event, Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.hosts import ownership
from inventory.services.operations.retry import retry_operation
from inventory.services.scheduling import admission
from tests.support.prerequisites import fail_or_skip
from tests.support.proxy import Proxy
from tests.support.waiting import wait_for
from tests.support.web.clients import client_for

pytestmark = pytest.mark.extended

NAME = "ams-3"
TAKEN_OVER = """
    SELECT count(*) FROM nodes JOIN conductors ON conductors.id = conductor_affinity
    WHERE provision_state = 'active' AND reservation IS NULL AND hostname = %s
"""
EJECT, INSERT = "VirtualMedia.EjectMedia", "VirtualMedia.InsertMedia"
# docs/conductors.md has this table in words.
TAKEOVER_WRITES = {
    "provisioned": ["Hdd"],
    "live ISO": [EJECT, INSERT, "Cd"],
    "migrated, with a disc": [EJECT, "Hdd"],
    "legacy BIOS": ["Hdd"],
    "network boot": [],
    "IPMI": [],
}


@pytest.fixture
def split(fleet):
    try:
        require_mariadb()
    except LabError as error:
        fail_or_skip(str(error))
    real = fleet.lab.add_ironic(IronicPlan(NAME, "ams", auth="http_basic", conductors=2))
    fleet.ironic("ams-1", accepts_hosts=False)
    fleet.ironic(NAME, fencing="passive", standby="ams-1", auto_failover=True, down_after_seconds=10)
    return real


@contextmanager
def new_nodes_go_to(conductor, real):
    """Ironic hashes a node's UUID to choose its conductor, so this picks the UUIDs."""
    ring = HashRing([each.hostname for each in real.conductors], partitions=32, hash_function="md5")
    suited = (each for each in iter(uuid.uuid4, None) if ring.get_nodes(str(each).encode()) == {conductor.hostname})
    picker = SimpleNamespace(uuid4=lambda: next(suited))
    with patch.object(ownership, "uuid", picker), patch.object(admission, "uuid", picker):
        yield


def together(fleet, *operations):
    return [fleet.finish(operation) for operation in operations]


def control_conductor(fleet, tmp_path, action, conductor):
    """As a person does, with `ironyard lab conductor`."""
    if not (tmp_path / "lab").exists():
        (tmp_path / "lab").symlink_to(fleet.lab.directory)
    words = ["conductor", action, NAME, conductor.hostname, "--data-dir", str(tmp_path)]
    result = CliRunner().invoke(lab_command, words)
    assert result.output.endswith("is running.\n" if action == "start" else "is stopped.\n"), result.output


def wait_for_takeover(fleet, running, conductor):
    """No API shows that a takeover is complete, so this reads Ironic's database."""
    database = MariaDB(Manifest.load(fleet.lab.directory), NAME)
    wait_for(lambda: database.first_row(TAKEN_OVER, conductor.hostname) == (len(running),), "the takeover")
    held = Host.objects.filter(pk__in=[host.pk for host in running.values()], conductor=conductor.hostname)
    wait_for(lambda: held.count() == len(running), "the hosts to show their conductor")


def done_to(fleet, running, since):
    """For each host, all that the lab logged: a boot device, the name of a Redfish action, or the whole entry."""

    def brief(entry):
        boot = (entry.detail.get("body") or {}).get("Boot", {})
        if boot and boot.keys() <= {"BootSourceOverrideTarget", "BootSourceOverrideEnabled", "HttpBootUri"}:
            return boot["BootSourceOverrideTarget"]
        return entry.detail["path"].rpartition("/")[2] if "/Actions/" in entry.detail.get("path", "") else entry

    return {sort: list(map(brief, fleet.lab.log(fleet.machine(host), since=since))) for sort, host in running.items()}


def told(kind, object_id):
    return list(Event.objects.filter(type=kind, object_id=object_id).order_by("pk").values_list("changes", flat=True))


def test_conductors_die_and_return(fleet, split, admin_client, tmp_path):
    first, second = split.conductors
    with closing(Proxy(None)) as bmcs:

        def behind_the_proxy(machine):
            bmcs.upstream = machine.redfish_address()
            return f"redfish-virtualmedia+{bmcs.url}{machine.system_path}"

        with new_nodes_go_to(first, split):
            idle = fleet.host()
            migrant = fleet.host_in("provisioned", ironic="ams-1", media=fleet.lab.images["rescue-live"].url)
            running = bring_in_hosts(fleet, idle, migrant)
        with new_nodes_go_to(second, split):
            stalled = fleet.host(bmc_address=behind_the_proxy)
            writing = fleet.host()
            together(fleet, fleet.request("enroll", stalled), fleet.request("enroll", writing))
        cleanings = [
            fleet.request("clean", host) for host in (stalled, writing, running["provisioned"], running["live ISO"])
        ]
        together(fleet, *cleanings)
        together(
            fleet,
            fleet.request("provision", running["provisioned"], image=fleet.image()),
            fleet.request("provision", running["live ISO"], image=fleet.image("rescue-live")),
        )
        wait_for_takeover(fleet, running, first)

        one_that_holds_running_hosts_dies(fleet, split, running, idle, admin_client, tmp_path)
        it_returns(fleet, first, running, tmp_path)
        one_dies_in_mid_deploy(fleet, second, stalled, writing, bmcs, admin_client)

    mark = fleet.lab.mark()
    fleet.run("migrate", running["provisioned"], target="ams-1")
    wait_for(lambda: fleet.fresh(running["provisioned"]).conductor == "ams-1")
    assert fleet.fresh(running["provisioned"]).previous_conductor is None
    assert not fleet.lab.log(fleet.machine(running["provisioned"]), since=mark)
    assert not Operation.objects.filter(kind__in=["failover", "rehome", "recover", "rebuild"]).exists()
    assert not Event.objects.filter(type__in=["ironic.down", "ironic.degraded", "drift.found"]).exists()


def bring_in_hosts(fleet, idle, migrant):
    """Return, by sort, the hosts that are running or are about to be."""
    enrolled = {"provisioned": fleet.host(), "live ISO": fleet.host()}
    adopted = {
        "legacy BIOS": fleet.host(),
        "network boot": fleet.host(bmc_address=lambda machine: machine.bmc_url("redfish")),
        "IPMI": fleet.host(ipmi=True),
    }
    fleet.machine(adopted["legacy BIOS"]).set_boot_mode("legacy")
    for host in adopted.values():
        fleet.machine(host).install()
    together(
        fleet,
        *(fleet.request("enroll", host) for host in (idle, *enrolled.values())),
        *(fleet.request("adopt", host) for host in adopted.values()),
        fleet.request("migrate", migrant, target=NAME),
    )
    assert not [entry for host in (*adopted.values(), migrant) for entry in fleet.log(fleet.machine(host), "bmc_write")]
    return enrolled | adopted | {"migrated, with a disc": migrant}


def one_that_holds_running_hosts_dies(fleet, split, running, idle, browser, tmp_path):
    first, second = split.conductors
    mark, operations = fleet.lab.mark(), Operation.objects.count()
    control_conductor(fleet, tmp_path, "kill", first)

    # Until the heartbeat times out, Ironic still sends this host's calls to the dead conductor.
    fleet.run("power", idle, action="on")
    assert [entry.kind for entry in fleet.lab.log(fleet.machine(idle), since=mark)] == ["bmc_write", "boot"]
    wait_for_takeover(fleet, running, second)
    wait_for(lambda: fleet.fresh(idle).conductor == second.hostname)

    assert done_to(fleet, running, mark) == TAKEOVER_WRITES
    assert Operation.objects.count() == operations + 1
    host, api = running["provisioned"], client_for("viewer", "viewer")
    shown = api.get(f"/api/v1/hosts/{host.pk}/").json()
    assert (shown["state"], shown["error"], shown["previous_conductor"]) == ("provisioned", None, first.hostname)
    assert shown["conductor"] == fleet.node(host)["conductor"] == second.hostname
    assert told("host.conductor_changed", host.pk)[-1]["conductor"]["before"] == first.hostname
    assert told("conductor.down", first.hostname)
    assert not api.get("/api/v1/hosts/", {"conductor": first.hostname}).json()["results"]
    assert f"Took over from {first.hostname}" in browser.get(f"/hosts/{host.pk}/").text
    assert f">{len(running) + 3} hosts</a>" in browser.get(f"/ironics/{NAME}/").text
    assert f"Conductor {first.hostname} of {NAME} is down" in browser.get("/").text


def it_returns(fleet, conductor, running, tmp_path):
    mark = fleet.lab.mark()
    control_conductor(fleet, tmp_path, "start", conductor)
    wait_for_takeover(fleet, running, conductor)

    assert done_to(fleet, running, mark) == TAKEOVER_WRITES | {"migrated, with a disc": ["Hdd"]}
    assert told("conductor.up", conductor.hostname)


def one_dies_in_mid_deploy(fleet, conductor, stalled, writing, bmcs, browser):
    """It is itself at work on one node, and waits for the agent of the other."""
    reached, killed = threading.Event(), threading.Event()

    def stall(call):
        if call.path.endswith(INSERT) and not killed.is_set():
            reached.set()
            killed.wait(90)
            return "swallow"

    bmcs.meddle = stall
    fleet.machine(writing).hold("write_image")
    mark = fleet.lab.mark()
    doomed, surviving = (fleet.request("provision", host, image=fleet.image()) for host in (stalled, writing))
    try:
        wait_for(reached.is_set, "the conductor to insert the agent's disc", hurry=False)
        fleet.machine(writing).wait_until_held()
        # An agent's call would have the conductor lock its node for a moment, but leaves it in this state.
        wait_for(lambda: fleet.node(writing)["provision_state"] == "wait call-back", hurry=False)
        conductor.kill()
    finally:
        killed.set()
    fleet.machine(writing).release()

    failed = fleet.finish(doomed, "failed")
    assert failed.error_code == "deploy_failed"
    assert failed.error_detail.startswith("The conductor that was working on the node stopped."), failed.error_detail
    assert "Retry, and a live conductor starts it afresh." in browser.get(f"/hosts/{stalled.pk}/").text
    wait_for(Conductor.objects.filter(hostname=conductor.hostname, alive=False).exists)
    assert (fleet.fresh(stalled).state, fleet.node(stalled)["provision_state"]) == ("failed", "deploy failed")
    assert Operation.objects.filter(host=stalled, kind="provision").count() == 1
    assert not fleet.lab.log(fleet.machine(stalled), "boot", since=mark)

    retry = retry_operation(SYSTEM, failed.pk)
    together(fleet, surviving, retry)
    for host in (stalled, writing):
        assert len(fleet.lab.log(fleet.machine(host), "image_write", since=mark)) == 1
        assert fleet.machine(host).running() == "disk"
