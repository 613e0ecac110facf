"""The counts of hosts that are alike give the same answers as reading every host, however far behind they are."""

import random
import re
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import psycopg
import pytest
from django.db import connection, transaction
from django.http import QueryDict
from django.utils import timezone

from console.countable_hosts import countable_hosts
from console.filters import HOST_FILTERS, HostFilters, filtered
from inventory.base.connections import direct_connection_params
from inventory.base.sql import run_sql
from inventory.models import ChangedHost, CountedHost, Drift, Host, HostCount, HostState, Profile, Reading, Role
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.host_facts import OLDEST_READING, fact_expressions
from inventory.policy.selectors import KEYS
from inventory.services.batches.batch_requests import request_batch
from inventory.services.capacity.usage import capacity_of
from inventory.services.hosts import host_counts
from inventory.services.hosts.compliance import fleet_compliance
from inventory.services.hosts.counting import count_changed_hosts
from inventory.services.hosts.host_counts import CountableHosts
from inventory.services.hosts.readings import compare_all_with
from tests.support.builders import fleet
from tests.support.plans import analyze, rows_handled

GPU = {"kind": "gpu"}
HARDWARE = {"manufacturer": "Acme", "product": "G1", "cpu": {"count": 8}, "memory_mb": 1024, "accelerators": []}
BIOS = {"Turbo": "On", "Sriov": "On"}
# Each makes a host differ from the plain one in a single way.
EDITS = [
    *({"state": state} for state in HostState.values),
    *({flag: True} for flag in ("maintenance", "protected", "uncleaned", "marked_running", "agent_only")),
    *({"managed": False}, {"power": "on"}, {"health": "Critical"}, {"error_code": "failed"}, {"image_name": "rhel"}),
    *({"labels": {"role": "db"}}, {"conductor_group": "g"}, {"node_has_password": True}, {"missing_secrets": ["key"]}),
    *({"health_problems": [{"kind": "power_fault", "severity": "warning"}]}, {"hardware": None}, {"ironic": None}),
    *(
        {"hardware": HARDWARE | part}
        for part in (
            *({"manufacturer": "Bolt"}, {"product": "G2"}, {"cpu": {"count": 64}}, {"memory_mb": 4096}),
            *({"disks": [{}]}, {"accelerators": [GPU]}, {"accelerators": None}),
        )
    ),
]
READINGS = [
    {"bios": BIOS | {"Turbo": "Off"}},
    {"bios": BIOS | {"Turbo": "Auto"}},
    {"bios": None},
    {"firmware": {"bios": {"current_version": "1"}}},
    {"firmware": {"bios": {"current_version": "2"}}},
]
SELECTORS = [
    *("name=h01", "site=ams", "site!=ams", "ironic in (ams-1,fra-1)", 'ironic=""', "ironic!=ams-1", "state=failed"),
    *('failure_domain=""', 'cluster=""', 'allocation=""', "image=rhel", "image!=rhel", "profile=g1", "power=unknown"),
    *("health=critical", "error=true", "model=g2", "manufacturer=bolt", "cpus>8", "memory_gb=4", "disks>0", "gpus=1"),
    "labels.role!=db",
]
QUERIES = [
    *("", "q=h0", "name=h01", "site=fra", "ironic=ams-1", "state=new", "failure_domain=r1", "cluster=c", "role=worker"),
    *("management_cluster=m", "allocation=a", "managed=false", "recoverable=false", "recoverable=true", "power=on"),
    *("conductor=c", "conductor_group=g", "health=critical", "healthy=false", "maintenance=true", "protected=true"),
    *("uncleaned=true", "image=rhel", "error=true", "label=role=db", "profile=g1", "profile_conflict=true"),
    *("compliance=differs", "compliance=unknown", "firmware=bios=1", "site=ams&site=fra"),
    *(f"selector={selector}" for selector in SELECTORS),
]


def count_all():
    while count_changed_hosts():
        pass


