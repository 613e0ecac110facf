"""A form says what is wrong with what was typed, and a page offers only what the server would do."""

from uuid import uuid4

import pytest

from inventory.models import Host
from tests.support.builders import fleet
from tests.support.web.clients import make_user, problem

pytestmark = pytest.mark.django_db
RULE = {"name": "racks", "site": "ams", "priority": 1, "action": "none"}


def test_each_bad_condition_of_a_rule_gets_its_own_whole_message(admin_client, api):
    fleet.make_site()
    match = {"ip": "nonsense", "bmc_ip": "192.0.2.1/24", "switch": "{a}{a}", "serial": "SN*"}

    errors = problem(api.post("/api/v1/discovery-rules/", RULE | {"match": match}, format="json"), 400)["errors"]
    page = admin_client.post("/inbox/rules/new/", RULE | {f"match_{fact}": text for fact, text in match.items()})

    assert {path: len(messages) for path, messages in errors.items()} == {
        "match.ip": 1,
        "match.bmc_ip": 1,
        "match.switch": 1,
    }
    assert page.context["form"].errors == {path.replace(".", "_"): messages for path, messages in errors.items()}


@pytest.mark.parametrize(
    ("field", "typed", "words"),
    [
        ("labels", "role=db\nowner: zoe", "Line 2 is not key=value"),
        ("labels", "=zoe", "Line 1 is not key=value"),
        ("labels", "role=db\n\nrole = web", "Line 3 repeats the key role"),
        ("root_device", '{"deviceName": "/dev/sda", "deviceName": "/dev/sdb"}', "repeats the key deviceName"),
    ],
)
def test_text_that_would_be_misread_is_refused(admin_client, field, typed, words):
    fleet.make_site()

    page = admin_client.post("/hosts/new/", {"name": "web-1", "site": "ams", field: typed})

    assert page.status_code == 400 and words in page.context["form"].errors[field][0]
    assert not Host.objects.exists()


def test_a_label_that_no_line_can_hold_does_not_stop_other_edits(admin_client):
    host = fleet.make_host(labels={"note": "two\nwhole lines"})
    address = f"/hosts/{host.pk}/edit/"
    shown = {each.name: each.value() for each in admin_client.get(address).context["form"] if each.value()}

    admin_client.post(address, shown | {f"initial-{name}": value for name, value in shown.items()} | {"name": "web-2"})

    assert Host.objects.values_list("name", "labels").get() == ("web-2", {"note": "two\nwhole lines"})


def test_a_refused_page_shows_the_reason_and_no_form(client):
    host = fleet.make_host(state="available", ironic=fleet.make_ironic(), node_uuid=uuid4())
    client.force_login(make_user("vera", "viewer"))

    for address in ("/hosts/new/", f"/hosts/{host.pk}/edit/", "/images/new/", f"/hosts/{host.pk}/provision/"):
        page = client.get(address).text
        assert "This needs the" in page
        assert "record-form" not in page and "Disk, boot and network options" not in page


@pytest.mark.parametrize(("role", "offered"), [("viewer", []), ("operator", ["host"]), ("admin", ["image", "host"])])
def test_the_first_run_guide_offers_only_what_the_role_allows(client, role, offered):
    fleet.make_ironic()
    client.force_login(make_user("someone", role))

    for needed, address in [("image", "/images/new/"), ("host", "/hosts/new/")]:
        guide = client.get("/").text.partition('id="first-run"')[2].partition("</section>")[0]
        assert (address in guide, "Ask an administrator" in guide) == (needed in offered, needed not in offered)
        fleet.make_image(needed)


def test_the_empty_host_list_offers_a_viewer_nothing_to_add(client):
    client.force_login(make_user("vera", "viewer"))

    for words, add in [("Add a site", fleet.make_site), ("Add an Ironic", fleet.make_ironic), ("Add the first", list)]:
        assert words not in client.get("/hosts/").text
        add()


def test_forgetting_says_that_protection_does_not_stop_it(admin_client):
    guarded, plain = fleet.make_host("db-1", protected=True), fleet.make_host("web-1")

    assert "1 of them is protected" in admin_client.get("/hosts/bulk/forget/?matching=").text
    assert "It is protected" in admin_client.get(f"/hosts/{guarded.pk}/forget/").text
    assert "protected" not in admin_client.get(f"/hosts/bulk/forget/?host={plain.pk}").text
