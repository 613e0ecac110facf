"""A call whose answer never came may still be at work in Ironic."""

import io
import json
from dataclasses import replace

import pytest
import requests
from django.utils import timezone

from inventory.base.errors import OperationFailed
from inventory.services.operations import progress
from tests.support.builders.by_hand import dispatch, run_steps
from tests.support.builders.records import Records
from tests.support.stepping import begin
from tests.support.timings import SHORT
from workflows.activities.polling import poll_step
from workflows.ironic.client import ACTION_TIMEOUT
from workflows.ironic.errors import Busy, ServerError, error_of_reply
from workflows.ironic.transport import Transport
from workflows.runtime.timings import Timings

MARKER = ["available", "2026-01-01T00:00:00+00:00"]


@pytest.fixture
def provision(db):
    """A provision whose worker died while it was sending the deployment."""
    records = Records()
    operation = records.request("provision", records.host(state="available", ironic=records.ironic("main")), image="os")
    dispatch()
    run_steps(operation, until="deploy")
    progress.commit_intent(operation.pk, "deploy", "active", MARKER, erases=True)
    return operation


@pytest.fixture
def node(provision, monkeypatch):
    host = provision.host
    node = {"uuid": str(host.node_uuid), "provision_state": MARKER[0], "provision_updated_at": MARKER[1]}
    node |= {"driver": "redfish", "driver_info": {}}
    node["extra"] = {"ironyard": {"host": str(host.pk), "epoch": host.epoch}}

    def answer(transport, method, path, body=None, **options):
        assert method == "GET"
        return node

    monkeypatch.setattr(Transport, "call", answer)
    return node


def poll(operation, name):
    """Return whether the step is done within two calls. The first may only start the wait for a sign."""
    attempt = begin(operation, name, timings=replace(SHORT, unanswered_call=0))
    return poll_step(attempt) is None or poll_step(attempt) is None


def backdate_call(operation, seconds):
    step = operation.steps.get(name="deploy")
    step.intents["active"]["at"] = timezone.now().timestamp() - seconds
    step.save()


STILL_POSSIBLE = pytest.mark.parametrize(("age", "reservation"), [(27, None), (2 * ACTION_TIMEOUT, "conductor-1")])


@STILL_POSSIBLE
def test_rule_3_a_deployment_that_may_still_begin_is_waited_for(provision, node, age, reservation):
    backdate_call(provision, age)
    node["reservation"] = reservation
    assert not poll(provision, "deploy")

    node.update(provision_state="active", reservation=None)
    assert poll(provision, "deploy")


@STILL_POSSIBLE
def test_rule_9_an_abort_does_not_report_a_stop_while_the_deployment_may_still_begin(provision, node, age, reservation):
    progress.begin_rollback(provision.pk, "cancelled", "cancelled", "")
    backdate_call(provision, age)
    node["reservation"] = reservation
    assert not poll(provision, "abort")

    backdate_call(provision, 2 * ACTION_TIMEOUT)
    node["reservation"] = None
    assert poll(provision, "abort")


def test_rule_7_an_old_call_that_left_no_sign_on_a_free_node_fails(provision, node):
    backdate_call(provision, 2 * ACTION_TIMEOUT)

    with pytest.raises(OperationFailed) as failure:
        poll(provision, "deploy")
    assert failure.value.code == "outcome_unknown"


@pytest.mark.parametrize(
    ("words", "is_final"),
    [
        ("(sqlite3.OperationalError) database is locked", True),
        ("(pymysql.err.OperationalError) (1213, 'Deadlock found when trying to get lock')", True),
        ("Unexpected error raised by RPC", True),
        ("Timed out waiting for a reply to message ID 4f", False),
        ("Zeitüberschreitung beim Warten auf eine Antwort", False),
        ("[Errno 32] Broken pipe", False),
        ("", False),
    ],
)
def test_rule_3_only_a_server_error_that_is_known_to_be_final_allows_sending_again(words, is_final):
    reply = requests.Response()
    reply.status_code = 500
    reply.raw = io.BytesIO(json.dumps({"error_message": {"faultstring": words}}).encode())

    error = error_of_reply("main", reply)

    assert (isinstance(error, ServerError), error.may_have_acted) == (is_final, True)


@pytest.mark.parametrize("status", [500, 503])
def test_a_call_beyond_the_concurrency_limit_is_known_to_have_done_nothing(status):
    words = "Unable to process request at this time. The concurrent action limit for cleaning has been reached."
    reply = requests.Response()
    reply.status_code = status
    reply.raw = io.BytesIO(json.dumps({"error_message": {"faultstring": words}}).encode())

    assert isinstance(error_of_reply("main", reply), Busy)


def test_rule_3_a_call_counts_as_in_flight_for_longer_than_the_client_waits_for_its_answer():
    assert Timings().call_in_flight >= ACTION_TIMEOUT + Timings().unanswered_call
