"""The real worker watches the whole fleet while pages load: whether it keeps up, and in how much memory."""

import statistics
import time
from itertools import cycle

import psutil
from django.db import connection
from django.db.models import Max, Min
from django.utils import timezone

from inventory.models import Ironic
from tests.bench.display import doing
from tests.bench.finding import milliseconds
from tests.bench.meter import Meter
from tests.bench.results import Result, percentile
from tests.bench.soak import megabytes
from tests.bench.written_rows import row_versions, written_since
from tests.support.waiting import wait_for

LIMIT_MB = 2000
PAGES = ("/", "/hosts/", "/ironics/", "/hosts/?q=r01")
CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"


def watching(fleet, browser, pids):
    """Measure from the moment that the worker finds all the Ironics at once, as it does when it starts."""
    before, began = row_versions("inventory_host", "inventory_hostarchive", "inventory_drift"), timezone.now()
    with doing("The worker's first sweeps"):
        unseen = Ironic.objects.filter(last_seen__lt=began)
        wait_for(lambda: not unseen.exists(), "a first sweep of every Ironic", 600, longest_pause=1)
    first_sweeps, seconds = (timezone.now() - began).total_seconds(), fleet.size.watch_seconds
    meter, ages, page_times, threads, connections = Meter(fleet.stage), [], [], 0, 0
    with doing(f"Watching {fleet.hosts:,} hosts for {seconds} s", seconds) as advance, meter.round():
        ends, pages = time.monotonic() + seconds, cycle(PAGES)
        while (now := time.monotonic()) < ends:
            page_times.append(milliseconds(browser.send, "GET", next(pages))[0])
            ages.append((timezone.now() - Ironic.objects.aggregate(at=Min("last_seen"))["at"]).total_seconds())
            threads = max(threads, psutil.Process(pids[1]).num_threads())
            with connection.cursor() as cursor:
                connections = max(connections, cursor.execute(CONNECTIONS).fetchone()[0])
            time.sleep(max(0, now + 1 - time.monotonic()))
            advance()
    poll_seconds = Ironic.objects.aggregate(longest=Max("poll_seconds"))["longest"]
    conditions = {
        "every Ironic up": not any(each.status != "up" or each.stale for each in Ironic.objects.all()),
        "no host row written": not written_since(before),
    }
    remark = (
        f"  Web {megabytes(pids[:1], 'VmHWM'):.0f} MB, worker {megabytes(pids[1:], 'VmHWM'):.0f} MB with at most "
        f"{threads} threads; at most {connections} connections to PostgreSQL\n"
        f"  First sweeps took {first_sweeps:.0f} s. With a poll every {poll_seconds:g} s, the oldest listing's age had "
        f"a median of {statistics.median(ages):.1f} s, and was at most {max(ages):.1f} s\n"
        f"  A page a second: median {statistics.median(page_times):.0f} ms, p95 {percentile(page_times, 95):.0f} ms\n"
        f"  By the second: {meter.account(meter.seconds)}"
    )
    work = f"Peak memory of web and worker with {fleet.hosts:,} hosts, against 2 GB"
    yield Result(work, megabytes(pids, "VmHWM"), LIMIT_MB, "MB", at_most=1, conditions=conditions, remark=remark)
