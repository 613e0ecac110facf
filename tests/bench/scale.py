"""The part `scale`: the sweeps, the pages and the memory of 100,000 hosts on 100 Ironics."""

import gc

from deploy.lab.plan import LabPlan
from tests.bench.replay import RECORDED_SITE, replaying
from tests.bench.results import surviving
from tests.bench.site_names import site_name
from tests.bench.stage import quiet_ironic, staged

# One Ironic in so many is real. The smaller fleet is this many Ironics, so that both have the same mix.
REAL_EVERY = 10


def scale(size):
    sites = [site_name(site) for site in range(0, size.most_ironics, REAL_EVERY)]
    with staged(LabPlan([quiet_ironic(f"{site}-1", site) for site in sites], [])) as stage:
        stage.share_database()
        with replaying(stage.lab.ironics[f"{site_name(RECORDED_SITE)}-1"].url) as replay_url:
            yield from _measure(stage, size, replay_url)


def _measure(stage, size, replay_url):
    # These import models, which need the installation's settings.
    from tests.bench import pages, sweeping, twin, watching
    from tests.bench.replayed_fleet import ReplayedFleet
    from workflows.worker import YOUNG_OBJECTS

    # As in the worker, whose sweep runs here.
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    pids = [stage.installation.pid_of(name) for name in ("web", "worker")]
    browser = pages.signed_in(stage.installation)
    with stage.unobserved():
        fleet = ReplayedFleet(stage, size, replay_url)
        twin.copy_database()
        fleet.grow_to(REAL_EVERY)
        smaller = sweeping.unchanged_sweeps(fleet)
        fleet.grow_to(size.most_ironics)
        yield from sweeping.against_smaller(sweeping.unchanged_sweeps(fleet), smaller)
        yield from surviving("scale's pages", pages.at_scale(fleet, browser))
    yield from watching.watching(fleet, browser, pids)
