"""Profiles and compliance, through the API and the pages."""

import re
from datetime import timedelta
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from inventory.models import BiosRegistry, Event, Operation, Profile, Reading
from inventory.policy.access import SYSTEM
from inventory.services.hosts.readings import Found, hosts_due, store_reading, store_reading_if_unchanged
from inventory.services.imports import host_import
from tests.support.builders import fleet
from tests.support.builders.files import row, table
from tests.support.builders.profiled import FIRMWARE, MIRROR, profile, read
from tests.support.web.clients import client_for, make_user, problem
from tests.support.web.pages import send, untouched

R650 = {"manufacturer": "Dell Inc.", "product": "PowerEdge R650"}


def worker(name="web-1", site="ams", **observed):
    return fleet.make_host(name, site, {"labels": {"role": "worker"}}, **{"hardware": R650} | observed)


def shown(api, host):
    body = api.get(f"/api/v1/hosts/{host.pk}/").json()
    return body["profile"], body["profile_source"], body["compliance"]


def patch(api, path, **fields):
    response = api.patch(f"/api/v1/{path}/", fields, format="json")
    assert response.status_code == 200, response.content
    return response.json()


def listed(api, query):
    return [host["name"] for host in api.get(f"/api/v1/hosts/?{query}").json()["results"]]


@pytest.fixture
def admin(client, db):
    client.force_login(make_user("ada", "admin"))
    return client


def test_a_profile_is_given_back_as_it_was_sent_and_each_part_is_replaced_alone(api):
    sent = {"name": "p", "selector": "site=ams", "raid": MIRROR, "bios": {"A": 1, "B": True, "C": "x"}}
    sent |= {"firmware": FIRMWARE, "burn_in": {"cpu_seconds": 60}}

    assert api.post("/api/v1/profiles/", sent, format="json").json() == sent
    assert patch(api, "profiles/p", **sent) == sent
    assert patch(api, "profiles/p", raid=None, bios=None) == sent | {"raid": None, "bios": {}}
    assert patch(api, "profiles/p", raid={"logical_disks": []})["raid"] == {"logical_disks": []}
    for bad in ({"selector": "colour=red"}, {"selector": "profile=p"}, {"name": "p"}):
        assert list(problem(api.post("/api/v1/profiles/", {"name": "q"} | bad, format="json"), 400)["errors"]) == [*bad]


def test_rule_6_the_signature_of_a_firmware_url_is_not_kept_in_events(api):
    profile()
    patch(api, "profiles/compute", firmware=[FIRMWARE[0] | {"version": "3"}])
    api.delete("/api/v1/profiles/compute/")

    events = client_for("vera", "viewer", fleet.make_site().name).get("/api/v1/events/?object=profile")
    assert [each["type"] for each in events.json()["results"]] == [
        f"profile.{v}" for v in ("created", "edited", "deleted")
    ]
    assert "marker" not in events.text and "bios.bin?" in events.text


def test_rule_1_compliance_follows_each_change_and_none_touches_a_machine(api):
    host = worker()
    assert shown(api, host) == (None, None, None)
    profile(selector="labels.role=worker,site=ams,state=new,model=PowerEdge R650")
    assert shown(api, host) == ("compute", "selector", "unknown")
    read(host)
    assert shown(api, host)[2] == Event.objects.last().data["compliance"] == "compliant"
    patch(api, "profiles/compute", bios={"Sriov": False})
    assert shown(api, host)[2] == "differs"
    read(host, sriov="Disabled")
    assert shown(api, host)[2] == "compliant"

    assert patch(api, f"hosts/{host.pk}", labels={})["profile"] is None
    assert patch(api, f"hosts/{host.pk}", labels={"role": "worker"})["compliance"] == "compliant"
    for away, back in ({"state": "enrolled"}, {"state": "new"}), ({"hardware": None}, {"hardware": R650}):
        assert shown(api, fleet.observe_host(host, **away))[0] is None
        assert shown(api, fleet.observe_host(host, **back))[0] == "compute"
    patch(api, "sites/ams", name="lon")
    assert shown(api, host) == (None, None, None)
    assert not Operation.objects.exists()


