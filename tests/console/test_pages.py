from datetime import timedelta
from html import unescape
from uuid import uuid4

import pytest
from django.utils import timezone

from console.pages.common.listing import PAGE_SIZE
from inventory.models import Drift, Operation
from inventory.policy.actions import HOST_ACTIONS
from inventory.services.operations import progress
from inventory.services.scheduling import admission
from tests.support.builders import fleet
from tests.support.web.clients import make_user


@pytest.fixture
def host(db):
    fleet.make_image()
    return fleet.make_host(state="available", ironic=fleet.make_ironic(), node_uuid=uuid4(), power="on")


def names(page):
    return [row.object and row.object.name for row in page.context["listing"].rows]


def test_an_empty_installation_says_how_to_begin(admin_client):
    assert "Add a site" in admin_client.get("/hosts/").text
    assert "Nothing matches" in admin_client.get("/hosts/?q=x").text


def test_a_bad_filter_is_explained_on_the_page(admin_client):
    page = admin_client.get("/hosts/?state=gone")

    assert page.status_code == 400 and "Use one of new" in page.text


def test_the_host_list_pages_both_ways_and_counts_all_that_match(admin_client):
    for number in range(PAGE_SIZE + 2):
        fleet.make_host(f"web-{number:03}")
    first = admin_client.get("/hosts/")
    second = admin_client.get("/hosts/", {"cursor": first.context["listing"].next})
    back = admin_client.get("/hosts/", {"cursor": second.context["listing"].previous})

    assert len(names(second)) == 2 and second.context["listing"].next is None
    assert names(back) == names(first) and back.context["listing"].previous is None
    assert ("new", PAGE_SIZE + 2, False) in second.context["counts"]


def test_a_refreshed_list_keeps_the_rows_on_screen_in_their_places(admin_client):
    changed, forgotten, kept = (fleet.make_host(name) for name in "bcd")
    fleet.observe_host(changed, state="enrolled")
    fleet.ask("forget", forgotten)
    fleet.make_host("a")

    page = admin_client.get("/hosts/?state=new", headers={"Ironyard-Rows": f"{changed.pk} {forgotten.pk} {kept.pk}"})

    assert names(page) == ["b", None, "d", "a"]
    assert [row.matches for row in page.context["listing"].rows] == [False, False, True, True]


def test_pages_show_no_host_of_a_site_that_the_user_may_not_see(client, host):
    operation = fleet.ask("clean", host)
    client.force_login(make_user("vera", "operator", fleet.make_site("fra").name))

    assert names(client.get("/hosts/", headers={"Ironyard-Rows": str(host.pk)})) == [None]
    for address in (f"/hosts/{host.pk}/", f"/hosts/{host.pk}/power/", f"/operations/{operation.pk}/"):
        assert client.get(address).status_code == 404


def test_old_data_says_so(admin_client, host):
    assert "last known" not in admin_client.get("/hosts/").text
    now = timezone.now()
    fleet.observe_ironic("ams-1", status="down", failing_since=now, last_seen=now - timedelta(minutes=12))

    for address in ("/hosts/", f"/hosts/{host.pk}/"):
        page = admin_client.get(address).text
        assert "last known" in page and "12 min ago" in page


def test_text_from_outside_stays_text_and_secrets_stay_secret(admin_client, host):
    markup = "<img src=x>"
    operation = fleet.fail_at(
        fleet.ask("provision", host, image="debian-13", user_data="marker-data"), "deploy", markup
    )
    hardware = {"product": markup, "disks": [{"model": markup}], "nics": [{"switch": markup}]}
    fleet.observe_host(host, name=markup, health=markup, fault=markup, hardware=hardware, labels={"items": markup})
    Drift.objects.create(ironic=host.ironic, node_uuid=uuid4(), kind="changed", host=host, detail=markup)
    pages = ["/hosts/", f"/hosts/{host.pk}/", f"/hosts/{host.pk}/clean/", "/operations/"]

    for address in [*pages, f"/operations/{operation.pk}/", f"/operations/{operation.pk}/retry/"]:
        page = admin_client.get(address)
        assert markup not in page.text and markup in unescape(page.text)
        assert "marker-" not in page.text
        assert "script-src 'self';" in page["Content-Security-Policy"]


def test_every_action_is_shown_with_a_form_and_a_forbidden_one_says_why(admin_client, host):
    page = admin_client.get(f"/hosts/{host.pk}/").text

    assert "web-1 is available, and rebuild needs a host that is provisioned" in page
    for kind in HOST_ACTIONS:
        assert f'id="action-{kind}"' in page
        assert admin_client.get(f"/hosts/{host.pk}/{kind}/").status_code == 200


