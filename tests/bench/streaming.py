"""From a commit to every websocket client, against a bare fan-out of the same rows."""

import multiprocessing
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

from django.db import transaction
from django.db.models import F

from deploy.embedded.ports import accepts_connections, free_port
from inventory import events
from inventory.base.locks import Channel, notify
from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import all_hosts
from tests.bench.display import doing
from tests.bench.listeners import listen
from tests.bench.results import Result, percentile
from tests.bench.twin import database_url
from tests.support.waiting import wait_for


@contextmanager
def _bare_server():
    port = free_port()
    server = subprocess.Popen([sys.executable, "-m", "tests.bench.baselines.fan_out", str(port), database_url()])
    try:
        wait_for(lambda: accepts_connections(port), "the bare server")
        yield f"ws://127.0.0.1:{port}/"
    finally:
        server.kill()
        server.wait()


def _commit_changes(changes, rate):
    """When each was about to commit. A writer that cannot keep the pace would make the test an easier one."""
    began, times = time.monotonic(), []
    for number, event in enumerate(changes):
        time.sleep(max(0, began + number / rate - time.monotonic()))
        with transaction.atomic():
            Host.objects.filter(pk=event.object_id).update(version=F("version") + 1)
            event.save()
            notify(Channel.EVENTS)
            times.append(time.monotonic())
    return times, (times[-1] - began) * rate < 1.05 * len(changes)


def _stream(fleet, url):
    """The p99 in milliseconds, whether each client had each change once and in order, and whether the pace held."""
    size = fleet.size
    hosts = all_hosts()[: size.changes_a_second * size.stream_seconds]
    changes = [events.unsaved(SYSTEM, "updated", host, {"number": number}) for number, host in enumerate(hosts)]
    ours, theirs = multiprocessing.Pipe()
    arguments = (url, fleet.api.headers, size.clients, len(changes), theirs)
    listeners = multiprocessing.get_context("spawn").Process(target=listen, args=arguments, daemon=True)
    listeners.start()
    theirs.close()
    ours.recv()
    committed, kept_pace = _commit_changes(changes, size.changes_a_second)
    clients = ours.recv()
    listeners.join()
    delays = [now - committed[number] for arrivals in clients for now, numbers in arrivals for number in numbers]
    whole = all(
        [number for _, numbers in arrivals for number in numbers] == list(range(len(changes))) for arrivals in clients
    )
    return 1000 * percentile(delays, 99), whole, kept_pace


def streams(fleet):
    work = f"Commit to {fleet.size.clients} websockets, {fleet.size.changes_a_second} a second, p99"
    rounds = {"ours": [], "bare": []}
    with doing(work, fleet.size.rounds) as advance:
        for _ in range(fleet.size.rounds):
            with fleet.unobserved(), fleet.api.not_listening():
                with _bare_server() as url:
                    rounds["bare"].append(_stream(fleet, url))
                rounds["ours"].append(_stream(fleet, fleet.api.events_url))
            advance()
    ours, bare = ([p99 for p99, _, _ in side] for side in rounds.values())
    both = [*rounds["ours"], *rounds["bare"]]
    conditions = {"none missed": all(each[1] for each in both), "the pace held": all(each[2] for each in both)}
    remark = f"  Rounds: {[round(each) for each in ours]} and {[round(each) for each in bare]} ms"
    yield Result(
        work, statistics.median(ours), statistics.median(bare), "ms", at_most=2, conditions=conditions, remark=remark
    )