def test_two_matches_are_both_named_and_neither_is_chosen(api, admin):
    host, _ = worker(), fleet.make_host("other")
    profile("a", selector="labels.role=worker")
    profile("b", selector="model=PowerEdge R650")

    assert shown(api, host) == (None, "conflict", None)
    assert api.get(f"/api/v1/hosts/{host.pk}/").json()["matching_profiles"] == ["a", "b"]
    assert (listed(api, "profile_conflict=true"), listed(api, "profile_conflict=false")) == (["web-1"], ["other"])
    assert listed(api, "profile=a") == listed(api, "selector=profile in (a,b)") == []
    assert "The profiles a and b match it" in admin.get(f"/hosts/{host.pk}/").text
    assert "Several profiles match 1 host" in admin.get("/profiles/").text

    patch(api, f"hosts/{host.pk}", profile="b")

    assert shown(api, host) == ("b", "named", "unknown")
    assert Event.objects.last().changes == {"profile": {"before": None, "after": "b"}}
    assert "web-1" in problem(api.delete("/api/v1/profiles/b/"), 409, "in_use")["detail"]


def test_a_host_that_is_sent_back_does_not_come_to_name_the_profile_that_matched_it(api, admin):
    host, path = (host := worker()), f"hosts/{host.pk}"
    profile("a", selector="labels.role=worker")
    profile("b")
    as_read = api.get(f"/api/v1/{path}/").json()

    assert patch(api, path, **as_read | {"protected": True})["profile_source"] == "selector"
    assert patch(api, path, profile="a", profile_source="selector")["profile_source"] == "selector"
    admin.post(f"/{path}/edit/", untouched(admin, f"/{path}/edit/") | {"name": "web-2"})
    assert patch(api, path, labels={}).items() >= {"name": "web-2", "profile": None}.items()
    # The copy is out of date by now.
    assert patch(api, path, **as_read | {"labels": {}})["profile"] is None

    assert patch(api, path, **as_read | {"profile": "b"})["profile"] == "b"
    assert patch(api, path, profile="a")["profile_source"] == "named"
    admin.post(f"/{path}/edit/", untouched(admin, f"/{path}/edit/") | {"profile": ""})
    assert shown(api, host) == ("a", "selector", "unknown")


def test_the_fleet_is_counted_by_model_and_version_and_each_count_links_to_its_hosts(api, admin):
    for name, fields in {
        "ok": {},
        "old-1": {"version": "2.4.1"},
        "old-2": {"version": "2.4.1", "sriov": "Disabled"},
    }.items():
        read(worker(name), **fields)
    read(worker("no-raid"), raid=None)
    read(worker("far", "fra"), raid=())
    fleet.make_host("plain")
    profile(selector="labels.role=worker")

    dell, rest = client_for("vera", "viewer", "ams").get("/api/v1/compliance/").json()["results"]

    assert [dell[key] for key in ("model", "profile", "compliant", "differs", "unknown")] == [
        R650["product"],
        "compute",
        1,
        2,
        1,
    ]
    assert [tuple(each.values()) for each in dell["firmware"]] == [
        ("bios", "2.4.1", "2.5.0", 2),
        ("bios", "2.5.0", "2.5.0", 2),
        ("bmc", "1.10.0", None, 4),
    ]
    assert [(each["name"], each["read"], each["hosts"]) for each in dell["differences"]] == [
        ("bios", "2.4.1", 2),
        ("Sriov", "Disabled", 1),
    ]
    assert (rest["model"], rest["profile"], rest["hosts"]) == (None, None, 1)
    assert listed(api, "compliance=differs") == ["far", "old-1", "old-2"]
    assert listed(api, "compliance=compliant&compliance=unknown") == ["no-raid", "ok"]
    assert BiosRegistry.objects.count() == 1
    links = re.findall(
        r'href="/hosts/\?([^"]*selector=[^"]*)">(?:<span(?s:.*?)</span></span> )?(\d+)',
        admin.get("/compliance/?site=ams").text,
    )
    assert len(links) == 8
    assert [len(listed(api, unescape(query))) for query, _ in links] == [int(count) for _, count in links]


def test_a_profile_that_states_nothing_to_read_is_met(api):
    host = worker()
    profile(selector="site=ams", raid=None, bios={}, firmware=[], burn_in={"cpu_seconds": 1})

    assert (shown(api, host)[2], listed(api, "compliance=compliant")) == ("compliant", ["web-1"])


