import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils.html import escape

from inventory.models import Drift, FormerHost, Host
from inventory.services.operations import progress
from tests.support.builders import fleet
from tests.support.builders.discovered import found, make_rule
from tests.support.builders.troubled_fleet import MARKUP, answering_ironic, host_in
from tests.support.web.clients import make_user
from tests.support.web.pages import concerns, send

CREDENTIALS = "/hosts/bulk/credentials/"
SECRET = {"bmc_username": "root", "bmc_password": "marker-password"}


@pytest.fixture
def ams(db):
    return answering_ironic("ams-1", "ams")


def opened(client, address, hosts):
    """The dialog, and the hidden fields that a browser would send back."""
    page = client.get(address, {"host": [host.pk for host in hosts]})
    hidden = {field.name: field.value() for field in page.context["form"].hidden_fields()}
    return page, hidden | {"shown_addresses": page.context.get("digest") or ""}


def addresses():
    return list(Host.objects.order_by("name").values_list("bmc_address", flat=True))


def test_the_inbox_shows_what_each_machine_reported_and_no_other_host(admin_client, ams):
    assert "No machine is waiting" in admin_client.get("/inbox/").text
    found(ams, 1)
    fleet.observe_host(found(ams, 2, booted=None, bmc="0.0.0.0", switch=MARKUP), discovery_note=MARKUP)
    host_in(ams, "web-1")

    page = admin_client.get("/inbox/").text

    for fact in ("R650", "SN1", "64 CPUs", "256 GiB", "1.92 TB", "52:54:00:00:00:01", "ams-r7-tor-a", "No credentials"):
        assert fact in page
    assert "redfish://192.0.2.1" in page and "No address reported" in page and "Unknown: booted from a disc" in page
    assert "web-1" not in page and MARKUP not in page and page.count(escape(MARKUP)) == 2
    assert "2 discovered machines wait" in admin_client.get("/").text


def test_the_inbox_and_its_count_hold_only_the_sites_that_the_user_may_see(client, ams):
    hidden, _ = found(ams, 1), found(answering_ironic("fra-1", "fra"), 2)
    client.force_login(make_user("vera", "operator", "fra"))

    assert hidden.name not in client.get("/inbox/").text
    assert client.get("/inbox/count/").json() == {"count": 1} and client.get("/sites/").context["inbox_count"] == 1
    assert client.get(f"/hosts/{hidden.pk}/rename/").status_code == 404


def test_queries_do_not_grow_with_the_inbox(admin_client, ams):
    def queries():
        # The first page after a change numbers its events.
        admin_client.get("/inbox/")
        with CaptureQueriesContext(connection) as made:
            for address in ("/inbox/", f"{CREDENTIALS}?matching=", "/inbox/ignore/?matching="):
                assert admin_client.get(address).status_code == 200
        return len(made)

    found(ams, 1)
    before = queries()
    for number in range(2, 6):
        found(ams, number)
    assert queries() == before


def test_renaming_closes_the_dialog_or_says_what_is_wrong(admin_client, ams):
    address, _ = f"/hosts/{found(ams, 1).pk}/rename/", found(ams, 2)

    assert "has this already" in send(admin_client, address, name="ams-sn2").text
    assert admin_client.post(address, {"key": "k", "name": "web-1"}, headers={"HX-Request": "true"}).status_code == 204
    assert Host.objects.filter(name="web-1", state="discovered").exists()


def test_credentials_go_to_the_addresses_shown_and_lead_on_to_enrolling(admin_client, ams):
    hosts = [found(ams, 1), found(ams, 2, booted=None), found(ams, 3, bmc="0.0.0.0")]
    page, hidden = opened(admin_client, CREDENTIALS, hosts)
    assert "redfish-virtualmedia://192.0.2.2" in page.text and "on 2 hosts" in page.text
    assert "Left out: it has reported no BMC address" in page.text
    assert admin_client.post(CREDENTIALS, hidden | {"bmc_password": "p"}).context["form"].errors["bmc_username"]

    form = hidden | SECRET | {"bmc_verify_tls": "false", "enroll": "on"}
    following = admin_client.post(CREDENTIALS, form, follow=True)

    assert addresses() == ["redfish://192.0.2.1", "redfish-virtualmedia://192.0.2.2", None]
    assert Host.objects.filter(agent_only=False, bmc_verify_tls=False).count() == 2
    assert "Enroll 3 hosts" in following.text and "1 of them has no BMC credentials" in following.text


def test_a_changed_template_is_shown_before_anything_is_saved(admin_client, ams):
    _, hidden = opened(admin_client, CREDENTIALS, [found(ams, 1)])
    form = hidden | SECRET | {"bmc_address": "ipmi://{bmc_ip}"}

    assert "ipmi://192.0.2.1" in admin_client.post(f"{CREDENTIALS}?preview", form).text
    assert "not known" in admin_client.post(CREDENTIALS, form | {"bmc_address": "ipmi://{nonsense}"}).text
    unseen = admin_client.post(CREDENTIALS, form)
    assert unseen.status_code == 409 and "marker-password" not in unseen.text and addresses() == [None]

    assert admin_client.post(CREDENTIALS, form | {"shown_addresses": unseen.context["digest"]}).url == "/inbox/"
    assert addresses() == ["ipmi://192.0.2.1"]


