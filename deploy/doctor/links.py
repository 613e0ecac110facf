"""These checks test each site's proxy, and open a tunnel through it to each kind of server. No request is sent."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import urlsplit

from deploy.doctor.findings import Finding, Status, guarded
from inventory.base.errors import WrongKey
from inventory.machine.bmc import DEFAULT_PORTS
from inventory.models import Auth, Fencing, Site
from workflows.links.errors import LinkDown, TunnelError
from workflows.links.link import Link

TUNNEL_SECONDS = 5
AT_ONCE = 32

# What the server is, its host and port, and how much it matters if it cannot be reached.
Destination = tuple[str, str, int, Status]


def check() -> Iterator[Finding]:
    sites = list(Site.objects.exclude(proxy_url="").order_by("name"))
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = []
        for site in sites:
            try:
                test = partial(_test, site, Link(site), list(_destinations(site)))
            except WrongKey:
                detail = "No key opens the site's proxy or a fencing URL."
                yield Finding(f"link {site}", Status.FAULT, detail, "Put the right key back, or set them again.")
            else:
                results.append(pool.submit(guarded, f"link {site}", test))
        for result in results:
            yield from result.result()


def _destinations(site: Site) -> Iterator[Destination]:
    for ironic in site.ironics.order_by("name"):
        urls = {
            f"Ironic {ironic}": ironic.url,
            f"the Keystone of {ironic}": ironic.keystone_url
            if ironic.auth in (Auth.KEYSTONE, Auth.APPLICATION_CREDENTIAL)
            else "",
            f"the fencing URL of {ironic}": ironic.fencing_url if ironic.fencing == Fencing.WEBHOOK else "",
        }
        for name, text in urls.items():
            if (url := urlsplit(text)).hostname:
                yield name, url.hostname, url.port or DEFAULT_PORTS[url.scheme], Status.FAULT
    # Only some operations call a BMC, and one BMC stands for the others.
    for host in site.hosts.filter(managed=True).exclude(bmc_address=None).order_by("name").iterator(20):
        if (bmc := host.bmc) and not bmc.is_ipmi:
            yield f"the BMC of {host}", bmc.host, bmc.effective_port, Status.ADVICE
            return


def _test(site: Site, link: Link, destinations: list[Destination]) -> Iterator[Finding]:
    found, reached = partial(Finding, f"link {site}"), []
    try:
        if not destinations:
            link.probe()
        for name, host, port, status in destinations:
            try:
                link.open(host, port, TUNNEL_SECONDS).close()
            except LinkDown:
                raise
            except TunnelError as error:
                yield found(status, f"The link is up, but not the hop to {name}: {error}.", error.remedy)
            else:
                reached.append(name)
    except LinkDown as error:
        yield found(Status.FAULT, f"At {site.proxy_url}, {error}.", error.remedy)
    else:
        tunnels = f" It opens tunnels to {', '.join(reached)}." if reached else ""
        yield found(Status.OK, f"The proxy at {site.proxy_url} answers.{tunnels}")
