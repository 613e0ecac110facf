"""The warning for a Dell host whose iDRAC has to be verified with Dell's own driver."""

import pytest

from inventory.policy.access import SYSTEM
from inventory.policy.moves.idrac import job_queue_warnings
from inventory.serializers.ironics import ReadinessSerializer
from inventory.services.failover.standby_readiness import get_readiness

BOOTS = {"boot": ["ipxe"], "deploy": ["direct"]}
PLAIN = {"management": ["redfish"], "power": ["redfish"], **BOOTS}


@pytest.mark.parametrize(("drivers", "warned"), [({"idrac": BOOTS}, 1), ({"idrac": BOOTS, "redfish": PLAIN}, 0)])
def test_readiness_warns_of_the_job_queue_only_where_the_standby_has_no_redfish_driver(records, drivers, warned):
    main = records.ironic("main", standby=records.ironic("standby", drivers=drivers).name)
    records.host(state="enrolled", ironic=main, bmc_address="idrac-redfish://127.0.0.1/h")

    report = get_readiness(SYSTEM, "main")

    assert report.ready, report.problems
    shown = ReadinessSerializer(report).data["warnings"]
    assert sum(each["hosts"] for each in shown if "management.clear_job_queue" in each["text"]) == warned


def test_a_ws_man_node_is_warned_of_even_where_redfish_is_offered(records):
    target = records.ironic("target", drivers={"idrac": BOOTS, "redfish": PLAIN})
    needs = {"driver": "idrac", "interfaces": {"management": "idrac-wsman", "power": "idrac-redfish"}}

    assert job_queue_warnings(records.host(), needs, target)
