"""Operations as Temporal shows them, and as it can end them."""

import pytest

from inventory.models import Operation
from tests.support.waiting import wait_for


def held_inspection(fleet):
    host = fleet.host_in("enrolled")
    fleet.machine(host).hold("boot")
    operation = fleet.request("inspect", host, method="agent")
    fleet.machine(host).wait_until_held()
    return host, operation


def status(fleet, operation):
    return fleet.temporal(lambda client: client.get_workflow_handle(str(operation.pk)).describe()).status.name


def test_a_workflow_is_found_by_site_ironic_host_and_kind(fleet):
    host = fleet.host_in("new", name="findable")
    operation = fleet.run("enroll", host)

    async def search(client):
        query = "Site='ams' AND Ironic='ams-1' AND Host='findable' AND Kind='enroll'"
        return [(found.id, found.workflow_type) async for found in client.list_workflows(query)]

    async def summary(client):
        return await (await client.get_workflow_handle(str(operation.pk)).describe()).static_summary()

    assert wait_for(lambda: fleet.temporal(search)) == [(str(operation.pk), "enroll")]
    assert fleet.temporal(summary) == "enroll findable on ams-1, for (ironyard)"


@pytest.mark.parametrize(
    ("how", "state", "code", "workflow_status"),
    [("cancel", "cancelled", "cancelled", "CANCELED"), ("terminate", "failed", "terminated", "TERMINATED")],
)
def test_a_workflow_ended_from_temporal_ends_its_operation_and_stops_ironic(fleet, how, state, code, workflow_status):
    host, operation = held_inspection(fleet)

    fleet.temporal(lambda client: getattr(client.get_workflow_handle(str(operation.pk)), how)())

    assert fleet.finish(operation, state).error_code == code
    assert (fleet.fresh(host).operation, fleet.node(host)["provision_state"]) == (None, "manageable")
    wait_for(lambda: status(fleet, operation) == workflow_status)


def test_no_ironic_runs_more_than_its_limit_and_power_does_not_wait_for_it(fleet):
    fleet.ironic(max_operations=2)
    *cleaned, rebooted = fleet.hosts_in("enrolled", 5)
    for host in cleaned:
        fleet.machine(host).hold("erase")
    cleanings = [fleet.request("clean", host) for host in cleaned]
    for host in cleaned[:2]:
        fleet.machine(host).wait_until_held()

    fleet.run("power", rebooted, action="reboot")

    assert [fleet.node(host)["provision_state"] for host in cleaned[2:]] == ["manageable"] * 2
    assert Operation.objects.filter(state="queued", note__contains="free slot on ams-1").count() == 2
    for host in cleaned:
        fleet.machine(host).release()
    ended = [fleet.finish(operation) for operation in cleanings]
    for operation in ended:
        assert sum(other.started_at <= operation.started_at < other.finished_at for other in ended) <= 2
