"""The console's pages with the whole fleet, against the same with a tenth of it."""

import statistics

from deploy.lab.loopback import direct_session
from tests.bench.display import doing
from tests.bench.finding import milliseconds, sample_of_hosts
from tests.bench.plain_http import Http
from tests.bench.results import Result, percentile
from tests.bench.twin import serving_the_copy

WARM_UP = 4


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


def _load(browser, address):
    reply = browser.send("GET", address)
    assert reply.status == 200, (address, reply.status)


def pages(fleet, browser, addresses):
    """`addresses` name hosts that both fleets have."""
    for page, its_addresses in addresses.items():
        work, large, small = f"{page}, p95, {fleet.hosts:,} hosts against {fleet.hosts // 10:,}", [], []
        with fleet.unobserved(), serving_the_copy(fleet.stage.installation) as url:
            sides = ((large, browser), (small, Http(url, browser.headers)))
            with doing(work, WARM_UP + len(its_addresses)) as advance:
                for address in its_addresses[:WARM_UP] + its_addresses:
                    for samples, client in sides:
                        samples.append(milliseconds(_load, client, address)[0])
                    advance()
        large, small = large[WARM_UP:], small[WARM_UP:]
        remark = f"  Medians: {statistics.median(large):.1f} and {statistics.median(small):.1f} ms"
        yield Result(work, percentile(large, 95), percentile(small, 95), "ms", at_most=1.5, remark=remark)
