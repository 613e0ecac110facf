"""The lab's links, as Ironyard's own proxy client sees them."""

import socket

import pytest

from deploy.lab.certificates import ensure_certificates
from deploy.lab.client import Lab
from deploy.lab.demo_fleet import demo_ironics, demo_sites
from deploy.lab.links import Links
from deploy.lab.loopback import IPV4, choose_port, listen
from deploy.lab.manifest import Manifest
from deploy.lab.plan import LabPlan, demo_plan
from inventory.models import Ironic, Site
from inventory.policy.access import SYSTEM
from inventory.services import sites
from inventory.services.ironics import ironic_records
from tests.support.lab_calls import ironyard_lab
from workflows.links.errors import LinkDown, Unreachable
from workflows.links.link import Link
from workflows.links.sessions import session_for


def test_the_command_cuts_and_restores_a_sites_link(bmcs, bmc_lab):
    site, root = Site(name="ams", proxy=bmc_lab.links["ams"].url), f"{bmcs.take().redfish_address()}/redfish/v1/"

    assert ironyard_lab(bmc_lab, "link", "cut", "ams").output.endswith("is cut.\n")
    assert f"ams   cut   {site.proxy}" in ironyard_lab(bmc_lab, "status").output
    with session_for(site) as session, pytest.raises(LinkDown):
        session.get(root, timeout=30)

    assert ironyard_lab(bmc_lab, "link", "restore", "ams").exit_code == 0
    with session_for(site) as session:
        assert session.get(root, timeout=30).json()["@odata.id"] == "/redfish/v1/"
    assert "no link to a site named fra. It has: ams." in ironyard_lab(bmc_lab, "link", "cut", "fra").output


def test_an_unreachable_bmc_recovers_with_the_password_that_it_had(bmcs, bmc_lab):
    machine = bmcs.take()
    machine.set_bmc_password("rotated")

    def status_after(condition):
        assert ironyard_lab(bmc_lab, "health", machine.name, condition).exit_code == 0
        with session_for(Site(name="ams", proxy=bmc_lab.links["ams"].url)) as session:
            return session.get(machine.redfish_address() + machine.system_path, auth=("admin", "rotated")).status_code

    assert [status_after(condition) for condition in ("warning", "unreachable", "ok")] == [200, 401, 200]


@pytest.mark.parametrize("error", [LinkDown, Unreachable])
def test_an_open_tunnel_breaks_when_its_link_is_cut_or_its_destination_is_isolated(error):
    links, link_port = Links(), choose_port(())
    links.serve("ams", link_port)
    link = Link(Site(name="ams", proxy=f"http://{IPV4}:{link_port}"))
    with listen(IPV4, 0) as listener:
        port = listener.getsockname()[1]
        with link.open(IPV4, port, 30) as client, listener.accept()[0] as server:
            client.sendall(b"hello")
            assert server.recv(5, socket.MSG_WAITALL) == b"hello"

            links.set_cut("ams", True) if error is LinkDown else links.set_blocked(port, True)

            assert (client.recv(1), server.recv(1)) == (b"", b"")
        with pytest.raises(error):
            link.open(IPV4, port, 30)


def test_the_demo_reaches_ams_through_its_link_and_fences_its_pair_at_the_bmcs(db, tmp_path):
    ensure_certificates(Manifest.prepare(tmp_path, LabPlan(demo_plan().ironics, [])).certificates)
    lab = Lab(tmp_path)

    for record in demo_sites(lab):
        sites.create_site(SYSTEM, record)
    for record in demo_ironics(lab):
        ironic_records.create_ironic(SYSTEM, record)

    assert {site.name: site.proxy for site in Site.objects.all()} == {"ams": lab.links["ams"].url, "fra": ""}
    assert list(Ironic.objects.filter(fencing="bmc").values_list("name", "standby__name")) == [("ams-1", "ams-2")]
