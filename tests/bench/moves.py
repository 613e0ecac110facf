"""Migrating and failing over cold, with a site's delays and with none."""

from tests.bench.moving_stage import moving_fleet

LINK_MS, BMC_MS = 50, 300


def moves(size):
    migrate, fail_over = f"Migrate {size.moved} running hosts", f"Fail over {size.moved} hosts, cold"
    with moving_fleet(size.moved, size.moved, through_link=True) as fleet:
        fleet.lab.set_delays(LINK_MS, BMC_MS)
        yield fleet.compare(f"{migrate}, with delays", fleet.migrate, size.rounds, at_most=1.2)
        yield fleet.compare(f"{fail_over}, with delays", fleet.fail_over, size.rounds, at_most=1.2)
        fleet.lab.set_delays(0, 0)
        fleet.use_proxy(None)
        yield fleet.compare(migrate, fleet.migrate, size.rounds, at_most=1.6)
        yield fleet.compare(fail_over, fleet.fail_over, size.rounds, at_most=2)