def add_hosts(ironic, numbers):
    plain = {"state": "available", "hardware": HARDWARE, "node_has_password": False}
    hosts = Host.objects.bulk_create(Host(name=f"h{n:02}", site=ironic.site, ironic=ironic, **plain) for n in numbers)
    now = timezone.now()
    Reading.objects.bulk_create(
        Reading(host=host, bios=BIOS | {"Tag": host.name}, bios_read_at=now - timedelta(minutes=n), checked_at=now)
        for n, host in enumerate(hosts)
    )
    return hosts


def scatter(hosts, seed):
    chosen = iter(random.Random(seed).sample(hosts, len(EDITS) + len(READINGS)))
    for edit in EDITS:
        Host.objects.filter(pk=next(chosen).pk).update(**edit)
    for edit in READINGS:
        Reading.objects.filter(pk=next(chosen).pk).update(**edit)
    for profile in Profile.objects.all():
        compare_all_with(profile)


@pytest.fixture
def hosts(db):
    ams, fra = fleet.make_ironic(), fleet.make_ironic("fra-1", site="fra")
    Profile.objects.create(name="g1", selector="model=G1", bios={"Turbo": "On"})
    Profile.objects.create(name="db", selector="labels.role=db")
    made = add_hosts(ams, range(70)) + add_hosts(fra, range(70))
    scatter(made, seed=1)
    count_all()
    return made


def assert_exact(actor=SYSTEM):
    for query in map(QueryDict, QUERIES):
        expected = Counter(filtered(HostFilters, query, actor.visible(Host.objects.all())).values_list("state"))
        assert countable_hosts(actor, query).count_by_facts("state") == expected, query
    visible = CountableHosts.visible_to(actor)
    for report in (fleet_compliance, capacity_of):
        assert report(visible) == report(replace(visible, facts=None)) != []


def test_every_filter_and_key_is_tried():
    assert {query.partition("=")[0] for query in QUERIES} >= set(HOST_FILTERS)
    assert {re.match(r"\w+", selector)[0] for selector in SELECTORS} >= set(KEYS)


def test_counts_are_exact_before_and_after_the_changes_are_counted(hosts):
    assert HostCount.objects.count() < len(hosts) / 2
    assert_exact()

    scatter(hosts, seed=2)
    Host.objects.filter(pk__in=HostCount.objects.filter(hosts__gt=1).values("example")).delete()
    add_hosts(hosts[0].ironic, range(70, 75))
    assert_exact()

    count_all()
    assert_exact()
    assert not ChangedHost.objects.exists() and CountedHost.objects.count() == Host.objects.count()


def test_a_viewer_of_one_site_counts_only_its_hosts(hosts):
    scatter(hosts, seed=3)
    assert_exact(Actor("fra", frozenset({(Role.VIEWER, hosts[-1].site_id)})))
    assert not CountableHosts.visible_to(Actor("nobody", frozenset())).count_by_facts("state")


def test_a_setting_that_a_profile_comes_to_state_tells_hosts_apart(hosts):
    Profile.objects.filter(name="g1").update(bios={"Turbo": "Never"})
    compare_all_with(Profile.objects.get(name="g1"))
    count_all()
    Profile.objects.filter(name="g1").update(bios={"Turbo": "Never", "Tag": "none"})

    (row,) = [row for row in fleet_compliance(CountableHosts.visible_to(SYSTEM)) if row.differs > 100]
    assert {each.read for each in row.differences if each.name == "Tag"} >= {host.name for host in hosts}


def test_a_profile_that_selects_by_name_is_still_counted_exactly(hosts):
    Profile.objects.create(name="one", selector="name=h07")
    assert sum(row.conflicts for row in fleet_compliance(countable_hosts(SYSTEM, QueryDict("site=ams")))) >= 1
    assert_exact()


