"""The console's pages with a large fleet, against the same pages with a smaller one."""

import statistics
from itertools import cycle, islice
from urllib.parse import urlencode

import psycopg

from deploy.lab.loopback import direct_session
from tests.bench import twin, variety
from tests.bench.display import doing
from tests.bench.finding import milliseconds, sample_of_hosts
from tests.bench.plain_http import Http
from tests.bench.results import Result, percentile

WARM_UP = 4
# They match much of the fleet, a few hosts of each site, part of one site, a profile's hosts, and none.
SELECTORS = (
    "memory_gb>=384,labels.role!=db",
    "model=SR650,state=enrolled,labels.role=db",
    "site=site00,state=available",
    "profile=r650,power=on",
    "gpus>0",
)


def signed_in(installation):
    with direct_session() as session:
        session.get(installation.sign_in_url, timeout=60).raise_for_status()
        return Http(installation.url, {"Cookie": "; ".join(map("=".join, session.cookies.items()))})


def page_addresses(count):
    """A search is for a MAC, a serial, ten hosts of a rack or a whole site's, in turn."""
    hosts = sample_of_hosts(count)
    words = [(host["boot_mac"], host["serial"], host["name"][:-1], host["name"].partition("-")[0]) for host in hosts]
    return {
        "Host list": count * ["/hosts/"],
        "Search": [f"/hosts/?q={each[turn % len(each)]}" for turn, each in enumerate(words)],
        "Overview": count * ["/"],
    }


def prepare_site(hosts):
    """Make the first site's hosts differ, before it is copied."""
    variety.vary(hosts)


def pages(fleet, browser, addresses):
    """`addresses` name hosts that both fleets have."""
    yield from _against_the_copy(fleet, browser, addresses, at_most=1.5)


def at_scale(fleet, browser):
    """The copy of the database holds the first site alone, as `prepare_site` left it."""
    count = fleet.size.requests
    addresses = {
        "Host list": count * ["/hosts/"],
        "Selector": [f"/hosts/?{urlencode({'selector': each})}" for each in islice(cycle(SELECTORS), count)],
        "Overview": count * ["/"],
        "Compliance": count * ["/compliance/"],
    }
    yield from _against_the_copy(fleet, browser, addresses, at_most=2)


def _against_the_copy(fleet, browser, addresses, at_most):
    with fleet.unobserved(), twin.serving_the_copy(fleet.stage.installation) as url:
        twin.count_hosts()
        for page, its_addresses in addresses.items():
            large, small = [], []
            ours, theirs = _keep_fresh(twin.database_url()), _keep_fresh(twin.database_url(dbname=twin.NAME))
            work = f"{page}, p95, {ours:,} hosts against {theirs:,}"
            sides = ((large, browser), (small, Http(url, browser.headers)))
            with doing(work, WARM_UP + len(its_addresses)) as advance:
                for address in its_addresses[:WARM_UP] + its_addresses:
                    for samples, client in sides:
                        samples.append(milliseconds(_load, client, address)[0])
                    advance()
            large, small = large[WARM_UP:], small[WARM_UP:]
            remark = f"  Medians: {statistics.median(large):.1f} and {statistics.median(small):.1f} ms"
            yield Result(work, percentile(large, 95), percentile(small, 95), "ms", at_most=at_most, remark=remark)


def _keep_fresh(database_url):
    """No observer runs meanwhile, and the pages must not differ by showing stale data. Returns the number of hosts."""
    with psycopg.connect(database_url) as database:
        database.execute("UPDATE inventory_ironic SET last_seen = now(), status = 'up'")
        return database.execute("SELECT count(*) FROM inventory_host").fetchone()[0]


def _load(browser, address):
    reply = browser.send("GET", address)
    assert reply.status == 200, (address, reply.status)
