"""When a small fleet has grown at once, no query of the feed, the observer or a page is quadratic."""

from uuid import uuid4

import pytest
from django.db import connection
from django.utils import timezone

from inventory.models import Batch, BatchItem, Host, HostArchive, Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches import batch_requests
from inventory.services.imports.host_import import import_file
from inventory.services.observing import observations
from inventory.services.scheduling import admission, batch_feed
from tests.support.builders import fleet
from tests.support.builders.files import row, table
from tests.support.plans import analyze, rows_handled
from tests.support.web.clients import make_user
from workflows.observer import repairs

HOSTS, MANY_HOSTS = 240, 1500
PAGES = ("/", "/hosts/", "/operations/", "/ironics/ams-1/", "/metrics")


def run_loops(ironic):
    batch_feed.feed_batches()
    admission.admit_queued()
    repairs.ironics_with_repairs()
    listing = observations.begin_listing(ironic)
    listing.known, listing.whole_is_fresh = {}, True
    observations.record_listing(listing)


def ask_for_batch(hosts):
    return batch_requests.request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(host.pk) for host in hosts]})


def too_costly(queries, hosts):
    assert queries
    return [(rows, " ".join(sql.partition("FROM")[2].split())[:200]) for rows, sql in queries if rows > 30 * hosts]


@pytest.fixture
def ironic(transactional_db):
    """Its three hosts are all that the statistics know of."""
    ironic = fleet.make_ironic()
    ask_for_batch([fleet.make_host(f"old-{number}", state="available", ironic=ironic) for number in range(3)])
    run_loops(ironic)
    analyze()
    return ironic


@pytest.mark.slow
def test_a_batch_of_newly_imported_hosts_is_fed_in_linear_time(ironic):
    report = import_file(SYSTEM, table(*map(row, range(1, HOSTS + 1))), {"site": "ams"})
    hosts = Host.objects.filter(pk__in=report.ready["enroll"])
    hosts.update(state="available", ironic=ironic)
    ask_for_batch(hosts)

    with rows_handled() as queries:
        run_loops(ironic)

    assert not too_costly(queries, HOSTS)
    assert hosts.exclude(operation=None).exists()
    with connection.cursor() as cursor:
        for model in (Host, BatchItem):
            cursor.execute("SELECT reltuples FROM pg_class WHERE relname = %s", [model._meta.db_table])
            assert cursor.fetchone() == (HOSTS + 3,)


@pytest.mark.slow
def test_tables_that_have_grown_are_read_in_linear_time_though_nothing_analyzes_them(ironic, client):
    client.force_login(make_user("root", "admin"))
    place, now = {"site": ironic.site, "ironic": ironic}, timezone.now()
    hosts = Host.objects.bulk_create(
        Host(name=f"new-{number}", state="available", node_uuid=uuid4(), **place) for number in range(MANY_HOSTS)
    )
    HostArchive.objects.bulk_create(HostArchive(host=host) for host in hosts)
    batch = Batch.objects.get()
    BatchItem.objects.bulk_create(BatchItem(batch=batch, host=host, subject_id=host.pk) for host in hosts)
    failure = {"kind": "inspect", "subject_type": "host", "state": "failed", "finished_at": now, "expires_at": now}
    Operation.objects.bulk_create(Operation(host=host, subject_id=host.pk, **failure, **place) for host in hosts)

    with rows_handled() as queries:
        run_loops(ironic)
        assert {client.get(page).status_code for page in PAGES} == {200}

    assert not too_costly(queries, MANY_HOSTS)
