"""An operation that an earlier release accepted has no step for the checks, so `set_image` makes them."""

from functools import partial
from unittest.mock import Mock

import pytest

from workflows.steps.provision import set_image
from workflows.steps.step_run import Pending, StepRun


def test_a_node_that_passes_through_cleaning_on_its_way_to_available_is_waited_for(records, monkeypatch):
    monkeypatch.setattr("workflows.steps.prepare.tampering", lambda *_: None)
    monkeypatch.setattr("workflows.steps.deployment_checks.release_connection", lambda: None)
    run = Mock(params={}, host=records.host(state="available", ironic=records.ironic("ams-1")))
    run.operation = Mock(kind="provision", timeline=[], secret_params={"deployment": {}})
    run.node.return_value = {"provision_state": "cleaning", "maintenance": False}
    run.require_settled = partial(StepRun.require_settled, run)

    with pytest.raises(Pending, match="cleaning"):
        set_image(run)
