"""What a frozen Ironic or a large batch does to everybody else's work, and what a rollout adds to a batch."""

import statistics
import time
from datetime import datetime
from itertools import cycle

from tests.bench.display import doing
from tests.bench.meter import Meter, accounts
from tests.bench.results import Result

REBOOT = {"action": "reboot"}
# Spreads the samples over the observer's rounds, which take most of the machine while they last.
PAUSE_SECONDS = 0.8
# Longer than a call to an Ironic may take, so that the frozen Ironic's timeouts and retries fall within it.
SAMPLING_SECONDS = 20
# A batch's default concurrency, which is also the rollout's `max_unavailable`.
AT_ONCE = 10


def _reboot(api, host):
    """Milliseconds from sending the request to the commit of its success."""
    began = time.time()
    ended = api.finish(api.ask("power", REBOOT, host=host))
    return 1000 * (datetime.fromisoformat(ended["finished_at"]).timestamp() - began)


def reboots(api, hosts, until):
    samples = []
    while not until():
        samples.append(_reboot(api, next(hosts)))
        time.sleep(PAUSE_SECONDS)
    return samples


def reboots_for_a_while(api, hosts):
    end = time.monotonic() + SAMPLING_SECONDS
    return reboots(api, hosts, lambda: time.monotonic() > end)


def frozen_ironic(fleet):
    api, size, sick = fleet.api, fleet.size, fleet.ironics[-1]
    healthy = cycle(fleet.running(ironic__name=fleet.ironics[0].name))
    work, usual, beside, all_stuck = "A reboot beside a frozen Ironic", [], [], True
    with doing(work, size.rounds) as advance:
        for _ in range(size.rounds):
            usual += reboots_for_a_while(api, healthy)
            sick.freeze()
            aimed = fleet.running(ironic__name=sick.name)[: size.stuck_operations]
            stuck = [api.ask("power", REBOOT, host=host) for host in aimed]
            beside += reboots_for_a_while(api, healthy)
            all_stuck &= not any(map(api.has_ended, stuck))
            sick.thaw()
            for operation in stuck:
                api.finish(operation)
            advance()
    conditions = {f"{size.stuck_operations} operations stuck meanwhile": all_stuck}
    yield Result(work, statistics.median(beside), statistics.median(usual), "ms", at_most=1.25, conditions=conditions)


def batches(fleet):
    """Time a small batch, a large one and a rollout of the same hosts. Single reboots go on beside each of them."""
    api, size = fleet.api, fleet.size
    everyone = fleet.running()
    chosen, others = everyone[: size.batch], cycle(everyone[size.batch :])
    small, large, rolled = Meter(fleet.stage), Meter(fleet.stage), Meter(fleet.stage)

    def run(meter, path, hosts, **options):
        with meter.round():
            work = api.call("POST", path, {"kind": "power", "params": REBOOT, "hosts": hosts, **options})
            samples = reboots(api, others, lambda: api.has_ended(work))
        ended = api.finish(work)
        assert ended["counts"]["succeeded"] == len(hosts), ended
        took = datetime.fromisoformat(ended["finished_at"]) - datetime.fromisoformat(ended["created_at"])
        return 1000 * took.total_seconds() / len(hosts), samples

    with doing(f"Batches of {size.batch // 10:,} and {size.batch:,} reboots", size.rounds + 3) as advance:
        idle = reboots_for_a_while(api, others)
        advance()
        each_of_few = []
        for _ in range(size.rounds):
            each_of_few.append(run(small, "batches/", chosen[: size.batch // 10], concurrency=AT_ONCE)[0])
            advance()
        each_of_many, meanwhile = run(large, "batches/", chosen, concurrency=AT_ONCE)
        advance()
        idle += reboots_for_a_while(api, others)
    work = f"Time per host, a batch of {size.batch:,} against {size.batch // 10:,}"
    remark = f"  Large: {large.account(size.batch)}\n  Small: {small.account(size.batch // 10)}"
    yield Result(work, each_of_many, statistics.median(each_of_few), "ms", at_most=1.2, remark=remark)
    work = f"A reboot during the batch of {size.batch:,}"
    yield Result(work, statistics.median(meanwhile), statistics.median(idle), "ms", at_most=2)

    with doing(f"A rollout of {size.batch:,} reboots"):
        each_rolled, _ = run(rolled, "rollouts/", chosen, by="site", max_unavailable=AT_ONCE)
    work = f"Time per host, a rollout of {size.batch:,} against a batch"
    yield Result(work, each_rolled, each_of_many, "ms", at_most=1.2, remark=accounts(rolled, large, size.batch))
