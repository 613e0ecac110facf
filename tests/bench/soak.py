"""The memory of the web server and the worker, while batches run, pages load and websockets come and go."""

import re
import statistics
import time
from itertools import cycle, islice
from pathlib import Path

from websockets.sync.client import connect

from tests.bench.contention import REBOOT
from tests.bench.display import doing
from tests.bench.finding import milliseconds
from tests.bench.pages import page_addresses
from tests.bench.results import Result, percentile

LIMIT_MB = 1000
HOSTS_A_BATCH = 50


def megabytes(pids, field):
    statuses = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return sum(int(re.search(rf"{field}:\s+(\d+) kB", status)[1]) for status in statuses) * 1024 / 1e6


def soak(fleet, browser, pids):
    """`pids` are the two processes as they started, so a restart cannot hide a leak."""
    api, seconds, hosts = fleet.api, fleet.size.soak_seconds, cycle(fleet.running())
    pages = cycle(zip(*page_addresses(fleet.size.requests).values(), strict=True))
    samples, page_times, batch, operations, began = [], [], None, 0, time.monotonic()
    with doing(f"Soaking for {seconds} s", seconds) as advance:
        for second in range(seconds):
            if batch is None or api.has_ended(batch):
                operations += api.finish(batch)["counts"]["succeeded"] if batch else 0
                batch = api.ask_batch("power", list(islice(hosts, HOSTS_A_BATCH)), REBOOT, concurrency=2)
            with connect(api.events_url, additional_headers=api.headers, proxy=None):
                for address in next(pages):
                    page_times.append(milliseconds(browser.send, "GET", address)[0])
            samples.append(megabytes(pids, "VmRSS"))
            time.sleep(max(0, began + second + 1 - time.monotonic()))
            advance()
    api.finish(batch)
    fifths = [statistics.mean(samples[start : start + seconds // 5]) for start in range(0, seconds, seconds // 5)]
    remark = f"  Each fifth: {[round(each) for each in fifths]} MB; {operations:,} reboots; "
    remark += f"pages meanwhile: median {statistics.median(page_times):.0f} ms, p95 {percentile(page_times, 95):.0f} ms"
    yield Result(
        "Memory, the soak's last fifth against its second", fifths[4], fifths[1], "MB", at_most=1.05, remark=remark
    )
    peaks = f"  Web {megabytes(pids[:1], 'VmHWM'):.0f} MB, worker {megabytes(pids[1:], 'VmHWM'):.0f} MB"
    yield Result(
        "Peak memory of web and worker, against 1 GB",
        megabytes(pids, "VmHWM"),
        LIMIT_MB,
        "MB",
        at_most=1,
        remark=peaks,
    )
