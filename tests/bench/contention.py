"""What a frozen Ironic or a large batch does to everybody else's work."""

import statistics
import time
from datetime import datetime
from itertools import cycle

from tests.bench.display import doing
from tests.bench.meter import Meter
from tests.bench.results import Result

REBOOT = {"action": "reboot"}
# Spreads the samples over the observer's rounds, which take most of the machine while they last.
PAUSE_SECONDS = 0.8
# Longer than a call to an Ironic may take, so that the frozen Ironic's timeouts and retries fall within it.
SAMPLING_SECONDS = 20


def _reboot(api, host):
    """Milliseconds from sending the request to the commit of its success."""
    began = time.time()
    ended = api.finish(api.ask("power", REBOOT, host=host))
    return 1000 * (datetime.fromisoformat(ended["finished_at"]).timestamp() - began)


def _reboots(api, hosts, until):
    samples = []
    while not until():
        samples.append(_reboot(api, next(hosts)))
        time.sleep(PAUSE_SECONDS)
    return samples


def _reboots_for_a_while(api, hosts):
    end = time.monotonic() + SAMPLING_SECONDS
    return _reboots(api, hosts, lambda: time.monotonic() > end)


def frozen_ironic(fleet):
    api, size, sick = fleet.api, fleet.size, fleet.ironics[-1]
    healthy = cycle(fleet.running(ironic__name=fleet.ironics[0].name))
    work, usual, beside, all_stuck = "A reboot beside a frozen Ironic", [], [], True
    with doing(work, size.rounds) as advance:
        for _ in range(size.rounds):
            usual += _reboots_for_a_while(api, healthy)
            sick.freeze()
            aimed = fleet.running(ironic__name=sick.name)[: size.stuck_operations]
            stuck = [api.ask("power", REBOOT, host=host) for host in aimed]
            beside += _reboots_for_a_while(api, healthy)
            all_stuck &= not any(map(api.has_ended, stuck))
            sick.thaw()
            for operation in stuck:
                api.finish(operation)
            advance()
    conditions = {f"{size.stuck_operations} operations stuck meanwhile": all_stuck}
    yield Result(work, statistics.median(beside), statistics.median(usual), "ms", at_most=1.25, conditions=conditions)


def batches(fleet):
    api, size = fleet.api, fleet.size
    everyone = fleet.running()
    chosen, others = everyone[: size.batch], cycle(everyone[size.batch :])
    small, large = Meter(fleet.stage), Meter(fleet.stage)

    def run(meter, hosts):
        """Single reboots go on beside either size, so that both pay the same for them."""
        with meter.round():
            batch = api.ask_batch("power", hosts, REBOOT)
            samples = _reboots(api, others, lambda: api.has_ended(batch))
        ended = api.finish(batch)
        took = datetime.fromisoformat(ended["finished_at"]) - datetime.fromisoformat(ended["created_at"])
        return 1000 * took.total_seconds() / len(hosts), samples

    with doing(f"Batches of {size.batch // 10:,} and {size.batch:,} reboots", size.rounds + 3) as advance:
        idle = _reboots_for_a_while(api, others)
        advance()
        each_of_few = []
        for _ in range(size.rounds):
            each_of_few.append(run(small, chosen[: size.batch // 10])[0])
            advance()
        each_of_many, meanwhile = run(large, chosen)
        advance()
        idle += _reboots_for_a_while(api, others)
    work = f"Time per host, a batch of {size.batch:,} against {size.batch // 10:,}"
    remark = f"  Large: {large.account(size.batch)}\n  Small: {small.account(size.batch // 10)}"
    yield Result(work, each_of_many, statistics.median(each_of_few), "ms", at_most=1.2, remark=remark)
    work = f"A reboot during the batch of {size.batch:,}"
    yield Result(work, statistics.median(meanwhile), statistics.median(idle), "ms", at_most=2)
