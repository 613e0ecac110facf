"""An Ironic, its Keystone and its mirror are reached through the site's proxy, and a dead link is named as such."""

import json
import signal
from datetime import timedelta

import pytest
from django.utils import timezone

from console.queries.attention import concerns
from console.queries.census import Census
from deploy.doctor import ironics as doctor_ironics
from deploy.doctor import links as doctor_links
from deploy.lab.loopback import choose_port
from inventory.base.errors import OperationFailed
from inventory.models import Event, Ironic, Operation, Site
from inventory.policy.access import SYSTEM
from inventory.services import images, sites
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests
from tests.support import stepping
from tests.support.builders import fleet as records
from tests.support.builders.troubled_fleet import answering_ironic, host_in
from tests.support.client_tls import EMPTY_IRONIC, Authority, DemandingServer
from tests.support.receiver import Receiver
from tests.support.site_proxy import PASSWORD, SITE_NAME, SiteProxy
from tests.support.timings import SHORT
from tests.support.waiting import wait_for
from tests.support.web.clients import client_for
from tests.support.web.metrics import scrape
from tests.workflows.mirror import running_mirror
from workflows.activities.polling import poll_step
from workflows.images.image_checks import ImageCheck
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import KeystoneUnavailable, NoLink, Unavailable
from workflows.links.link import link_to
from workflows.observer.sweep import Sweeper

LINK_DOWN = "the link to the site is down"


@pytest.fixture
def server():
    """It answers as an Ironic with no nodes."""
    with running_mirror() as mirror:
        for path in ("", "nodes", "drivers", "conductors"):
            mirror.put(f"v1/{path}", json.dumps(EMPTY_IRONIC | {"conductors": []}).encode())
        mirror.site_url = f"http://{SITE_NAME}:{mirror.server_port}"
        yield mirror


@pytest.fixture
def link():
    with SiteProxy("socks5", password=PASSWORD) as proxy:
        yield proxy


def ironic_behind(proxy_url, url, **fields):
    sites.create_site(SYSTEM, {"name": "far", "proxy": proxy_url})
    return ironic_records.create_ironic(SYSTEM, {"name": "far-1", "site": "far", "url": url, **fields})


def negotiate():
    return IronicClient(Ironic.objects.get(name="far-1")).negotiate()


def failure_of(call=negotiate):
    with pytest.raises(Unavailable) as caught:
        call()
    assert PASSWORD not in str(caught.value)
    return caught.value


