"""Runs the parts that need the large fleet, which is loaded once for all of them."""

import gc

from deploy.lab.plan import LabPlan
from tests.bench.results import surviving
from tests.bench.site_names import site_name
from tests.bench.stage import quiet_ironic, staged

PARTS = ("pages", "find", "sweep", "websockets", "frozen", "batches", "soak")


def measure(size, wanted):
    plan = LabPlan([quiet_ironic(f"{site}-1", site) for site in map(site_name, range(size.ironics))], [])
    with staged(plan) as stage:
        pids = [stage.installation.pid_of(name) for name in ("web", "worker")]
        stage.share_database()
        # These import models, which need the installation's settings.
        from tests.bench import contention, finding, pages, soak, streaming, sweeping, twin
        from tests.bench.fleet import Fleet
        from workflows.worker import YOUNG_OBJECTS

        # As in the worker, whose sweep runs here.
        gc.freeze()
        gc.set_threshold(YOUNG_OBJECTS)
        fleet, browser = Fleet(stage, size), pages.signed_in(stage.installation)
        fleet.grow_to(size.hosts // 10)
        twin.copy_database()
        addresses = pages.page_addresses(2 * size.requests)
        fleet.grow_to(size.hosts)
        parts = (
            pages.pages(fleet, browser, addresses),
            finding.finding(fleet),
            sweeping.sweeps(fleet),
            streaming.streams(fleet),
            contention.frozen_ironic(fleet),
            contention.batches(fleet),
            soak.soak(fleet, browser, pids),
        )
        for name, results in zip(PARTS, parts, strict=True):
            yield from surviving(name, results) if name in wanted else ()
