"""Failing over to a warm standby, and what a cold failover does to a request for a host that it has yet to move."""

import statistics
import time
from datetime import datetime

from tests.bench.display import doing
from tests.bench.machines import DEPLOYMENTS_AT_ONCE as DEFAULT_LIMIT
from tests.bench.moving_stage import moving_fleet
from tests.bench.results import Result

# A small failover would end before so many had been asked for, so it gets fewer.
MOST_REBOOTS, HOSTS_A_REBOOT = 7, 35
REBOOT = {"action": "reboot"}


def failovers(size):
    with moving_fleet(size.failed_over, size.moved) as fleet:
        few = _warm(fleet, size.moved, size.rounds)
        yield few
        many = _warm(fleet, size.failed_over, 1)
        yield many
        work = f"Time per host, a warm failover of {size.failed_over:,} against {size.moved:,}"
        yield Result(work, 1000 * many.ours / size.failed_over, 1000 * few.ours / size.moved, "ms", at_most=1.2)
        yield _reboot_during_cold_failover(fleet)


def _warm(fleet, hosts, rounds):
    def take_turns(ours, script):
        fleet.keep_warm_copies()
        if len(fleet.hosts) < hosts:
            fleet.grow_to(hosts)
            fleet.keep_warm_copies()
        fleet.fail_over(ours, script)

    before = fleet.switched_in_bulk()
    result = fleet.compare(f"Fail over {hosts:,} hosts, warm", take_turns, rounds, at_most=0.5)
    result.conditions["every copy used"] = fleet.switched_in_bulk() - before == hosts * rounds
    return result


def _milliseconds_for(api, kind, params, host):
    """From sending the request to the commit of its success. Also returns the operation as it was accepted."""
    began = time.time()
    accepted = api.ask(kind, params, host=host)
    return 1000 * (datetime.fromisoformat(api.finish(accepted)["finished_at"]).timestamp() - began), accepted


def _reboot_during_cold_failover(fleet):
    api, work = fleet.api, f"A reboot that a cold failover of {len(fleet.hosts):,} has not reached"
    count = min(MOST_REBOOTS, len(fleet.hosts) // HOSTS_A_REBOOT)
    # A failover goes by name, so it would come to these last.
    idle_hosts, waiting_hosts = fleet.hosts[-2 * count : -count], fleet.hosts[-count:]
    with doing(work):
        # The more moves there are at once, the longer each takes, so this has the limit that a user would have.
        api.call("PATCH", f"ironics/ours-{fleet.target}/", {"max_operations": DEFAULT_LIMIT})
        moves, reboots = [], []
        for host in idle_hosts:
            moves.append(_milliseconds_for(api, "migrate", {"target": f"ours-{fleet.target}"}, host)[0])
            reboots.append(_milliseconds_for(api, "power", REBOOT, host)[0])
        failover = fleet.failover_at_its_fence()
        began = fleet.lab.mark()
        fleet.confirm(failover)
        fleet.wait_until_moved(len(idle_hosts) + DEFAULT_LIMIT)
        meanwhile, accepted = zip(
            *(_milliseconds_for(api, "power", REBOOT, host) for host in waiting_hosts), strict=True
        )
        still_open = not api.has_ended(failover)
    booted = [entry.machine for entry in fleet.lab.log(kind="boot", since=began)]
    conditions = {
        "each waited for its move": still_open and all("Waiting for the failover" in each["note"] for each in accepted),
        "each rebooted once": booted == [each["subject_name"] for each in accepted],
    }
    move, reboot = statistics.median(moves), statistics.median(reboots)
    samples = ", ".join(f"{each:,.0f}" for each in meanwhile)
    remark = f"  Ironyard: {samples} ms\n  Baseline: a move {move:,.0f} ms and a reboot {reboot:,.0f} ms"
    return Result(
        work, statistics.median(meanwhile), move + reboot, "ms", at_most=3, conditions=conditions, remark=remark
    )
