"""Reading a cluster's templates back, through the API and on its page."""

import pytest

from inventory.models import EarlierTemplates, Event
from tests.support.builders.shown_clusters import free_hosts
from tests.support.builders.updated_clusters import edit, written
from tests.support.web.clients import client_for, make_user, problem

API, PAGE = "/api/v1/clusters/edge/templates/", "/clusters/edge/templates/"
NEW = "marker-template\n<b>join</b> {{ variables.token }}"


@pytest.fixture(autouse=True)
def edited(db):
    free_hosts()
    written()
    edit(worker_user_data=NEW, variables={"token": "marker-variable-2", "dns": []})


def readers():
    return list(Event.objects.filter(type="cluster.templates_read").values_list("actor", flat=True))


def test_rule_6_only_an_editor_reads_templates_each_reading_is_audited_and_no_variable_is_shown(api):
    problem(client_for("vera", "viewer").post(API), 403)
    reply = client_for("otto", "operator", "ams").post(API, {"compare_with": 1}, format="json")

    read = reply.json()
    assert (read["version"], read["versions"], read["variables"]) == (2, [2, 1], ["dns", "token"])
    assert read["templates"]["worker_user_data"] == NEW
    assert read["differences"] == {
        "worker_user_data": "@@ -1,2 +1,2 @@\n marker-template\n-join {{ variables.token }}\n"
        "+<b>join</b> {{ variables.token }}",
        "variables": "dns was added.\ntoken was changed.",
    }
    assert "marker-variable" not in reply.text and "no-store" in reply["Cache-Control"] and readers() == ["otto"]
    elsewhere = [api.get("/api/v1/clusters/").text, *Event.objects.values(), *EarlierTemplates.objects.values()]
    assert "marker-" not in str(elsewhere)


def test_a_version_that_is_not_kept_is_refused_with_those_that_are(api):
    assert "Use one of 2, 1." in problem(api.post(API, {"version": 7}, format="json"), 400)["errors"]["version"][0]
    assert readers() == []


def test_very_long_templates_are_not_compared_line_by_line(api):
    edit(worker_user_data="line\n" * 2001)

    assert (
        "over 2000 lines" in api.post(API, {"compare_with": 2}, format="json").json()["differences"]["worker_user_data"]
    )


def test_the_page_shows_them_only_when_an_editor_asks_and_as_text(admin_client, client):
    opened = admin_client.get(PAGE)
    assert "marker" not in opened.text and opened.context["chosen"] == {"version": "2", "compare_with": "1"}
    assert readers() == []

    shown = admin_client.post(PAGE, opened.context["chosen"])
    assert "<ins>+&lt;b&gt;join" in shown.text and "marker-variable" not in shown.text and len(readers()) == 1

    client.force_login(make_user("vera", "viewer"))
    refused = client.post(PAGE)
    assert refused.status_code == 403 and "marker" not in refused.text
