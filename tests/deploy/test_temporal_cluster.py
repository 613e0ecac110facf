"""A Temporal that wants TLS, a client certificate and an API key, and has a namespace for each test."""

import asyncio
import re
import shlex
import subprocess
import uuid
from contextlib import asynccontextmanager, suppress

import pytest
from google.protobuf.duration_pb2 import Duration
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client

from deploy import temporal_cluster
from deploy.doctor import temporal as doctor
from deploy.embedded.ports import free_port
from deploy.embedded.programs import temporal_program
from deploy.embedded.temporal import cli_environment
from deploy.errors import SetupError
from deploy.listener import Listener
from inventory.models import Batch, Operation
from tests.support.builders.records import Records
from tests.support.installation import run_ironyard
from tests.support.temporal_gate import API_KEY, SERVER_NAME, Gate, write_certificates
from tests.support.timings import SHORT
from tests.support.waiting import wait_for
from workflows import worker
from workflows.contracts import Plan
from workflows.temporal.connection import TemporalUnusable
from workflows.temporal.search_attributes import OPTIONAL, REQUIRED
from workflows.temporal.temporal_client import check, connect, start_workflow


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    write_certificates(directory := tmp_path_factory.mktemp("certificates"))
    return directory


@pytest.fixture
def gate(temporal, certificates):
    running = Gate(temporal.address, certificates)
    yield running
    running.close()


@pytest.fixture
def namespace(temporal):
    async def register(name):
        request = RegisterNamespaceRequest(namespace=name, workflow_execution_retention_period=Duration(seconds=86400))
        await (await Client.connect(temporal.address)).workflow_service.register_namespace(request)
        return name

    return asyncio.run(register(f"fleet-{uuid.uuid4().hex[:8]}"))


@pytest.fixture
def configure(gate, certificates, settings, monkeypatch):
    """Sets variables that work, but for the changes. Returns them."""

    def apply(**changes):
        wanted = {"ADDRESS": gate.address, "NAMESPACE": "default", "API_KEY": API_KEY, "TLS_SERVER_NAME": SERVER_NAME}
        wanted |= {"TLS_CA": "ca.crt", "TLS_CERT": "client.crt", "TLS_KEY": "client.key"} | changes
        variables = {
            f"IRONYARD_TEMPORAL_{name}": str(certificates / value) if value.endswith((".crt", ".key")) else value
            for name, value in wanted.items()
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        settings.TEMPORAL_ADDRESS, settings.TEMPORAL_NAMESPACE = wanted["ADDRESS"], wanted["NAMESPACE"]
        settings.TEMPORAL_SECURITY = temporal_cluster.security()
        return variables

    return apply


def refusal():
    with pytest.raises(TemporalUnusable) as caught:
        asyncio.run(connect())
    line = str(caught.value)
    assert "\n" not in line and "marker" not in line
    return line


def as_administrator(temporal, namespace, *arguments):
    command, env = [temporal_program(), *arguments], cli_environment(temporal.address, namespace)
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=30, check=True).stdout


NO_TLS_FILES = dict.fromkeys(("TLS_CA", "TLS_CERT", "TLS_KEY", "TLS_SERVER_NAME"), "")


def test_every_call_has_the_key_and_the_search_attributes_are_registered(configure, gate, namespace, settings):
    variables = configure(NAMESPACE=namespace)
    asyncio.run(connect())
    assert API_KEY not in repr(settings.TEMPORAL_SECURITY)

    listed = run_ironyard("temporal", "--", "operator", "search-attribute", "list", **variables)

    assert all(re.search(rf"\b{name} +Keyword", listed.stdout) for name in REQUIRED + OPTIONAL), listed
    assert {authorization for _, authorization in gate.calls} == {f"Bearer {API_KEY}"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"NAMESPACE": "absent"}, "has no namespace absent"),
        ({"API_KEY": "marker-wrong"}, "refused the API key"),
        ({"API_KEY": ""}, "refused a client with no API key"),
        ({"TLS_CA": "stranger.crt"}, "is not trusted"),
        ({"TLS_CA": ""}, "is not trusted"),
        ({"TLS_CA": "absent.crt"}, "No such file"),
        ({"TLS_CA": "ca.key"}, "holds no certificate"),
        ({"TLS_SERVER_NAME": ""}, "is for another name"),
        ({"TLS_KEY": "server.key"}, "not a matching pair"),
        ({"TLS_CERT": "stranger.crt", "TLS_KEY": "stranger.key"}, "IRONYARD_TEMPORAL_TLS_CERT"),
        ({"TLS_CERT": "", "TLS_KEY": ""}, "IRONYARD_TEMPORAL_TLS_CERT"),
        (NO_TLS_FILES | {"API_KEY": ""}, "needs no IRONYARD_TEMPORAL_TLS"),
    ],
)
def test_each_fault_is_one_line(configure, changes, words):
    configure(**changes)
    assert words in refusal()