def test_an_ironic_is_called_through_the_present_proxy_whatever_the_environment_says(db, server, link, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{choose_port(())}")
    ironic_behind(link.url, server.site_url)
    assert negotiate() == "1.99"

    with SiteProxy("http") as other:
        sites.edit_site(SYSTEM, "far", {"proxy": other.url})
        assert negotiate() == "1.99"
    assert link.asked == other.asked == [(SITE_NAME, server.server_port)]


def test_a_proxy_with_no_credentials_takes_effect_when_it_is_added_changed_or_removed(db, server):
    ironic_behind("", f"http://127.0.0.1:{server.server_port}")
    with SiteProxy("socks5") as first, SiteProxy("socks5") as second:
        for proxy_url, tunnels in (("", (0, 0)), (first.url, (1, 0)), (second.url, (1, 1)), ("", (1, 1))):
            sites.edit_site(SYSTEM, "far", {"proxy": proxy_url})
            assert negotiate() == "1.99"
            assert (len(first.asked), len(second.asked)) == tunnels
            first.fault = "closed" if first.asked else None
            second.fault = "closed" if second.asked else None


def test_the_ironics_ca_and_our_certificate_are_used_inside_the_tunnel(db, link, tmp_path):
    authority = Authority()
    certificate, key = authority.issue("centre")
    with DemandingServer(authority, tmp_path) as server:
        tls = {"ca_certificate": authority.certificate, "client_certificate": certificate, "client_key": key}
        client = IronicClient(ironic_behind(link.url, server.url, **tls))
        client.negotiate(), client.negotiate(), client.set_power_state({"uuid": "n1"}, "power on")

    assert [name for name, _ in server.callers] == ["centre"] * 3
    # The at-most-once call has a tunnel of its own.
    assert len(link.asked) == 2


def test_keystone_is_called_through_the_proxy_and_is_not_blamed_for_the_link(db, server, link):
    port = choose_port(())
    keystone = {"auth": "keystone", "keystone_url": f"http://{SITE_NAME}:{port}", "username": "u", "password": "p"}
    ironic_behind(link.url, server.site_url, **keystone)
    assert type(failure_of()) is KeystoneUnavailable and link.asked == [(SITE_NAME, port)]

    link.fault = "closed"
    assert type(failure_of()) is NoLink


def test_rule_3_a_call_may_have_acted_only_once_its_tunnel_was_open(db, server, link):
    server.answer("v1/cut", lambda request: setattr(link, "fault", "closed"))
    client = IronicClient(ironic_behind(link.url, server.site_url))

    during = failure_of(lambda: client.get("/v1/cut"))
    before = failure_of(lambda: client.set_power_state({"uuid": "n1"}, "power off"))

    assert (type(during), during.may_have_acted) == (NoLink, True)
    assert (type(before), before.may_have_acted) == (NoLink, False)
    assert LINK_DOWN in str(during) and LINK_DOWN in str(before)


def polled(name="far-1"):
    Sweeper().sweep(Ironic.objects.get(name=name))
    return Ironic.objects.get(name=name)


@pytest.fixture
def long_silent(db, server, link):
    """far-1 has been silent for an hour, and its standby answers."""
    ironic = ironic_behind(link.url, server.site_url)
    host_in(polled(), "web")
    standby = answering_ironic("far-2", "far")
    long_ago = timezone.now() - timedelta(hours=1)
    Ironic.objects.filter(pk=ironic.pk).update(
        standby=standby, auto_failover=True, last_seen=long_ago, failing_since=long_ago
    )


def test_an_ironic_that_is_dead_behind_a_live_proxy_fails_over(long_silent, link):
    link.fault = 5
    assert (polled().link_problem, Operation.objects.get().kind) == ("", "failover")


@pytest.mark.parametrize(("fault", "problem"), [("closed", "link_down"), (2, "forbidden")])
def test_rule_2_time_without_a_link_never_counts_towards_a_failover(long_silent, link, fault, problem):
    link.fault = fault
    ironic = polled()
    assert (ironic.status, ironic.link_problem) == ("down", problem)
    assert ironic.assessment["auto_failover"].startswith("far-1 may be running")

    link.fault = 5
    assert [polled().link_problem, polled().link_problem, Operation.objects.count()] == ["", "", 0]

    Ironic.objects.update(link_restored_at=timezone.now() - timedelta(seconds=ironic.down_after_seconds))
    polled()
    assert Operation.objects.get().kind == "failover"


def test_rule_8_a_dead_link_is_shown_once_for_its_site_and_its_hosts_are_last_known(long_silent, link, admin_client):
    api = client_for("root", "admin")

    def metric():
        return scrape(api)["site_link_down far"]

    link.fault = "closed"
    polled("far-1"), polled("far-2")

    shown = api.get("/api/v1/ironics/far-1/").json()
    assert (shown["link_problem"], shown["stale"]) == ("link_down", True) and LINK_DOWN in shown["status_detail"]
    host = Ironic.objects.get(name="far-1").hosts.get()
    for address in ("/sites/far/", "/ironics/far-1/", "/ironics/far-1/failover/", f"/hosts/{host.pk}/"):
        page = admin_client.get(address).text
        assert LINK_DOWN in page.lower() and PASSWORD not in page, address
    assert "last known" in page
    titles = [each.title for each in concerns(SYSTEM, Census(SYSTEM))]
    assert [title for title in titles if " is d" in title] == ["far: the link to the site is down"]
    assert metric() == 1

    link.fault = None
    assert (polled("far-1").status, polled("far-2").link_problem) == ("up", "")
    assert metric() == 0


@pytest.fixture
def fencing(long_silent):
    """Give a failover that is at its fence, and the receiver of its webhook."""
    with Receiver() as receiver:
        url = receiver.url.replace("127.0.0.1", SITE_NAME)
        ironic_records.edit_ironic(SYSTEM, "far-1", {"fencing": "webhook", "fencing_url": url})
        failover = operation_requests.request_operation(SYSTEM, {"kind": "failover", "ironic": "far-1"})
        yield records.run_steps(failover, until="fence"), receiver


def test_a_step_waits_for_the_link_beyond_its_attempts_and_the_fencing_webhook_goes_through_it(fencing, link):
    failover, receiver = fencing
    link.fault = "closed"
    assert not any(stepping.poll(failover, "fence") for _ in range(SHORT.max_attempts + 1))
    assert LINK_DOWN in failover.steps.get(name="fence").detail and not receiver.messages

    link.fault = None
    assert stepping.poll(failover, "fence") and len(receiver.messages) == 1


def test_rule_7_the_wait_for_a_link_ends_at_the_steps_deadline(fencing, link):
    failover, _ = fencing
    link.fault = "closed"
    failover.steps.filter(name="fence").update(deadline=timezone.now())
    with pytest.raises(OperationFailed, match=LINK_DOWN):
        stepping.poll(failover, "fence")


def test_a_mirror_is_read_through_the_proxy_and_a_dead_link_is_no_verdict_on_the_image(server, link):
    def checked():
        image = {"image": "os", "url": f"{server.site_url}/os.img", "format": "raw", "checksum": ""}
        check = ImageCheck(image, 30, link_to(Site(name="far", proxy=link.url)))
        assert check.wait(30)
        return check

    assert (checked().link_outage(), checked().findings()[0].error_code) == (None, "image_missing")
    link.fault = "closed"
    assert LINK_DOWN in checked().link_outage()


def test_rule_10_an_image_is_checked_again_once_the_link_is_back(long_silent, server, link, monkeypatch):
    node = {"uuid": "n1", "network_interface": "noop", "deploy_interface": "direct", "properties": {}}
    monkeypatch.setattr("workflows.steps.deployment_checks.require_expected_node", lambda run: node)
    images.create_image(SYSTEM, {"name": "os", "url": f"{server.site_url}/gone", "checksum": "a" * 64, "format": "raw"})
    host = host_in(Ironic.objects.get(name="far-2"), "spare", state="available")
    operation = records.run_steps(records.ask("provision", host, image="os"), until="check_deployment")
    attempt, step = stepping.begin(operation, "check_deployment"), operation.steps.filter(name="check_deployment")

    link.fault = "closed"
    wait_for(lambda: poll_step(attempt) and LINK_DOWN in step.get().detail)
    link.fault = None
    with pytest.raises(OperationFailed, match="answers HTTP 404"):
        wait_for(lambda: not poll_step(attempt))


def test_the_doctor_names_the_hop_that_fails(db, server, link):
    def findings():
        found = [*doctor_links.check(), *doctor_ironics.check()]
        assert PASSWORD not in repr(found) and all(each.remedy for each in found if each.status != "ok")
        return [f"{each.status}: {each.detail}" for each in found if each.check in ("link far", "ironic far-1")]

    fence = f"http://{SITE_NAME}:{choose_port(())}/secret-path"
    ironic_behind(link.url, server.site_url, fencing="webhook", fencing_url=fence)
    hop, proxy, ironic = findings()
    assert hop.startswith("fault: The link is up, but not the hop to the fencing URL of far-1") and "secret" not in hop
    assert proxy.startswith("ok: The proxy at socks5://127.0.0.1:") and proxy.endswith("tunnels to Ironic far-1.")
    assert ironic.startswith("ok: It answers")

    link.password = "changed"
    assert [line.startswith("fault") and "refuses our credentials" in line for line in findings()] == [True, True]
    link.fault = "closed"
    assert [line.startswith("fault") and LINK_DOWN in line for line in findings()] == [True, True]


def test_a_proxy_that_answers_only_connect_is_not_called_dead(db, server):
    with SiteProxy("http") as proxy:
        proxy.only_connect = True
        ironic = ironic_behind(proxy.url, server.site_url)
        assert [each.status for each in doctor_links.check()] == ["ok"]

        image = {"image": "os", "url": f"http://{SITE_NAME}:{choose_port(())}/os", "format": "raw", "checksum": ""}
        check = ImageCheck(image, 30, link_to(ironic.site))
        assert check.wait(30) and check.link_outage() is None


def test_rule_3_with_openssh_a_refused_destination_is_told_from_a_silent_link(db, server, dial_out, monkeypatch):
    dead = choose_port(())
    link = dial_out(f"localhost:{server.server_port}", f"localhost:{dead}")
    ironic_behind(link.url, f"http://localhost:{server.server_port}")
    assert negotiate() == "1.99"

    refusing, unlisted = f"http://localhost:{dead}", f"http://127.0.0.1:{server.server_port}"
    for url in (refusing, unlisted):
        ironic_records.edit_ironic(SYSTEM, "far-1", {"url": url})
        error = failure_of()
        assert (type(error), error.may_have_acted) == (Unavailable, False) and "does not permit" in str(error)

    monkeypatch.setattr("workflows.links.link.PROBE_TIMEOUT", 0.2)
    link.ssh.process.send_signal(signal.SIGSTOP)
    error = failure_of(IronicClient(Ironic.objects.get(), timeout=0.2).negotiate)
    assert (type(error), error.may_have_acted) == (NoLink, False) and "does not answer" in str(error)


@pytest.mark.timings(quiet_node_poll=0.3)
def test_rule_3_a_link_that_is_cut_in_mid_deploy_has_the_image_written_once(fleet):
    link = fleet.lab.links["ams"]
    sites.edit_site(SYSTEM, fleet.site("ams").name, {"proxy": link.url.replace("//", f"//centre:{PASSWORD}@")})
    host = fleet.host_in("available")
    fleet.machine(host).hold("write_image")
    operation = fleet.request("provision", host, image=fleet.image())
    fleet.machine(host).wait_until_held()

    link.cut()
    wait_for(Ironic.objects.filter(link_problem="link_down").exists)
    wait_for(operation.steps.filter(name="deploy", state="running", detail__contains=LINK_DOWN).exists)
    fleet.machine(host).release()
    wait_for(lambda: fleet.node(host)["provision_state"] == "active")
    link.restore()

    fleet.finish(operation)
    assert len(fleet.log(kind="image_write")) == 1
    assert "the image, because" not in operation.steps.get(name="check_deployment").detail
    history = fleet.temporal(lambda client: client.get_workflow_handle(str(operation.pk)).fetch_history())
    assert PASSWORD not in f"{history.events} {list(Event.objects.values())} {list(operation.steps.values())}"
