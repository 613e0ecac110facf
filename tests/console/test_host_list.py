"""The host list's columns, saved views, selector suggestions and long selections."""

from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from console.host_list_query import COLUMNS
from inventory.models import Batch, Host, SavedView
from inventory.services.accounts import saved_views
from tests.support.builders import fleet, profiled
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.builders.troubled_fleet import troubled_site
from tests.support.web.clients import client_for, make_user, problem
from tests.support.web.pages import previewed, send

VIEWS = "/api/v1/saved-views/"
HARDWARE = {"product": "Compute C1", "memory_mb": 262144}


@pytest.fixture
def console(db, client):
    client.force_login(make_user("olga", "operator"))
    return client


def furnished(number):
    interfaces = [{"name": "eth0", "type": "ethernet", "addresses": [{"address": f"192.0.2.{number}/24"}]}]
    facts = {"hardware": HARDWARE, "labels": {"role": "<b>db"}, "image_name": "debian-12", "interfaces": interfaces}
    return fleet.make_host(f"web-{number}", **facts)


def test_chosen_columns_show_their_values_and_cost_no_query_a_row(console):
    def shown():
        # The first request after a change also numbers its events.
        console.get("/hosts/")
        with CaptureQueriesContext(connection) as queries:
            return console.get("/hosts/", {"columns": ",".join(COLUMNS)}).text, len(queries)

    profiled.profile("gold", selector="memory_gb>=256")
    furnished(1)
    text, for_one = shown()
    for number in range(2, 8):
        furnished(number)

    for value in ("Compute C1", "256 GiB", "192.0.2.1", "role=&lt;b&gt;db", "debian-12", "gold"):
        assert f">{value}" in text.replace("\xa0", " ").partition("<tbody>")[2]
    assert shown()[1] == for_one


def test_the_address_names_the_columns_before_the_cookie_does(console):
    console.cookies["host_columns"] = "model"
    assert console.get("/hosts/").context["columns"] == ["model"]
    assert console.get("/hosts/?columns=none").context["columns"] == []
    refused = console.get("/hosts/?columns=colour")
    assert refused.status_code == 400 and "Join some of power" in refused.text

    console.cookies["host_columns"] = "colour"
    assert console.get("/hosts/").context["columns"] == ["power", "site", "ironic", "hardware"]


def test_old_data_says_so_whichever_columns_are_chosen(console):
    troubled_site()
    assert "last known <time" in console.get("/hosts/?columns=power").text.partition("<tbody>")[2]


def test_a_viewer_keeps_views_that_not_even_an_admin_sees(api):
    vera = client_for("vera", "viewer")
    view = vera.post(VIEWS, {"name": "Big", "query": "?columns=model,memory&selector=cpus>=64"}, format="json").json()
    address = f"{VIEWS}{view['id']}/"

    assert view["query"] == "selector=cpus%3E%3D64&columns=model,memory"
    assert api.get(VIEWS).json()["results"] == []
    problem(api.delete(address), 404)
    assert api.post(VIEWS, {"name": "Big", "query": ""}, format="json").status_code == 201
    problem(vera.post(VIEWS, {"name": "Big", "query": ""}, format="json"), 400, "duplicate")
    assert vera.patch(address, {"name": "Large"}, format="json").json() == view | {"name": "Large"}
    assert vera.delete(address).status_code == 204
    assert SavedView.objects.get().user.username == "root"


@pytest.mark.parametrize(
    "query", ["selector=colour=red", "stat=new", "cursor=a", "sort=age", "columns=colour", "site=%00", "a&" * 2000]
)
def test_a_view_that_the_list_could_not_show_is_refused(api, query):
    assert list(problem(api.post(VIEWS, {"name": "a", "query": query}, format="json"), 400)["errors"]) == ["query"]


def test_the_console_replaces_a_view_of_the_same_name_even_at_the_limit(console, monkeypatch):
    monkeypatch.setattr(saved_views, "MAX_VIEWS", 1)
    send(console, "/host-list/views/new/", name="Mine", query="site=ams")
    saved = send(console, "/host-list/views/new/", name="Mine", query="site=fra")

    view = console.get(saved["Location"]).context["current_view"]
    assert (view.name, view.query) == ("Mine", "site=fra")
    assert "Delete one first" in send(console, "/host-list/views/new/", name="Other").text
    send(console, f"/host-list/views/{view.pk}/delete/")
    assert not SavedView.objects.exists()


def suggested(client, text):
    answer = client.get("/host-list/completions/", {"text": text}).json()
    return answer["replaces"], answer["options"]


def test_keys_and_values_are_suggested_as_a_selector_spells_them(console):
    furnished(1)
    profiled.profile("gold", selector="site=ams")
    expected = {
        "mem": ("mem", ["memory_gb>="]),
        "state in (new,failed), si": ("si", ["site="]),
        'model="a,b",lab': ("lab", ["labels."]),
        "labels.": ("labels.", ["labels.role="]),
        "labels.role!=": ("", ['"<b>db"']),
        "state notin (new, av": ("av", ["available"]),
        'model="compute c': ('"compute c', ['"Compute C1"']),
        "profile=": ("", ["gold"]),
        "site=ams": ("ams", []),
        "name=%": ("%", []),
        "colour=": ("", []),
        "cpus>": ("", []),
        "site=\t": ("", []),
        "(" * 2000: ("", []),
    }
    assert {text: suggested(console, text) for text in expected} == expected


def test_nothing_is_suggested_that_the_user_may_not_see(db, client):
    free_hosts("ams", each=1), free_hosts("fra", each=1)
    running(sites=["ams", "fra"], workers=1)
    Host.objects.filter(site__name="fra").update(labels={"secret": "a"})
    assert Host.objects.filter(site__name="ams").exclude(cluster=None).exists()
    client.force_login(make_user("vera", "viewer", "ams"))

    assert [suggested(client, text)[1] for text in ("site=", "cluster=", "labels.s")] == [["ams"], [], []]


def test_a_selection_too_long_for_an_address_feeds_a_batch_and_a_rollout(console):
    hosts = [fleet.make_host(name) for name in ("a", "b", "c")]
    ids = [hosts[0].pk, hosts[1].pk]

    def kept(dialog, ids):
        return console.post("/host-list/selection/", {"dialog": dialog, "hosts": " ".join(map(str, ids))})

    query = kept("/hosts/bulk/forget/", [*ids, *(uuid4() for _ in range(1200))])["Location"].partition("?")[2]
    console.post("/hosts/bulk/forget/", previewed(console, "forget", query) | {"typed_name": "2"})
    assert sorted(Batch.objects.get().items.values_list("subject_name", flat=True)) == ["a", "b"]
    assert console.get(kept("/rollouts/new/", ids)["Location"]).context["selected"] == 2

    assert "no longer kept" in console.get("/hosts/bulk/forget/?selection=other").text
    assert kept("//elsewhere.invalid/", ids).status_code == kept("/rollouts/new/", ["a"]).status_code == 400
