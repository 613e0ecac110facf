"""Asking Ironyard's API about the large fleet, against asking all of its Ironics at once."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from inventory.models import Host
from tests.bench.display import doing
from tests.bench.results import Result

LISTINGS = 9


def milliseconds(work, *arguments):
    began = time.perf_counter()
    answer = work(*arguments)
    return 1000 * (time.perf_counter() - began), answer


def sample_of_hosts(count):
    hosts = list(Host.objects.order_by("name").values("name", "boot_mac", "serial"))
    return random.Random(0).choices(hosts, k=count)


def _race(work, cases, by_us, by_ironics):
    """Each side gives the node UUIDs that it found, which must agree."""
    ours, theirs, agreed = [], [], True
    with doing(work, len(cases)) as advance:
        for case in cases:
            (our_time, our_answer), (their_time, their_answer) = (
                milliseconds(ask, case) for ask in (by_us, by_ironics)
            )
            ours.append(our_time)
            theirs.append(their_time)
            agreed &= bool(our_answer) and sorted(our_answer) == sorted(their_answer)
            advance()
    medians = statistics.median(ours), statistics.median(theirs)
    return Result(work, *medians, "ms", faster=5, conditions={"the same answer": agreed})


def finding(fleet):
    pool = ThreadPoolExecutor(len(fleet.plain))

    def everywhere(question):
        return [found for answer in pool.map(question, fleet.plain) for found in answer]

    def asking(path, parameter):
        return lambda text: [host["node_uuid"] for host in fleet.api.get(path, **{parameter: text})["results"]]

    def ports_with(mac):
        ports = everywhere(lambda plain: plain.get("ports", address=mac, fields="uuid,node_uuid")["ports"])
        return [port["node_uuid"] for port in ports]

    def nodes_with(serial):
        # Ironic has no filter for it. This is the cheapest case: somebody has copied it into each node's properties.
        nodes = everywhere(lambda plain: plain.all("nodes", fields="uuid,properties"))
        return [node["uuid"] for node in nodes if node["properties"]["serial"] == serial]

    def hosts_in(state):
        return [host["node_uuid"] for host in fleet.api.all("hosts/summaries/", state=state)]

    def nodes_in(state):
        nodes = everywhere(lambda plain: plain.all("nodes", provision_state=state, fields="uuid,name,power_state"))
        return [node["uuid"] for node in nodes]

    hosts = sample_of_hosts(fleet.size.requests)
    with pool, fleet.unobserved():
        macs = [host["boot_mac"] for host in hosts]
        searching = _race("Search for a MAC", macs, asking("hosts/", "q"), ports_with)
        remark = f"  The general search, which gives whole hosts: {searching.ours:.1f} ms, {searching.ratio:.2f}x"
        yield replace(_race("Find a host by MAC", macs, asking("hosts/lookup/", "mac"), ports_with), remark=remark)
        serials = [host["serial"] for host in hosts[:LISTINGS]]
        yield _race("Find a host by serial", serials, asking("hosts/lookup/", "serial"), nodes_with)
        available = Host.objects.filter(state="available").count()
        yield _race(f"List the {available:,} available hosts", LISTINGS * ["available"], hosts_in, nodes_in)
