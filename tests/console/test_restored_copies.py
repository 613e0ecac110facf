"""After a restore, the copy of a move that was cut short is never taken for the host's node."""

import pytest

from inventory.nodes.node_fields import MOVING
from inventory.policy.moves.moved_nodes import acceptance_refusal
from tests.support.builders import fleet
from tests.support.builders.restored import answers, fresh, node_of, placed, restore_now


@pytest.mark.parametrize(
    ("recorded", "copy_state", "reason"),
    [("provisioned", "enroll", None), ("available", "manageable", MOVING)],
    ids=["just created", "deployed after the backup"],
)
def test_rule_2_an_unfinished_copy_does_not_replace_a_running_node(db, recorded, copy_state, reason):
    old, new = fleet.make_ironic("ams-1"), fleet.make_ironic("ams-2")
    host = placed("db-1", old, recorded)
    restore_now()

    # The first listing updates the host, and a later one records its drift.
    for _ in range(3):
        answers(old, node_of(host, 1, "active"))
    answers(new, node_of(host, 2, copy_state, maintenance=True, maintenance_reason=reason))

    refused = acceptance_refusal(fresh(host))
    assert refused and refused.code == "wrong_state"
