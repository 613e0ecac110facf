"""The observer's own sweep, run in this process, against bare listings of the same fields or a smaller fleet."""

from dataclasses import dataclass

from inventory.events import number_events
from inventory.models import Ironic
from tests.bench.display import doing
from tests.bench.meter import Meter, accounts
from tests.bench.results import Result
from tests.bench.written_rows import all_tables, row_versions, written_since
from workflows.observer.sweep import LISTED_FIELDS, Sweeper, polls_per_whole_reading


def _usual_listing(plain):
    return len(plain.all("nodes", fields=",".join([*LISTED_FIELDS, "health"])))


def _whole_listing(plain):
    nodes, _, _ = (plain.all(collection, detail="true") for collection in ("nodes", "ports", "portgroups"))
    return len(nodes)


def _compare(fleet, work, listing, sweepers):
    # Fewer than would bring the sweepers to their next reading of whole records.
    rounds = min(2 * fleet.size.rounds + 1, polls_per_whole_reading(fleet.hosts // len(fleet.ironics)) - 1)
    ours, raw = Meter(fleet.stage), Meter(fleet.stage)
    before = row_versions("inventory_host", "inventory_hostarchive")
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
    unwritten = {"no host row written": not written_since(before)}
    remark = accounts(ours, raw, fleet.hosts)
    return Result(work, ours.seconds, raw.seconds, "s", at_most=1.25, conditions=unwritten, remark=remark)


def _due_for_whole_records(sweepers):
    """Bring the sweepers to the poll that reads whole records, as every twelfth does."""
    for sweeper in sweepers.values():
        sweeper.read_whole_records_next()
    return sweepers


def sweeps(fleet):
    sweepers = {ironic: Sweeper() for ironic in Ironic.objects.select_related("site")}
    with fleet.unobserved():
        fleet.sweep(sweepers)
    yield _compare(fleet, f"Unchanged sweep of {fleet.hosts:,} hosts", _usual_listing, lambda: sweepers)
    work = f"Unchanged sweep of {fleet.hosts:,} whole records"
    yield _compare(fleet, work, _whole_listing, lambda: _due_for_whole_records(sweepers))


@dataclass
class Sweeps:
    hosts: int
    usual: Meter
    whole: Meter
    written_tables: list[str]


def unchanged_sweeps(fleet):
    """Time both kinds of sweep of a `ReplayedFleet`, after one that opens the connections and fills the caches."""
    usual, whole, rounds = Meter(fleet.stage), Meter(fleet.stage), fleet.size.rounds
    # A short sweep is repeated more often, since a pause of the machine counts for more in it.
    rounds *= 1 if Ironic.objects.count() == fleet.size.most_ironics else 3
    # An open websocket would record the use of its token.
    with fleet.stage.api.not_listening(), doing(f"Sweeping {fleet.hosts:,} hosts", rounds + 1) as advance:
        fleet.sweep(sweepers := fleet.new_sweepers())
        advance()
        # The first sweep's events would otherwise be numbered during the measurement.
        number_events()
        # An Ironic's own row says when it last answered.
        before = row_versions(*all_tables(besides="inventory_ironic"))
        for _ in range(rounds):
            for _ in range(3):
                with usual.round():
                    fleet.sweep(sweepers)
            with whole.round():
                fleet.sweep(_due_for_whole_records(sweepers))
            advance()
        return Sweeps(fleet.hosts, usual, whole, written_since(before))


def against_smaller(large, small):
    written = large.written_tables + small.written_tables
    for kind, ours, theirs in (("hosts", large.usual, small.usual), ("whole records", large.whole, small.whole)):
        remark = f"  {large.hosts:,}: {ours.account(large.hosts)}\n  {small.hosts:,}: {theirs.account(small.hosts)}"
        yield Result(
            f"Unchanged sweep of {large.hosts:,} {kind} against {small.hosts:,}, for each",
            1e6 * ours.seconds / large.hosts,
            1e6 * theirs.seconds / small.hosts,
            "µs",
            at_most=1.2,
            conditions={"no row written but the Ironics' own": not written},
            remark=remark + (f"\n  Written: {', '.join(written)}" if written else ""),
        )
