"""Workflows that are in flight during an upgrade must go on under the new code."""

import asyncio
import json
from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer
from temporalio.workflow import NondeterminismError

from workflows.worker import WORKFLOWS

FOLDER = Path(__file__).parent


def replay(history):
    asyncio.run(Replayer(workflows=WORKFLOWS).replay_workflow(WorkflowHistory.from_json("recorded", history)))


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.json")), ids=lambda path: path.stem)
def test_a_recorded_history_replays(path):
    replay(json.loads(path.read_text()))


def test_a_history_that_the_code_would_not_make_fails_to_replay():
    altered = (FOLDER / "enroll.json").read_text().replace('{"name": "verify"}', '{"name": "erase"}')

    with pytest.raises(NondeterminismError):
        replay(json.loads(altered))
