from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.html import escape

from inventory.models import Host, Ironic, Operation, Site
from inventory.policy.access import SYSTEM
from inventory.services.ironics import ironic_records
from tests.support.builders import fleet
from tests.support.builders.troubled_fleet import MARKUP, answering_ironic, host_in, troubled_site
from tests.support.web.clients import make_user
from tests.support.web.pages import concerns, send

pytestmark = pytest.mark.django_db

SECRETS = {
    "auth": "http_basic",
    "username": "ironyard",
    "password": "marker-password",
    "driver_info": {"image_password": "marker-info"},
    "fencing": "webhook",
    "fencing_url": "http://127.0.0.1:1/fence?token=marker-token",
}


def as_opened(client, address):
    """What a browser would send back for a form that nobody has touched."""
    form = client.get(address).context["form"]
    values = {field.name: "" if field.value() is None else field.value() for field in form if field.name != "key"}
    return values | {f"initial-{name}": value for name, value in values.items()}


def test_the_overview_lists_every_trouble_with_the_outage_first(admin_client):
    troubled_site()

    assert concerns(admin_client) == [
        "ams-1 in ams is down",
        "ams-1 has no live conductor in group edge",
        "Fail over ams-1: waiting for a person",
        "Inspect ams-spare: failed",
        "1 failed host",
        "1 unhealthy host",
        "1 unrecoverable host",
        "ams-2 is not ready to stand in for ams-1",
        "Drift on ams-1: 1 node",
    ]
    for concern in admin_client.get("/").context["concerns"]:
        assert admin_client.get(concern.remedy.address).status_code == 200


def test_a_failure_needs_attention_until_something_that_could_fix_it_is_asked(admin_client):
    host = host_in(answering_ironic("ams-1", "ams"), "web-1", state="available")
    fleet.fail_at(fleet.ask("inspect", host), "inspect")
    fleet.run_steps(fleet.ask("power", host, action="off"))
    assert concerns(admin_client) == ["Inspect web-1: failed"]

    fleet.ask("inspect", host)
    assert concerns(admin_client) == []


def test_the_guide_leads_from_nothing_to_a_provisioned_host(admin_client):
    def next_step():
        stage = admin_client.get("/").context["next_stage"]
        assert stage is None or admin_client.get(stage.address).status_code == 200
        return stage and stage.label

    for label, make in {"site": fleet.make_site, "Ironic": fleet.make_ironic, "image": fleet.make_image}.items():
        assert next_step() == f"Add {label}"
        make()
    assert next_step() == "Add host"
    host = fleet.make_host(given={"boot_mac": "52:54:00:00:00:01"})
    for kind, params in {"enroll": {}, "clean": {}, "provision": {"image": "debian-13"}}.items():
        assert next_step() == f"{kind.title()} web-1"
        operation = fleet.ask(kind, host, **params)
        assert next_step() == "Follow web-1"
        fleet.run_steps(operation)
    assert "Your first host is provisioned" in admin_client.get("/").text

    Operation.objects.update(finished_at=timezone.now() - timedelta(hours=1))
    assert not admin_client.get("/").context["stages"]


def test_queries_do_not_grow_with_the_fleet(admin_client):
    def queries(address):
        with CaptureQueriesContext(connection) as made:
            assert admin_client.get(address).status_code == 200
        return len(made)

    addresses = ["/", "/sites/", "/ironics/", "/sites/ams/", "/ironics/ams-1/", "/ironics/ams-1/failover/"]
    troubled_site()
    admin_client.get("/")
    before = {address: queries(address) for address in addresses}
    troubled_site("fra")
    answering_ironic("ams-3", "ams")
    for number in range(5):
        host_in(Ironic.objects.get(name="ams-1"), f"more-{number}", {"failure_domain": f"rack-{number}"}, fault="x")
    admin_client.get("/")

    assert {address: queries(address) for address in addresses} == before


def test_what_an_ironic_or_a_person_wrote_stays_text(admin_client):
    troubled_site()
    send(admin_client, "/sites/ams/edit/", name="ams", description=MARKUP)
    Host.objects.filter(name="ams-theirs").update(name=MARKUP)

    for address in ("/", "/sites/", "/sites/ams/", "/ironics/ams-1/", "/ironics/ams-1/failover/"):
        text = admin_client.get(address).text
        assert escape(MARKUP) in text and MARKUP not in text


def test_a_viewer_of_one_site_sees_no_other_and_changes_nothing(client):
    troubled_site("hidden")
    answering_ironic("ams-1", "ams"), answering_ironic("ams-2", "ams")
    client.force_login(make_user("vera", "viewer", "ams"))

    for address in ("/", "/sites/", "/ironics/", "/ironics/ams-1/drain/", "/ironics/ams-1/edit/"):
        assert "hidden-" not in client.get(address).text
    assert client.get("/ironics/hidden-1/").status_code == client.get("/sites/hidden/").status_code == 404
    assert all("operator role" in refusal for *_, refusal in client.get("/ironics/ams-1/").context["offers"])
    for address in ("/add/site/", "/sites/ams/edit/", "/ironics/ams-1/delete/", "/ironics/ams-1/recover/"):
        assert send(client, address, name="x", typed_name="ams-1").status_code == 403


