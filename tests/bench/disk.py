"""How much the databases grow for each operation, and while nothing happens."""

import json
import sqlite3
import time
from collections import Counter
from contextlib import closing

import psycopg

from deploy.embedded.paths import DataDir
from deploy.embedded.postgres import NAME
from deploy.lab.plan import LabPlan, MachinePlan
from tests.bench.display import doing
from tests.bench.machines import USER_DATA, add_host
from tests.bench.results import Result
from tests.bench.stage import quiet_ironic, staged

_TABLES = "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables"
_WAL = "SELECT pg_current_wal_insert_lsn() - '0/0'"


class _Disk:
    def __init__(self, stage, database):
        self.api, self.database = stage.api, database
        self.temporal = next(stage.installation.directory.rglob("temporal.db"))

    def _one(self, query):
        return int(self.database.execute(query).fetchone()[0])

    def _sizes(self):
        """Live data only. In use, autovacuum frees the dead rows' space for new rows."""
        self.database.execute("VACUUM FULL")
        sizes = Counter(dict(self.database.execute(_TABLES)))
        return Counter(postgres=sizes.total(), events=sizes["inventory_event"])

    def of_temporal(self):
        with closing(sqlite3.connect(f"file:{self.temporal}?mode=ro", uri=True)) as store:
            pages, free, size = (
                store.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
            )
        return (pages - free) * size

    def growth(self, work):
        """In bytes, with the events that the work wrote."""
        before, last = self._sizes(), self.api.all("events/")[-1]["seq"]
        wal = self._one(_WAL)
        work()
        events = self.api.all("events/", since=last)
        wal = self._one(_WAL) - wal
        grown = self._sizes()
        grown.subtract(before)
        grown.update(wal=wal, json=len(json.dumps(events, separators=(",", ":"))))
        return grown, events


def disk(size):
    machines = [MachinePlan(f"m{number}", "ams", "r1") for number in range(size.disk_hosts)]
    with staged(LabPlan([quiet_ironic(name, "ams") for name in "ab"], machines)) as stage, doing("Disk"):
        api, image = stage.api, stage.lab.images["debian-12"]
        socket = str(DataDir(stage.installation.directory).postgres_socket_dir)
        for name in stage.lab.ironics:
            stage.register(name)
        api.call(
            "POST", "images/", {"name": "os", "url": image.url, "checksum": image.checksum, "format": image.format}
        )
        hosts = [add_host(api, machine) for machine in stage.lab.machines.values()]
        stage.wait_until_up()

        def run(*requests):
            for kind, params in requests:
                api.finish(api.ask_batch(kind, hosts, params))

        deployment = [
            ("enroll", {"ironic": "a"}),
            ("clean", {}),
            ("provision", {"image": "os", "user_data": USER_DATA}),
        ]
        works = {
            "enrolling and provisioning a host": lambda: run(*deployment),
            "a reboot": lambda: run(("power", {"action": "reboot"})),
            "a migration": lambda: run(("migrate", {"target": "b"})),
        }
        with psycopg.connect(host=socket, user=NAME, dbname=NAME, autocommit=True) as database:
            meter = _Disk(stage, database)
            temporal_before = meter.of_temporal()
            for name, work in works.items():
                grown, events = meter.growth(work)
                kb = {part: amount / 1000 / len(hosts) for part, amount in grown.items()}
                remark = (
                    f"  {len(events) / len(hosts):.0f} events. In all: PostgreSQL {kb['postgres']:.1f} kB, "
                    f"its WAL {kb['wal']:.0f} kB"
                )
                yield Result(f"Disk for the events of {name}", kb["events"], kb["json"], "kB", remark=remark)
            # The first sweeps after a move record the hosts' health.
            time.sleep(size.idle_seconds / 2)
            grown, events = meter.growth(lambda: time.sleep(size.idle_seconds))
            temporal = (meter.of_temporal() - temporal_before) / 1000 / len(api.all("operations/"))
            after = meter.database.execute("SELECT pg_database_size(current_database())").fetchone()[0] / 1000
            yield Result(
                f"The database after {size.idle_seconds} s with no work",
                after,
                after - grown["postgres"] / 1000,
                "kB",
                at_most=1,
                conditions={"no event": not events},
                remark=f"  Its WAL {grown['wal'] / 1000:.0f} kB. Temporal keeps {temporal:.0f} kB an operation",
            )
