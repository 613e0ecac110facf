"""The host's page: its groups of actions, its notes, and errors that lead with their cause."""

import re
from html import unescape
from uuid import uuid4

import pytest

from inventory.models import Host
from inventory.policy.actions import HOST_ACTIONS
from tests.support.builders import fleet
from tests.support.web.clients import problem

CAUSE, QUOTED = "The image's checksum does not match.", "Image failed to verify against checksum. location: <b>"
DETAIL = f'ams-1 said: "{QUOTED}" Fix the cause, then retry.'


@pytest.fixture
def host(db):
    fleet.make_image()
    return fleet.make_host(state="available", node_state="available", ironic=fleet.make_ironic(), node_uuid=uuid4())


def groups(client, host):
    parts = re.split(r'id="(\w+)-actions"', client.get(f"/hosts/{host.pk}/").text)[1:]
    return {name: re.findall(r'id="action-(\w+)"', part) for name, part in zip(parts[::2], parts[1::2], strict=True)}


def test_power_comes_first_the_erasing_actions_are_apart_and_the_refused_are_last(admin_client, host):
    shown = groups(admin_client, host)

    assert list(shown) == ["keeping", "erasing", "refused"] and shown["keeping"][0] == "power"
    assert not any(HOST_ACTIONS[kind].erases_disks for kind in shown["keeping"])
    assert {"clean", "provision"} <= set(shown["erasing"]) and {"rebuild", "enroll"} <= set(shown["refused"])
    assert sorted(kind for kinds in shown.values() for kind in kinds) == sorted(HOST_ACTIONS)

    fleet.ask("inspect", host)
    busy = groups(admin_client, host)
    assert busy["keeping"] == ["forget"] and "erasing" not in busy


def test_notes_are_stored_shown_as_text_and_never_sent_to_the_node(api, admin_client, host):
    address, page = f"/api/v1/hosts/{host.pk}/", f"/hosts/{host.pk}/"
    assert api.get(address).json()["notes"] == "" and 'id="notes"' not in admin_client.get(page).text

    assert api.patch(address, {"notes": "DIMM <b>\nA3"}, format="json").json()["notes"] == "DIMM <b>\nA3"
    assert "DIMM &lt;b&gt;\nA3" in admin_client.get(page).text
    assert Host.objects.get().generation == host.generation
    assert list(problem(api.patch(address, {"notes": "x" * 4001}, format="json"), 400)["errors"]) == ["notes"]
    assert api.patch(address, {"notes": None}, format="json").json()["notes"] == ""


def test_the_editor_saves_notes_and_leaves_those_that_it_did_not_change(admin_client, host):
    shown = {"name": "web-1", "site": "ams", "initial-name": "web-1", "initial-site": "ams"}

    for typed, before in [("one\r\ntwo", ""), ("older\r\nwords", "older\r\nwords")]:
        saved = admin_client.post(f"/hosts/{host.pk}/edit/", shown | {"notes": typed, "initial-notes": before})
        assert saved.status_code in (302, 303) and Host.objects.get().notes == "one\ntwo"


def test_an_error_leads_with_its_cause_and_quotes_ironic_once(api, admin_client, host):
    operation = fleet.ask("provision", host, image="debian-13")
    fleet.fail_at(operation, "deploy", DETAIL)

    for address in (f"/operations/{operation.pk}/", f"/hosts/{host.pk}/", "/"):
        page = admin_client.get(address).text
        words = unescape(page)
        assert (words.count(CAUSE), words.count(QUOTED)) == (1, 1) and words.index(CAUSE) < words.index(QUOTED)
        assert QUOTED not in page
    for address in ("/operations/", "/audit/"):
        page = admin_client.get(address).text
        assert CAUSE in unescape(page) and QUOTED not in page
    for address in (f"operations/{operation.pk}/", f"hosts/{host.pk}/"):
        error = api.get(f"/api/v1/{address}").json()["error"]
        assert (error["code"], error["cause"]) == ("ironic_refused", CAUSE) and error["detail"].startswith(DETAIL)


def test_an_unknown_error_is_shown_as_it_is(api, admin_client, host):
    operation = fleet.ask("inspect", host)
    fleet.fail_at(operation, "inspect", 'ams-1 said: "Gremlins."')

    page = admin_client.get(f"/operations/{operation.pk}/").text
    assert page.count("Gremlins") == 1 and "error-cause" not in page
    assert api.get(f"/api/v1/operations/{operation.pk}/").json()["error"]["cause"] is None