@pytest.mark.parametrize("name", ["new", "add", "ams.example.net"])
def test_a_site_of_any_name_is_added_shown_and_deleted(admin_client, name):
    assert send(admin_client, "/add/site/", name=name).url == f"/sites/{name}/"
    assert admin_client.get(f"/sites/{name}/").context["site"].name == name
    send(admin_client, f"/sites/{name}/delete/")

    assert not Site.objects.exists()


def test_a_refused_ironic_keeps_its_input_but_for_the_password(admin_client):
    fleet.make_site()
    page = send(admin_client, "/add/ironic/", name="ams-1", site="ams", url="nowhere", password="marker-password")

    assert page.status_code == 400 and list(page.context["form"].errors) == ["url"]
    assert 'value="nowhere"' in page.text and "marker" not in page.text


def test_a_new_ironic_shows_its_connection_test(admin_client):
    fleet.make_site()
    page = send(admin_client, "/add/ironic/", name="ams-1", site="ams", url="http://127.0.0.1:1").url
    assert "Testing the connection" in admin_client.get(page).text

    fleet.observe_ironic("ams-1", status="degraded", status_detail="Connection refused.", failing_since=timezone.now())
    assert all(words in admin_client.get(page).text for words in ("Connection refused.", "Edit the connection"))


def test_an_edit_shows_no_secret_and_leaves_alone_what_was_not_touched(admin_client):
    fleet.make_ironic()
    ironic_records.edit_ironic(SYSTEM, "ams-1", SECRETS)
    assert "marker" not in admin_client.get("/ironics/ams-1/edit/").text + admin_client.get("/ironics/ams-1/").text
    fields = as_opened(admin_client, "/ironics/ams-1/edit/")
    ironic_records.edit_ironic(SYSTEM, "ams-1", {"accepts_hosts": False})

    fields |= {"max_operations": 5, "driver_info": fields["driver_info"].replace("{", '{"deploy_iso": "x",')}
    assert send(admin_client, "/ironics/ams-1/edit/", **fields).status_code == 302

    ironic = Ironic.objects.get()
    assert (ironic.max_operations, ironic.accepts_hosts) == (5, False)
    assert (ironic.password, ironic.fencing_url) == (SECRETS["password"], SECRETS["fencing_url"])
    assert ironic.driver_info == SECRETS["driver_info"] | {"deploy_iso": "x"}


def test_the_plan_names_every_host_and_follows_the_target(admin_client):
    def plan(**query):
        plan = admin_client.get("/ironics/ams-1/failover/", query).context["plan"]
        return [" ".join(map(str, hosts)) for hosts in (plan.movable, dict(plan.blocked), plan.watched)]

    troubled_site()
    answering_ironic("fra-1", "fra", groups=("", "edge"))

    assert plan() == ["ams-spare ams-web", "ams-db ams-edge", "ams-theirs"]
    assert plan(target="fra-1") == ["ams-edge ams-spare ams-web", "ams-db", "ams-theirs"]


@pytest.mark.parametrize("kind", ["drain", "failover"])
def test_a_move_needs_the_name_typed_and_the_plan_of_its_target_seen(admin_client, kind):
    answering_ironic("ams-1", "ams"), answering_ironic("ams-2", "ams")
    address, right = f"/ironics/ams-1/{kind}/", {"target": "ams-2", "planned": "ams-2", "typed_name": "ams-1"}

    outdated = admin_client.get(address).context["form"].hosts_digest
    host_in(Ironic.objects.get(name="ams-1"), "latecomer")
    right["shown_hosts"] = admin_client.get(address).context["form"].hosts_digest
    for wrong in ({"typed_name": ""}, {"typed_name": "ams-2"}, {"planned": ""}, {"shown_hosts": outdated}):
        assert send(admin_client, address, **right | wrong).status_code == 400
    assert not Operation.objects.exists()
    assert send(admin_client, address, **right).url == f"/operations/{Operation.objects.get(kind=kind).pk}/"


def test_hosts_without_a_conductor_are_regrouped(admin_client):
    troubled_site()
    assert "ams-edge" in admin_client.get("/ironics/ams-1/regroup/?conductor_group=edge").text
    send(admin_client, "/ironics/ams-1/regroup/", conductor_group="edge", to="")

    assert Host.objects.get(name="ams-edge").conductor_group == ""


def test_the_search_leads_to_the_one_thing_named_or_else_to_a_list(admin_client):
    ironic = answering_ironic("ams-1", "ams")
    host, _ = host_in(ironic, "web-1"), host_in(ironic, "web-10")
    leads = {"ams": "/sites/ams/", "ams-1": "/ironics/ams-1/", "web-1": f"/hosts/{host.pk}/", "web": "/hosts/?q=web"}

    assert {words: admin_client.get("/search/", {"q": words}).url for words in leads} == leads


def test_the_overview_of_many_sites_has_cards_for_those_in_trouble_and_counts_all(db, admin_client):
    for number in range(14):
        fleet.make_host(
            f"h{number}", ironic=fleet.make_ironic(f"dc{number:02}-1", f"dc{number:02}"), site=f"dc{number:02}"
        )
    fleet.observe_ironic("dc13-1", status="down")

    page = admin_client.get("/")

    assert [row.site.name for row in page.context["site_cards"]] == [f"dc{number:02}" for number in (*range(11), 13)]
    assert "See all 14 sites" in page.text and "14 hosts" in page.text