@pytest.mark.parametrize("kind", [kind for kind, action in HOST_ACTIONS.items() if action.always_erases])
def test_nothing_is_erased_until_the_hosts_name_is_typed(admin_client, host, kind):
    fleet.observe_host(host, state="failed", node_state="clean failed", hardware={"disks": [{"name": "/dev/sdq"}]})
    address, form = f"/hosts/{host.pk}/{kind}/", {"key": "k", "image": "debian-13"}

    assert "/dev/sdq" in admin_client.get(address).text
    for typed in ({}, {"typed_name": "web-2"}):
        assert list(admin_client.post(address, form | typed).context["form"].errors) == ["typed_name"]
    assert not Operation.objects.exists()
    accepted = admin_client.post(address, form | {"typed_name": "web-1"})
    assert accepted["Location"] == f"/operations/{Operation.objects.get(kind=kind).pk}/"


@pytest.mark.parametrize(
    ("kind", "form"),
    [("power", {"action": "reboot"}), ("maintenance", {"on": "false"}), ("inspect", {}), ("forget", {})],
)
def test_a_form_that_is_sent_twice_asks_once(admin_client, host, kind, form):
    address = f"/hosts/{host.pk}/{kind}/"
    key = admin_client.get(address).context["form"]["key"].value()
    first, again = (admin_client.post(address, form | {"key": key}) for _ in range(2))

    assert first["Location"] == again["Location"] == f"/operations/{Operation.objects.get().pk}/"


def test_each_mistake_is_shown_beside_its_field_and_the_input_is_kept(admin_client, host):
    form = {"key": "k", "user_data": "#cloud-config\n[oops", "root_device": '{"colour": "red"}', "meta_data": "[]"}
    page = admin_client.post(f"/hosts/{host.pk}/provision/", form)

    assert page.status_code == 400
    assert set(page.context["form"].errors) == {"image", "user_data", "root_device", "meta_data", "typed_name"}
    assert "[oops" in page.text and "colour is not a root device hint" in page.text


def test_user_data_from_a_browser_gets_unix_line_ends(admin_client, host):
    form = {"key": "k", "image": "debian-13", "typed_name": "web-1", "user_data": "#!/bin/sh\r\ntrue\r\n"}
    admin_client.post(f"/hosts/{host.pk}/provision/", form)

    assert Operation.objects.get().secret_params["params"] == {"user_data": "#!/bin/sh\ntrue\n"}


def test_user_data_can_be_a_template_whose_mistakes_are_shown_beside_it(admin_client, host):
    form = {"key": "k", "image": "debian-13", "typed_name": "web-1", "is_template": "on"}
    refused = admin_client.post(f"/hosts/{host.pk}/provision/", form | {"user_data": "{{ host.name"})
    admin_client.post(f"/hosts/{host.pk}/provision/", form | {"user_data": "{{ host.name }}"})

    assert "not valid Jinja" in refused.context["form"].errors["user_data"][0]
    assert Operation.objects.get().user_data == "web-1"


def test_a_viewer_is_told_which_role_an_action_needs(client, host):
    client.force_login(make_user("vera", "viewer"))
    refused = client.post(f"/hosts/{host.pk}/power/", {"key": "k", "action": "off"})

    assert refused.status_code == 403 and "needs the operator role" in refused.text
    assert not Operation.objects.exists()


def test_a_queued_operation_says_what_it_waits_for_and_can_be_cancelled(admin_client, host):
    fleet.observe_ironic("ams-1", status="down", status_detail="Connection refused.")
    address = f"/operations/{fleet.ask('clean', host).pk}/"
    admission.admit_queued()

    assert "Waiting for ams-1, which is down" in admin_client.get(address).text
    assert "admin cancelled it." in admin_client.post(f"{address}cancel/", {"key": "k"}, follow=True).text


def test_an_operation_shows_its_attempts_deadline_and_workflow(admin_client, host, settings):
    operation = fleet.run_steps(fleet.ask("clean", host), until="erase")
    progress.describe_step(operation.pk, "erase", error="ams-1 did not answer.")
    progress.begin_attempt(operation.pk, "erase")
    settings.TEMPORAL_UI_URL = "http://127.0.0.1:1"

    page = admin_client.get(f"/operations/{operation.pk}/").text
    for words in ("2 attempts", "deadline", "ams-1 did not answer.", f":1/namespaces/default/workflows/{operation.pk}"):
        assert words in page


def test_a_confirmation_names_the_hints_that_will_choose_the_disk(admin_client, host):
    fleet.observe_host(host, root_device={"deviceName": "/dev/sda"})
    asked = fleet.ask("provision", host, image="debian-13", root_device={"deviceName": "/dev/sdb"})
    retry = f"/operations/{fleet.fail_at(asked, 'deploy').pk}/retry/"

    assert "deviceName=/dev/sda" in admin_client.get(f"/hosts/{host.pk}/provision/").text
    assert "deviceName=/dev/sdb" in admin_client.get(retry).text


def test_retrying_an_erasure_needs_the_name_again(admin_client, host):
    address = f"/operations/{fleet.fail_at(fleet.ask('clean', host), 'erase').pk}/"

    assert "Stop Ironic's work" in unescape(admin_client.get(address).text)
    assert admin_client.post(f"{address}retry/", {"key": "k"}).status_code == 400
    assert admin_client.post(f"{address}retry/", {"key": "k", "typed_name": "web-1"}).status_code == 302
    assert Operation.objects.count() == 2
