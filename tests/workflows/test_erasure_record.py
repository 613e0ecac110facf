"""What an erasure's record says when Ironic's report of the cleaning is doubtful or missing."""

from contextlib import nullcontext
from unittest.mock import Mock
from uuid import uuid4

import pytest

from inventory.base.errors import OperationFailed
from inventory.models import Erasure
from tests.support.builders.by_hand import dispatch, run_steps
from tests.support.stepping import begin
from workflows.ironic.errors import Unavailable
from workflows.steps.erasure_record import clean_and_record
from workflows.steps.step_run import StepRun


def cleaning_sent(records, step, verb, **params):
    operation = records.request("clean", records.host(state="enrolled", ironic=records.ironic("main")), **params)
    dispatch()
    run_steps(operation, until=step)
    intent = {"marker": ["manageable", "2026-01-01T00:00:00+00:00"], "accepted": True, "erases": True}
    operation.steps.filter(name=step).update(intents={verb: intent})
    return StepRun(begin(operation, step))


def node_in(state, last_error=None):
    return {
        "uuid": str(uuid4()),
        "provision_state": state,
        "provision_updated_at": "2026-01-01T01:00:00+00:00",
        "last_error": last_error,
        "deploy_interface": "direct",
        "driver_internal_info": {},
        "properties": {},
    }


@pytest.mark.parametrize(("last_error", "state"), [(None, "succeeded"), ("The disk is frozen.", "running")])
def test_rule_9_a_failed_cleaning_is_no_erasure_though_someone_has_made_its_node_manageable(records, last_error, state):
    run = cleaning_sent(records, "erase_disks", "clean", method="full")

    with pytest.raises(OperationFailed, match=last_error) if last_error else nullcontext():
        clean_and_record(run, node_in("manageable", last_error), "clean", "manageable", "full")

    assert Erasure.objects.get().state == state


def test_an_automated_cleaning_succeeds_though_the_history_cannot_be_read(records):
    run = cleaning_sent(records, "erase", "provide")
    run.client = Mock(get=Mock(side_effect=Unavailable("A proxy answered HTTP 403.", may_have_acted=False)))

    clean_and_record(run, node_in("available"), "provide", "available")

    run.client.get.assert_called_once()
    assert Erasure.objects.values_list("state", "reported_steps").get() == ("succeeded", None)
