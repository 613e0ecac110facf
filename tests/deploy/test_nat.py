"""Two sites behind NAT, in network namespaces, with real sshd, ssh and Ironics.

Each site runs a lab of its own on the same ports. Its Ironic is at a private address. Its BMC and its mirror stay on
the site's own loopback, since the lab's Ironics reach nothing else.
"""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from deploy.lab.client import Lab
from deploy.lab.manifest import Manifest
from deploy.lab.plan import IronicPlan, LabPlan, MachinePlan
from tests.support.api import Api
from tests.support.dialout import Centre, Program, require_programs, speaks_socks
from tests.support.installation import Installation
from tests.support.namespaces import Namespace, Switch
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.extended, pytest.mark.usefixtures("own_lab")]

PUBLIC = {"centre": "192.0.2.1", "ams": "192.0.2.2", "fra": "192.0.2.3"}
IRONIC_HOST, IRONIC_PORT = "10.0.0.10", 6385


@pytest.fixture
def network():
    """Gives the switch, and a namespace for each of `PUBLIC`."""
    require_programs("ip", "socat")
    with ExitStack() as stack:
        try:
            switch = stack.enter_context(Switch())
            places = {name: stack.enter_context(Namespace()) for name in PUBLIC}
            for name, place in places.items():
                switch.plug(name, place, PUBLIC[name])
        except OSError as error:
            pytest.skip(f"Network namespaces cannot be made here ({error}). Proxies are still tested on loopback.")
        yield switch, places


class Site:
    def __init__(self, name, place, directory, like=None):
        self.name, self.place, self.directory = name, place, directory
        self.plan = LabPlan([IronicPlan(f"{name}-1", name)], [MachinePlan(f"{name}-01", name, "rack-1")], pace=0.05)
        directory.mkdir()
        with place.entered():
            self.manifest = Manifest.prepare(directory, self.plan)
        if like:
            self.manifest.ports = {key.replace(like.name, name): port for key, port in like.manifest.ports.items()}
            self.manifest.save()
        self.own_port = self.manifest.ironic_port(f"{name}-1")

    def start(self, stack):
        self.place.ip(f"address add {IRONIC_HOST}/32 dev lo")
        listen = f"TCP-LISTEN:{IRONIC_PORT},bind={IRONIC_HOST},fork,backlog=128"
        front = Program("socat", ["socat", listen, f"TCP:127.0.0.1:{self.own_port}"])
        stack.callback(front.kill)
        with self.place.entered():
            front.start()
            self.lab = stack.enter_context(Lab.start(self.directory, self.plan))
        [self.ironic], [self.machine] = self.lab.ironics.values(), self.lab.machines.values()
        self.image = self.lab.images["debian-12"]

    def dial(self, centre):
        servers = [self.machine.redfish_address(), self.manifest.services_url]
        self.link = centre.add_site(f"{IRONIC_HOST}:{IRONIC_PORT}", *(url.removeprefix("http://") for url in servers))
        with self.place.entered():
            self.link.dial(restarts=True)

    def register(self, api):
        api.create("sites", name=self.name, proxy=self.link.url)
        ironic = {"name": self.ironic.name, "url": f"http://{IRONIC_HOST}:{IRONIC_PORT}", "auth": "none"}
        api.create("ironics", site=self.name, poll_seconds=1, driver_info=self.ironic.driver_info, **ironic)
        # The path of a lab's system is its UUID. With none, Ironic takes the BMC's only system.
        address = f"redfish-virtualmedia+{self.machine.redfish_address()}"
        fields = {key: getattr(self.machine, key) for key in ("name", "bmc_username", "bmc_password", "boot_mac")}
        self.host = api.create("hosts", site=self.name, bmc_address=address, **fields)

    def nodes(self):
        with self.place.entered():
            nodes = self.ironic.request("GET", "nodes").json()["nodes"]
        return [(node["name"], node["provision_state"]) for node in nodes]

    def disk_work(self):
        return [entry.kind for entry in self.lab.log() if entry.kind in ("disk_erase", "image_write")]