def test_rule_8_what_a_new_ironic_lacks_is_kept_and_shown_as_last_known(api, admin):
    host = worker(ironic=fleet.make_ironic(), epoch=1)
    profile(selector="site=ams")
    first = read(host, version="2.4.1")
    assert "last known" not in admin.get(f"/hosts/{host.pk}/").text

    store_reading(fleet.observe_host(host, epoch=2), Found(bios={"Sriov": "Enabled"}))

    report = api.get(f"/api/v1/hosts/{host.pk}/compliance/").json()
    assert [report[part]["stale"] for part in ("firmware", "bios", "raid")] == [True, False, True]
    assert (report["compliance"], report["unread"], report["raid"]["logical_disks"]) == ("differs", [], first.raid)
    assert [each["detail"] for each in report["differences"]] == ["The firmware of bios is 2.4.1, and should be 2.5.0."]
    assert Reading.objects.get().raid_read_at == first.raid_read_at
    assert "last known" in admin.get(f"/hosts/{host.pk}/").text


def test_rule_9_volumes_that_the_same_node_has_lost_are_no_longer_claimed(api):
    host = worker()
    profile(selector="site=ams")
    read(host)

    store_reading(host, None)
    assert shown(api, host)[2] == "compliant"
    read(host, raid=None)
    assert shown(api, host)[2] == "unknown"


def test_only_idle_hosts_with_no_reading_or_an_old_one_are_due_and_an_unchanged_one_makes_no_event(db):
    ironic = fleet.make_ironic()
    old, fresh, unread, busy = (worker(f"h{n}", ironic=ironic, state="enrolled") for n in range(4))
    for host in old, fresh, unread, busy:
        fleet.observe_host(host, node_uuid=host.pk)
    for host in old, fresh:
        read(host)
    Reading.objects.filter(host=old).update(checked_at=timezone.now() - timedelta(hours=25))
    fleet.ask("inspect", busy)
    assert list(hosts_due(ironic)) == [unread, old]

    events = Event.objects.count()
    read(old)
    # This copy of the host is from before its last change.
    store_reading_if_unchanged(unread, Found(bios={"A": "1"}))

    assert (list(hosts_due(ironic)), Event.objects.count()) == ([unread], events)


def test_lists_and_imports_cost_no_query_for_each_host(api, admin):
    fleet.make_site()
    profile(selector="site=ams")

    def queries(count):
        with CaptureQueriesContext(connection) as made:
            for labels in ("{}", f'{{"n": "{count}"}}'):
                rows = table(*(row(count * 10 + n, labels=labels) for n in range(count)))
                host_import.import_file(SYSTEM, rows, {"site": "ams", "dry_run": False})
            assert {host["profile"] for host in api.get("/api/v1/hosts/").json()["results"]} == {"compute"}
            assert admin.get("/compliance/").status_code == admin.get("/profiles/").status_code == 200
        return sum("inventory_profile" in each["sql"] or "inventory_reading" in each["sql"] for each in made)

    assert queries(2) == queries(9)
    assert {each.data["profile"] for each in Event.objects.filter(object="host")} == {"compute"}


def test_the_editor_takes_lines_and_leaves_alone_what_was_not_edited(api, admin):
    typed = {"name": "p", "bios": "Quiet=true\r\nDelay = 60\nTag=007", "cpu_seconds": "60"}
    typed["firmware"] = "bios U32 v2.50 (07/08/2021) http://127.0.0.1/f"

    refused = admin.post("/add/profile/", typed | {"raid": '{"logical_disks": [{"raid_level": "1"}]}'})
    assert refused.context["form"].errors == {"raid": ["In logical_disks, entry 1, size_gb: This field is required."]}
    assert admin.post("/add/profile/", typed).url == "/profiles/p/"
    made = Profile.objects.get()
    assert (made.bios, made.raid, made.burn_in) == (
        {"Quiet": True, "Delay": 60, "Tag": "007"},
        None,
        {"cpu_seconds": 60},
    )
    assert made.firmware[0]["version"] == "U32 v2.50 (07/08/2021)"

    form = untouched(admin, "/profiles/p/edit/")
    patch(api, "profiles/p", bios={"Other": "edit"}, raid=MIRROR)
    admin.post("/profiles/p/edit/", form | {"disk_seconds": "5"})

    made.refresh_from_db()
    assert (made.bios, made.raid, made.burn_in) == ({"Other": "edit"}, MIRROR, {"cpu_seconds": 60, "disk_seconds": 5})
    assert "RAID 1 of all free space" in admin.get("/profiles/p/").text
    assert send(admin, "/profiles/p/delete/").url == "/profiles/"
    assert not Profile.objects.exists()