def test_the_command_for_a_missing_namespace_works(configure):
    variables = configure(NAMESPACE="to-be-made")
    assert run_ironyard("temporal", "--", "workflow", "count", **variables).returncode == 1
    done = run_ironyard(*shlex.split(re.search("`ironyard (.*?)`", refusal())[1]), **variables)
    assert done.returncode == 0, done.stderr

    def connects():
        with suppress(TemporalUnusable):
            return asyncio.run(connect())

    # Temporal remembers for a moment that the namespace was not there.
    wait_for(connects, "the new namespace", 20)


def test_a_key_that_is_revoked_later_is_noticed(configure, gate):
    async def revoke():
        client = await connect()
        gate.api_key = "another"
        await check(client)

    configure()
    with pytest.raises(TemporalUnusable, match="refused the API key"):
        asyncio.run(revoke())


def test_each_wrong_server_is_one_line(configure, gate, temporal):
    nobody = f"127.0.0.1:{free_port()}"
    for address, words in {gate.expired_address: "out of date", temporal.address: "TLS", nobody: "not answer"}.items():
        configure(ADDRESS=address)
        assert words in refusal()


def test_a_key_alone_turns_tls_on_unless_it_is_turned_off(configure, temporal):
    configure(ADDRESS=temporal.address, **NO_TLS_FILES)
    assert "TLS" in refusal()
    configure(ADDRESS=temporal.address, TLS="false", **NO_TLS_FILES)
    asyncio.run(connect())


@pytest.mark.parametrize("changes", [{"TLS": "false"}, {"TLS_KEY": ""}, {"API_KEY": "Bearer marker"}, {"TLS": "maybe"}])
def test_variables_that_cannot_work_are_refused(configure, changes):
    with pytest.raises(SetupError, match="IRONYARD_TEMPORAL_"):
        configure(**changes)


def test_up_refuses_a_key_that_its_own_temporal_cannot_take(subprocesses, tmp_path):
    done = run_ironyard("up", "--data-dir", tmp_path / "data", IRONYARD_TEMPORAL_API_KEY=API_KEY)
    assert done.returncode == 1 and "IRONYARD_TEMPORAL_API_KEY is set" in done.stderr


def test_an_attribute_of_another_type_is_reported(configure, temporal, namespace):
    as_administrator(temporal, namespace, "operator", "search-attribute", "create", "--name", "Host", "--type", "Int")
    configure(NAMESPACE=namespace)
    assert "Host" in refusal()


@pytest.mark.parametrize(
    ("others", "denied", "words"),
    [
        ({}, ["OperatorService"], "--name Batch --type Keyword --name Parent --type Keyword`"),
        ({"Batch": "Int"}, [], "Batch of the Temporal namespace"),
        ({f"Other{number}": "Keyword" for number in range(6)}, [], "has no room"),
    ],
    ids=["not permitted", "another type", "no room"],
)
def test_a_namespace_of_an_earlier_release_runs_workflows_without_batch_and_parent(
    configure, gate, temporal, namespace, caplog, others, denied, words
):
    present = dict.fromkeys(REQUIRED, "Keyword") | others
    options = [word for name, kind in present.items() for word in ("--name", name, "--type", kind)]
    as_administrator(temporal, namespace, "operator", "search-attribute", "create", *options)
    configure(NAMESPACE=namespace)
    gate.denied = denied
    operation = Operation(kind="rehome", subject_name="r1")

    async def start():
        client = await connect()
        await start_workflow(client, operation, Batch(parent_id=uuid.uuid4()), Plan(str(operation.pk), []))
        return (await client.get_workflow_handle(str(operation.pk)).describe()).typed_search_attributes

    assert {pair.key.name for pair in asyncio.run(start())} == {"Host", "Kind"}
    assert words in caplog.text
    (finding,) = doctor.check()
    assert finding.status == "advice" and words in repr(finding)


@asynccontextmanager
async def running_worker():
    stop = asyncio.Event()
    working = asyncio.create_task(worker.work(stop, SHORT))
    try:
        yield
    finally:
        stop.set()
        await working


def test_a_worker_says_why_requests_wait_and_carries_on_once_that_is_fixed(
    transactional_db, configure, gate, temporal, namespace, settings, caplog
):
    """As on Temporal Cloud, where the operator service is closed."""
    configure(NAMESPACE=namespace)
    gate.denied = ["OperatorService"]
    settings.WORKER_PROBE_PORT = free_port()
    probe = Listener("127.0.0.1", settings.WORKER_PROBE_PORT)
    records = Records()
    ironic = records.ironic("ams-1", url=f"http://127.0.0.1:{free_port()}")
    host = records.host("waiting", state="enrolled", ironic=ironic)
    records.request("inspect", host)

    def story():
        note = wait_for(lambda: Operation.objects.filter(note__contains="search attributes").first(), "a note").note
        assert not probe.is_ready()
        assert [record.getMessage() for record in caplog.records if "search attributes" in record.getMessage()] == [
            f"Operations wait. {note}"
        ]

        as_administrator(temporal, namespace, *shlex.split(re.search("`temporal (.*?)`", note)[1]))
        wait_for(probe.is_ready, "the worker to connect")
        wait_for(lambda: ("PollActivityTaskQueue", f"Bearer {API_KEY}") in gate.calls, "a poll")

    async def beside_a_worker():
        async with running_worker():
            await asyncio.to_thread(story)

    asyncio.run(beside_a_worker())
