"""The quick ways to find hosts."""

import pytest
from django.db import connection

from inventory.models import Host
from inventory.models.search import found_by
from tests.support.builders import fleet
from tests.support.web.clients import client_for, problem

BRIEF = ("id", "name", "site", "ironic", "node_uuid", "state", "power", "stale")


@pytest.fixture
def wanted(db):
    observed = {"macs": ["0c:c4:7a:11:22:33"], "serial": "7XK2_QM%3", "power": "on", "state": "available"}
    fleet.make_host("other", "fra", {"boot_mac": "52:54:00:00:00:01"}, serial="7XK2AQMB3")
    return fleet.make_host("wanted", "ams", {"boot_mac": "52:54:00:ab:cd:ef"}, ironic=fleet.make_ironic(), **observed)


def names(client, path, **query):
    return [host["name"] for host in client.get(f"/api/v1/hosts/{path}", query).json()["results"]]


def test_a_lookup_takes_a_whole_mac_in_any_spelling_or_a_whole_serial_number(api, wanted):
    fleet.make_host("without-a-mac", "ams", {"boot_mac": None})
    for query in ({"mac": "52-54-00-AB-CD-EF"}, {"mac": " 0cc4.7a11.2233"}, {"serial": "7xk2_qm%3"}):
        assert names(api, "lookup/", **query) == ["wanted"], query
    for query in ({"mac": "52:54:00:ab:cd:00"}, {"mac": "00:00:00:00:00:00"}, {"serial": "7XK2"}, {"serial": "%"}):
        assert names(api, "lookup/", **query) == [], query


@pytest.mark.parametrize("query", ["", "mac=ab:cd", "mac=52:54:00:ab:cd:ef&serial=1"])
def test_a_lookup_says_what_it_needs(api, query):
    assert problem(api.get(f"/api/v1/hosts/lookup/?{query}"), 400, "invalid")["errors"]["mac"]


def test_rule_8_a_summary_agrees_with_the_whole_host_and_says_when_it_is_stale(api, wanted):
    for observed, stale in (({}, False), ({"last_seen": None}, True)):
        fleet.observe_ironic("ams-1", **observed)
        whole = [{key: host[key] for key in BRIEF} for host in api.get("/api/v1/hosts/").json()["results"]]

        assert [host["stale"] for host in whole] == [False, stale]
        assert api.get("/api/v1/hosts/summaries/").json()["results"] == whole
        assert api.get("/api/v1/hosts/lookup/", {"serial": wanted.serial}).json()["results"] == whole[1:]


def test_summaries_are_filtered_and_paged_as_hosts_are(api, wanted):
    first = api.get("/api/v1/hosts/summaries/?limit=1").json()

    assert [page["results"][0]["name"] for page in (first, api.get(first["next"]).json())] == ["other", "wanted"]
    assert names(api, "summaries/", state="available") == ["wanted"]


def test_neither_shows_a_host_of_another_site(wanted):
    outsider = client_for("fred", "viewer", "fra")

    assert (names(outsider, "summaries/"), names(outsider, "lookup/", mac=wanted.boot_mac)) == (["other"], [])


def test_a_search_can_use_its_index_and_takes_wildcards_as_they_are(wanted):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")

    assert "host_by_words" in found_by(Host.objects.all(), "0CC4.7A11").explain()
    assert [host.name for host in found_by(Host.objects.all(), "k2_qm%")] == ["wanted"]