def test_only_what_waits_in_the_inbox_is_ignored_and_it_can_be_let_back_in(admin_client, ams):
    waiting, busy, running = found(ams, 1), found(ams, 2), host_in(ams, "web-1")
    fleet.ask("enroll", busy)
    page, hidden = opened(admin_client, "/inbox/ignore/", [waiting, busy, running])
    assert "Ignore 1 machine<" in page.text and "2 would be refused" in page.text

    admin_client.post("/inbox/ignore/", hidden)
    assert Host.objects.count() == 2 and "ams-sn1" in admin_client.get("/inbox/ignored/").text

    send(admin_client, f"/inbox/ignored/{waiting.pk}/let-in/")
    assert "No machine is ignored" in admin_client.get("/inbox/ignored/").text and found(ams, 1)


def test_a_viewer_is_told_why_not_and_changes_nothing(admin_client, client, ams):
    host, ignored = found(ams, 1), found(ams, 2)
    admin_client.post("/inbox/ignore/", opened(admin_client, "/inbox/ignore/", [ignored])[1])
    form = opened(admin_client, CREDENTIALS, [host])[1] | SECRET | {"name": "other"}
    client.force_login(make_user("vera", "viewer"))

    for address in (CREDENTIALS, "/inbox/ignore/", f"/hosts/{host.pk}/rename/", f"/inbox/ignored/{ignored.pk}/let-in/"):
        assert "needs the operator role" in client.get(address, {"host": host.pk}).text
        assert client.post(address, form).status_code == 403
    assert Host.objects.get().version == host.version and FormerHost.objects.get().ignored


def test_a_discovered_host_is_nowhere_called_watched(admin_client, ams):
    host = found(ams, 1)
    answering_ironic("ams-2", "ams")

    for address in (f"/hosts/{host.pk}/", "/hosts/?q=sn1", "/sites/ams/", "/ironics/ams-1/", "/ironics/ams-1/drain/"):
        page = admin_client.get(address).text.replace("Watched or discovered", "").lower()
        assert "watched" not in page and "someone else" not in page, address
    assert "In the inbox, so they stay: 1" in admin_client.get("/ironics/ams-1/drain/").text


def test_a_host_with_no_credentials_says_so_through_to_its_restart(admin_client, ams):
    host, _ = found(ams, 1), fleet.make_image()
    assert 'id="discovered"' in admin_client.get(f"/hosts/{host.pk}/").text
    fleet.observe_host(host, state="available", managed=True)
    page = admin_client.get(f"/hosts/{host.pk}/").text
    assert 'id="agent-only"' in page and 'id="unrecoverable"' not in page
    assert "restarted the machine by hand" in admin_client.get(f"/hosts/{host.pk}/provision/").text

    operation = fleet.run_steps(fleet.ask("provision", host, image="debian-13"), until="restart")
    progress.wait_for_person(operation.pk, "restart", "Restart it by hand.")
    assert "Has ams-sn1 been restarted?" in admin_client.get(f"/operations/{operation.pk}/confirm/").text


def test_a_machine_that_a_rule_is_about_to_erase_says_so(admin_client, ams):
    make_rule(action="provision", image=fleet.make_image().name, erase_disks=True)
    host = found(ams, 1)

    assert "A rule will erase it" in admin_client.get("/inbox/").text
    page = admin_client.get(f"/hosts/{host.pk}/").text
    assert "erases every disk of this machine" in page and "erases nothing" not in page


def test_a_rediscovered_machine_needs_attention_only_if_the_host_should_be_running(admin_client, ams):
    host = fleet.make_host()
    Drift.objects.create(ironic=ams, node_uuid=host.pk, kind="discovered", host=host)
    assert concerns(admin_client) == [] and "harmless" in admin_client.get("/ironics/ams-1/").text

    fleet.observe_host(host, marked_running=True)
    assert concerns(admin_client) == ["ams-1 has seen 1 running host boot the agent"]


def test_only_a_new_host_is_marked_as_running_and_a_late_mark_is_refused(admin_client):
    host = fleet.make_host()
    address = f"/hosts/{host.pk}/edit/"
    same = {"name": "web-1", "initial-name": "web-1", "site": "ams", "initial-site": "ams"}

    assert 'id="marked-running"' in admin_client.post(address, same | {"running": "on"}, follow=True).text
    admin_client.post(address, same | {"initial-running": "True"})
    assert not Host.objects.get().marked_running

    fleet.observe_host(host, state="enrolled")
    assert 'name="running"' not in admin_client.get(address).text
    assert "Only a new host" in admin_client.post(address, same | {"initial-running": "False", "running": "on"}).text
