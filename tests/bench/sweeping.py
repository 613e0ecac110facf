"""The observer's own sweep, run in this process, against bare listings of the same fields."""

from django.db import connection

from inventory.models import Ironic
from tests.bench.display import doing
from tests.bench.meter import Meter, accounts
from tests.bench.results import Result
from workflows.observer.sweep import LISTED_FIELDS, Sweeper, polls_per_whole_reading


def _row_versions():
    """PostgreSQL gives a row another `xmin` with every write, even of the same values."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT xmin::text FROM inventory_host UNION ALL SELECT xmin::text FROM inventory_hostarchive")
        return cursor.fetchall()


def _usual_listing(plain):
    return len(plain.all("nodes", fields=",".join([*LISTED_FIELDS, "health"])))


def _whole_listing(plain):
    nodes, _, _ = (plain.all(collection, detail="true") for collection in ("nodes", "ports", "portgroups"))
    return len(nodes)


def _compare(fleet, work, listing, sweepers):
    # Fewer than would bring the sweepers to their next reading of whole records.
    rounds = min(2 * fleet.size.rounds + 1, polls_per_whole_reading(fleet.hosts // len(fleet.ironics)) - 1)
    ours, raw, before = Meter(fleet.stage), Meter(fleet.stage), _row_versions()
    with doing(work, rounds) as advance:
        for _ in range(rounds):
            with fleet.unobserved():
                with raw.round():
                    assert sum(fleet.ask_all(listing)) == fleet.hosts
                seen = {ironic: ironic.last_seen for ironic in Ironic.objects.all()}
                with ours.round():
                    fleet.sweep(sweepers())
                assert all(ironic.last_seen > seen[ironic] for ironic in Ironic.objects.all())
            advance()
    unwritten = {"no host row written": _row_versions() == before}
    remark = accounts(ours, raw, fleet.hosts)
    return Result(work, ours.seconds, raw.seconds, "s", at_most=1.25, conditions=unwritten, remark=remark)


def sweeps(fleet):
    ironics, latest = list(Ironic.objects.select_related("site")), {}

    def new_sweepers():
        """Whose first sweep reads whole records, as every twelfth does."""
        latest.update({ironic: Sweeper() for ironic in ironics})
        return latest

    yield _compare(fleet, f"Unchanged sweep of {fleet.hosts:,} whole records", _whole_listing, new_sweepers)
    yield _compare(fleet, f"Unchanged sweep of {fleet.hosts:,} hosts", _usual_listing, lambda: latest)
