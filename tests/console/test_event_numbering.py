"""Numbering the event log costs little whatever the planner believes, and holds up no page."""

import psycopg
import pytest
from django.db import connection

from inventory import events
from inventory.base.connections import direct_connection_params
from inventory.base.locks import Lock
from inventory.models import Event
from tests.support.plans import analyze, rows_handled
from tests.support.web.clients import make_user


def add_events(count):
    Event.objects.bulk_create(Event(type="host.created", object="host", data={}) for _ in range(count))


def numbers():
    return list(Event.objects.order_by("id").values_list("seq", flat=True))


@pytest.fixture
def signed_in(transactional_db, client):
    client.force_login(make_user("root", "admin"))
    events.number_events()
    return client


@pytest.mark.parametrize("numbered_when_analyzed", [True, False])
@pytest.mark.parametrize(("old", "new"), [(1, 1500), (3000, 10)])
@pytest.mark.slow
def test_numbering_handles_rows_in_proportion_to_the_new_events(transactional_db, numbered_when_analyzed, old, new):
    add_events(old)
    if numbered_when_analyzed:
        events.number_events()
    analyze()
    events.number_events()
    add_events(new)

    with rows_handled() as queries:
        events.number_events()

    assert new <= sum(rows for rows, _ in queries) <= 10 * new
    assert numbers() == list(range(1, old + new + 1))


def test_a_page_does_not_wait_while_another_process_numbers_events(signed_in):
    _, last = events.kept_range()
    add_events(1)
    with psycopg.connect(**direct_connection_params(), autocommit=True) as other, connection.cursor() as cursor:
        other.execute("SELECT pg_advisory_lock(%s, hashtext(''))", [int(Lock.EVENT_NUMBERS)])
        cursor.execute("SET lock_timeout = '2s'")
        page = signed_in.get("/hosts/")
        cursor.execute("RESET lock_timeout")

    assert (page.status_code, page.context["since"]) == (200, last)
    assert signed_in.get("/hosts/").context["since"] == last + 1


def test_a_page_leaves_the_events_of_a_large_import_to_other_readers(signed_in):
    _, last = events.kept_range()
    add_events(1500)

    assert signed_in.get("/hosts/").context["since"] == last
    assert numbers().count(None) == 1500
    assert events.kept_range()[1] == last + 1500
