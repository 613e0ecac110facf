"""The lab and the installation in which hosts are moved."""

from contextlib import contextmanager

from deploy.lab.plan import LabPlan, MachinePlan
from tests.bench.stage import quiet_ironic, staged

MOVES_AT_ONCE = 8
SIDES = ("ours", "script")
SITE = "dc"


@contextmanager
def moving_fleet(machines, hosts, *, through_link=False):
    """Yields a fleet of so many hosts, which can grow until it has all the machines."""
    ironics = [quiet_ironic(f"{side}-{number}", SITE) for side in SIDES for number in (1, 2)]
    plan = LabPlan(ironics, [MachinePlan(f"machine-{number:04}", SITE, "rack-1") for number in range(machines)])
    with staged(plan) as stage:
        stage.share_database()
        # It imports models, which need the installation's settings.
        from tests.bench.moving_fleet import MovingFleet

        yield MovingFleet(stage, hosts, stage.lab.links[SITE].url if through_link else None)
