"""What the records and the event log say when conductors come and go."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from inventory.models import Event, Host
from inventory.services.hosts import ownership
from inventory.services.ironics import ironic_status
from inventory.services.observing.observations import begin_listing, record_listing
from tests.support.builders.records import DRIVERS


@pytest.fixture
def host(records):
    host = records.host(state="provisioned", ironic=records.ironic("ams-1", groups=()))
    listed(host, conductor="one")
    return host


def listed(host, **fields):
    """Record a listing that has the host's node, and return the events of hosts that this causes."""
    last = Event.objects.latest("pk").pk
    listing = begin_listing(host.ironic)
    node = {"uuid": str(host.node_uuid), "provision_state": "active", "power_state": "power on"}
    listing.nodes = {node["uuid"]: node | fields}
    record_listing(listing)
    host.refresh_from_db()
    return [(event.type, event.changes) for event in Event.objects.filter(pk__gt=last, object="host").order_by("pk")]


def changed(before, after):
    return "host.conductor_changed", {"conductor": {"before": before, "after": after}}


def test_learning_of_the_first_conductor_is_no_takeover(host):
    assert (host.conductor, host.previous_conductor, host.conductor_changed_at) == ("one", None, None)
    assert not Event.objects.filter(type="host.conductor_changed").exists()


def test_a_takeover_is_an_event_that_hides_no_other_news(host):
    assert listed(host, conductor="two") == [changed("one", "two")]
    assert (host.conductor, host.previous_conductor, bool(host.conductor_changed_at)) == ("two", "one", True)

    assert listed(host, conductor="one", power_state="power off") == [("host.updated", {}), changed("two", "one")]


def test_a_host_that_no_conductor_can_take_remembers_its_last(host):
    assert listed(host, conductor=None) == [changed("one", "")]
    assert listed(host, conductor="two") == [changed("", "two")]
    assert host.previous_conductor == "one"


@pytest.mark.parametrize("fields", [{"conductor": "one"}, {}], ids=["the same", "not asked for"])
def test_an_unchanged_conductor_writes_nothing(host, fields):
    with CaptureQueriesContext(connection) as queries:
        listed(host, **fields)

    assert not [query for query in queries if query["sql"].startswith(("UPDATE", "INSERT", "DELETE"))]
    assert host.conductor == "one"


def test_a_move_to_another_ironic_is_no_takeover(host, records):
    listed(host, conductor="two")
    ownership.transfer(host, records.ironic("ams-2"), ownership.next_epoch(host), "")
    host.save()

    assert listed(host, conductor="theirs") == [("host.updated", {})]
    assert Host.objects.values_list("conductor", "previous_conductor").get() == ("theirs", None)


def test_a_conductors_death_and_return_are_each_told_once(host):
    for alive in (True, True, False, False, True):
        ironic_status.record_answer(host.ironic, "1.96", DRIVERS, [{"hostname": "one", "alive": alive}])

    told = Event.objects.filter(object="conductor").order_by("pk")
    assert [(event.type, bool(event.data["alive_changed_at"])) for event in told] == [
        ("conductor.created", False),
        ("conductor.down", True),
        ("conductor.up", True),
    ]
