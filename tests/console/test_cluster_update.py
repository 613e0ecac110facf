"""Updating a cluster through the API and from its page."""

import pytest

from inventory.models import Machine, Rollout
from tests.support.builders.shown_clusters import confirm, free_hosts
from tests.support.builders.updated_clusters import edit, new_image, written
from tests.support.web.clients import problem

API, DIALOG = "/api/v1/clusters/edge/update/", "/clusters/edge/update/"
CONSENT = {"rebuild_control_plane": True}


@pytest.fixture(autouse=True)
def edge(db):
    free_hosts()
    written()
    return new_image()


def test_the_api_counts_the_outdated_shows_a_dry_run_and_starts_the_same_waves(api):
    cluster = api.get("/api/v1/clusters/edge/").json()
    assert cluster["updates"] == {"current": 0, "outdated": 6, "unknown": 0}
    assert [cluster["machines"][0][field] for field in ("outdated_by", "template_version")] == [["image"], 1]
    problem(api.post(API), 409, "protected")
    assert list(problem(api.post(API, {"rebuild_controlplane": True}, format="json"), 400)["errors"])

    planned = api.post(API, CONSENT | {"dry_run": True}, format="json")
    assert planned.status_code == 200 and not Rollout.objects.exists()

    started = api.post(API, CONSENT, format="json")
    rollout = api.get(started["Location"]).json()
    assert started.status_code == 202 and rollout["updates_cluster"] and rollout["params"] == {"image": "os-2"}
    assert [wave["name"] for wave in rollout["waves"]] == [wave["name"] for wave in planned.json()["waves"]]
    assert "marker" not in planned.text + started.text + str(list(Rollout.objects.get().hosts.values()))


def test_the_dialog_needs_the_name_the_consent_and_the_plan_that_it_showed(admin_client):
    assert "6 of its 6 machines are outdated" in admin_client.get("/clusters/edge/").text
    shown, ticked = admin_client.get(DIALOG), {"typed_name": "edge", "rebuild_control_plane": "on"}
    assert confirm(admin_client, shown, rebuild_control_plane="on").status_code == 400
    assert "Tick this" in confirm(admin_client, shown, typed_name="edge").text
    edit(worker_user_data="another")
    assert confirm(admin_client, shown, **ticked).status_code == 409 and not Rollout.objects.exists()

    shown = admin_client.get(DIALOG + "?max_unavailable=2&force=on")
    first, second = (confirm(admin_client, shown, **ticked) for _ in range(2))

    rollout = Rollout.objects.get()
    assert (rollout.max_unavailable, rollout.drain, rollout.approve) == (2, {"force": True}, "canary")
    assert first["Location"] == second["Location"] and first["Location"] in admin_client.get("/clusters/edge/").text


def test_rule_9_the_page_says_that_it_has_no_record_and_the_dialog_names_the_box_to_tick(admin_client):
    edit(image="os")
    Machine.objects.update(image_digest="", template_digest="", template_version=None)

    page = admin_client.get("/clusters/edge/").text
    assert "no record of what 6 machines were written with" in page and "are outdated" not in page
    assert 'tick "Include machines with no record"' in admin_client.get(DIALOG).context["refusal"]