@pytest.fixture
def world(network, tmp_path):
    """The test's own thread is at the centre, but for where it enters a site."""
    switch, places = network
    ams = Site("ams", places["ams"], tmp_path / "ams")
    fra = Site("fra", places["fra"], tmp_path / "fra", like=ams)
    with places["centre"].entered(), ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            starts = [pool.submit(site.start, stack) for site in (ams, fra)]
            api = Api(stack.enter_context(Installation(tmp_path / "data")), longest_pause=0.3)
            centre = stack.enter_context(Centre(PUBLIC["centre"])).start()
        for start, site in zip(starts, (ams, fra), strict=True):
            start.result()
            site.dial(centre)
        wait_for(lambda: speaks_socks(ams.link.port) and speaks_socks(fra.link.port), "both links")
        yield switch, places["centre"], api, ams, fra


def connecting(place, host, port):
    """Gives the error of a direct connection, or nothing."""
    return place.run("socat", "-u", "/dev/null", f"TCP:{host}:{port},connect-timeout=10").stderr


def test_two_sites_with_the_same_addresses_are_provisioned_and_a_cut_link_writes_the_image_once(world):
    switch, centre, api, ams, fra = world

    def ironic_of(site):
        return api.get(f"ironics/{site.ironic.name}/")

    assert "Network is unreachable" in connecting(centre, IRONIC_HOST, IRONIC_PORT)
    for site in (ams, fra):
        assert connecting(site.place, IRONIC_HOST, IRONIC_PORT) == ""
        for port in (IRONIC_PORT, site.own_port):
            assert "Connection refused" in connecting(centre, PUBLIC[site.name], port)
        # Nor may a site use a proxy, which would lead it into another.
        assert "Connection refused" in connecting(site.place, PUBLIC["centre"], fra.link.port)
        site.register(api)
    assert (ironic_of(ams)["url"], ams.host["bmc_address"]) == (ironic_of(fra)["url"], fra.host["bmc_address"])

    # The same Ironic answers on the site's loopback, which the site does not list.
    assert (ams.link.reaches(IRONIC_HOST, IRONIC_PORT), ams.link.reaches("127.0.0.1", ams.own_port)) == (True, False)
    assert connecting(ams.place, "127.0.0.1", ams.own_port) == ""

    mirrors = {site.name: site.image.url for site in (ams, fra)}
    image = {key: getattr(ams.image, key) for key in ("url", "checksum", "format")}
    api.create("images", name="debian", mirrors=mirrors, **image)
    wait_for(lambda: ironic_of(ams)["status"] == ironic_of(fra)["status"] == "up", "both Ironics", longest_pause=0.3)
    api.run("enroll", [ams.host, fra.host])
    api.run("clean", [ams.host, fra.host])

    with ams.place.entered():
        ams.machine.hold("write_image")
    deployment = api.request("provision", ams.host, image="debian")
    with ams.place.entered():
        ams.machine.wait_until_held()
        switch.cut("ams")
        ams.machine.release()

    api.run("provision", [fra.host], image="debian")
    wait_for(lambda: ams.nodes() == [("ams-01", "active")], "the site to finish on its own", longest_pause=0.5)
    wait_for(lambda: ams.link.ssh.said("not responding"), "ssh to give the link up")
    wait_for(lambda: ams.link.port not in listening_ports(centre), "sshd to free the port", longest_pause=0.5)
    wait_for(lambda: ironic_of(ams)["link_problem"] == "link_down", "Ironyard to notice", longest_pause=0.5)
    assert "the link to the site is down" in str(ironic_of(ams))
    assert api.get(f"operations/{deployment['id']}/")["state"] == "running"
    assert ironic_of(fra)["link_problem"] == ""

    switch.restore("ams")
    api.finish(deployment)
    wait_for(lambda: ironic_of(ams)["link_problem"] == "", "the link to read as up", longest_pause=0.3)
    for site in (ams, fra):
        assert api.get(f"hosts/{site.host['id']}/")["state"] == "provisioned"
        assert (site.nodes(), site.disk_work()) == ([(site.machine.name, "active")], ["disk_erase", "image_write"])
        with site.place.entered():
            assert site.machine.running() == "disk"


def listening_ports(place):
    """Connecting to find out would delay sshd's probes."""
    lines = place.run("ss", "--no-header", "--listening", "--tcp", "--numeric").stdout.splitlines()
    assert lines
    return {int(line.split()[3].rpartition(":")[2]) for line in lines}