def test_claimed_hosts_are_not_counted_as_free_with_those_that_are_like_them(db):
    ironic = fleet.make_ironic()
    busy, queued, drifted, *_ = [fleet.make_host(f"h{n}", state="available", ironic=ironic) for n in range(5)]
    count_all()
    fleet.ask("inspect", busy)
    request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(queued.pk)]})
    Drift.objects.create(ironic=ironic, host=drifted, node_uuid=drifted.pk, kind="changed", detail="It differs.")
    count_all()

    (row,) = capacity_of(CountableHosts.visible_to(SYSTEM))
    assert (row.free.hosts, row.unavailable.hosts) == (2, 3)


def test_too_many_changes_are_answered_from_the_hosts(hosts, monkeypatch):
    monkeypatch.setattr(host_counts, "MOST_CHANGES", 3)
    scatter(hosts, seed=4)
    assert_exact()


@pytest.mark.parametrize("query", ["selector=model=G1", "sort=-name", "sort=power", "sort=-ironic", "state=available"])
def test_the_list_pages_through_every_match_in_order(hosts, admin_client, monkeypatch, query):
    def walk():
        pages, cursor = [], ""
        while cursor is not None:
            listing = admin_client.get(f"/hosts/?{query}&cursor={cursor}").context["listing"]
            pages.append([row.id for row in listing.rows])
            cursor = listing.next
        back = admin_client.get(f"/hosts/?{query}&cursor={listing.previous}").context["listing"]
        assert [row.id for row in back.rows] == pages[-2] and sum(map(len, pages)) == listing.total
        return pages

    scatter(hosts, seed=5)
    Host.objects.filter(pk=hosts[0].pk).update(name="renamed")
    from_the_counts = walk()
    monkeypatch.setattr(host_counts, "MOST_CHANGES", 0)
    assert from_the_counts == walk()


def test_the_triggers_watch_every_column_that_is_counted(db):
    statement = str(Host.objects.values_list("name", OLDEST_READING, *fact_expressions().values()).query)
    for table in ("inventory_host", "inventory_reading"):
        read = set(re.findall(rf'"{table}"\."(\w+)"', statement)) - {"id", "host_id"}
        ((trigger,),) = run_sql(
            "SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgname = 'count_changed' AND tgrelid = %s::regclass",
            [table],
        )
        assert read == set(re.findall(r"\bnew\.(\w+)", trigger))


def test_a_write_that_changes_nothing_counted_adds_no_row(hosts):
    host = Host.objects.get(pk=hosts[0].pk)
    host.notes, host.version = "Moved to another shelf.", 7
    host.save()
    assert not ChangedHost.objects.exists()


def test_counting_waits_for_no_writer_and_loses_no_change_that_commits_later(transactional_db):
    first, second = add_hosts(fleet.make_ironic(), range(2))
    with psycopg.connect(**direct_connection_params()) as slow:
        slow.execute("UPDATE inventory_host SET state = 'failed' WHERE id = %s", [first.pk])
        with transaction.atomic():
            run_sql("SET LOCAL lock_timeout = 1")
            Host.objects.filter(pk=second.pk).update(state="failed")
            count_all()
    assert CountableHosts.visible_to(SYSTEM).count_by_facts("state") == {("failed",): 2}
    count_all()
    assert list(HostCount.objects.values_list("state", "hosts")) == [("failed", 2)]


@pytest.mark.slow
def test_pages_do_not_read_every_host(db, admin_client):
    Profile.objects.create(name="g1", selector="model=G1", bios={"Turbo": "Off"})
    add_hosts(fleet.make_ironic(), range(3000))
    Host.objects.update(state="provisioned")
    compare_all_with(Profile.objects.get())
    count_all()
    assert not ChangedHost.objects.exists()
    # No vacuum can remove this transaction's dead rows, which a scan of the index would count.
    run_sql("TRUNCATE inventory_changedhost")
    analyze()
    with connection.cursor() as cursor, rows_handled() as queries:
        cursor.execute("SET LOCAL random_page_cost = 1.1")
        for page in ("/", "/hosts/", "/hosts/?selector=model=G2", "/compliance/", "/capacity/", "/metrics"):
            assert admin_client.get(page).status_code == 200
    assert queries and [(rows, sql[-200:]) for rows, sql in queries if rows > 1000] == []
