"""Allocations and the fleet's capacity, through the API, the pages and the metrics."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection, transaction
from django.utils import timezone

from inventory.base.errors import Conflict
from inventory.models import Allocation, Drift, Event, Host, Operation, Restore
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import request_batch
from inventory.services.capacity.allocations import create_allocation, expire_allocations
from inventory.services.capacity.usage import capacity_of
from inventory.services.clusters import free_hosts as fitness
from inventory.services.hosts.host_counts import CountableHosts
from inventory.services.hosts.host_records import all_hosts, lock_host
from tests.support.builders import fleet
from tests.support.builders.shown_clusters import HARDWARE, free_hosts, reserved
from tests.support.web.clients import client_for, problem
from tests.support.web.metrics import scrape
from tests.support.web.pages import send, untouched
from workflows.runtime.expiry import keep_expiring
from workflows.runtime.threads import Threads

LIST, ONE = "/api/v1/allocations/", "/api/v1/allocations/ml/"
ML = {"name": "ml", "selector": "site=ams", "count": 3}
WITH_GPUS = HARDWARE | {"product": "G1", "accelerators": [{"kind": "gpu"}, {"kind": "gpu"}, {"kind": "other"}]}


def allocate(api, **fields):
    return api.post(LIST, ML | fields, format="json")


def racks():
    return sorted(Counter(Host.objects.exclude(allocation=None).values_list("failure_domain", flat=True)).values())


def make_due():
    Allocation.objects.update(expires=timezone.now() - timedelta(seconds=1))


def in_thread(work):
    def run(*args):
        try:
            return work(*args)
        except Conflict:
            return None
        finally:
            connection.close()

    return run


def test_an_allocation_takes_free_hosts_that_match_and_names_itself_on_them(api):
    hosts = free_hosts()
    for host in hosts[3:]:
        fleet.observe_host(host, hardware=WITH_GPUS)
    fleet.observe_host(hosts[3], maintenance=True)

    refused = problem(allocate(api, selector="gpus>=2"), 409, "placement_refused")["detail"]
    assert "needs 3 and found 2, so it is short by 1" in refused and "1 host, which is in maintenance" in refused
    assert not Allocation.objects.exists() and not racks()

    made = allocate(api, selector="gpus>=2", count=2, owner="research").json()
    assert (made["hosts"], made["owner"]) == ([str(host.pk) for host in hosts[4:]], "research")
    assert made == api.get(ONE).json() == api.patch(ONE, made, format="json").json()
    listed = api.get("/api/v1/hosts/?selector=allocation=ml").json()["results"]
    assert [(host["id"], host["allocation"]) for host in listed] == [(each, "ml") for each in made["hosts"]]
    assert not Operation.objects.exists()


@pytest.mark.parametrize(
    "fields",
    [{"selector": "colour=red"}, {"count": 0}, {"expires": "2001-01-01T00:00:00Z"}, {"spread": "wide"}],
    ids=str,
)
def test_a_mistake_is_named(api, fields):
    assert problem(allocate(api, **fields), 400)["errors"].keys() == fields.keys()


def test_a_strict_spread_is_even_or_refused(api):
    for host in free_hosts()[:2]:
        fleet.observe_host(host, state="provisioned")
    assert "1 in ams/rack-1" in problem(allocate(api, spread="strict"), 409)["detail"]
    assert allocate(api, spread="best_effort", count=2).status_code == 201
    assert racks() == [1, 1]


def test_a_new_count_keeps_the_spread_and_the_running_hosts(api):
    free_hosts()
    first = allocate(api, spread="strict", count=2).json()["hosts"]
    Host.objects.filter(pk__in=first).update(state="provisioned")
    assert len(api.patch(ONE, {"count": 3}).json()["hosts"]) == 3 and racks() == [1, 1, 1]
    assert "2 of its hosts are running" in problem(api.patch(ONE, {"count": 1}), 409)["detail"]
    assert api.patch(ONE, {"count": 2}).json()["hosts"] == first
    assert "selector" in problem(api.patch(ONE, {"selector": "site=fra"}), 400)["errors"]


def test_racing_allocations_and_clusters_never_share_a_host(transactional_db):
    free_hosts(racks=1, each=5)
    fleet.make_image("os")

    def take(number):
        if number % 2:
            return reserved(f"c{number}", control_plane=1, workers=1, spread="best_effort")
        return create_allocation(SYSTEM, ML | {"name": f"a{number}", "count": 2})

    with ThreadPoolExecutor(6) as pool:
        made = [each for each in pool.map(in_thread(take), range(6)) if each]
    assert len(made) >= 2 and all(each.hosts.count() == 2 for each in made if isinstance(each, Allocation))
    assert not Host.objects.exclude(cluster=None).exclude(allocation=None)


def test_a_host_that_stops_matching_while_it_is_chosen_is_passed_over(api, monkeypatch):
    first, second = free_hosts(racks=1)
    lock = fitness.lock_hosts
    monkeypatch.setattr(fitness, "lock_hosts", lambda ids: fleet.observe_host(first, power="on") and lock(ids))
    assert allocate(api, selector="power=off", count=1).json()["hosts"] == [str(second.pk)]


def test_others_do_not_get_an_allocated_host(api):
    host = free_hosts(each=1)[0]
    owner, other = client_for("ada", "operator", "ams"), client_for("bob", "operator", "ams")
    allocate(api, owner="ada")
    with pytest.raises(Conflict, match="3 hosts, each of which is in an allocation"):
        reserved()
    assert "is in an allocation" in problem(allocate(api, name="more", count=1), 409)["detail"]
    with pytest.raises(Conflict, match="allocation ml"):
        fleet.ask("retire", host)

    provision = {"kind": "provision", "host": str(host.pk), "params": {"image": "os", "skip_checks": True}}
    problem(other.post("/api/v1/operations/", provision, format="json"), 409, "reserved")
    assert owner.post("/api/v1/operations/", provision, format="json").status_code == 202
    Host.objects.update(state="provisioned", operation=None)
    adopted = {"name": "old", "machines": [{"host": str(host.pk), "role": "worker"}]}
    assert "allocation ml" in problem(api.post("/api/v1/clusters/", adopted, format="json"), 409)["detail"]


def test_an_allocation_stays_within_the_sites_of_its_operator(api):
    free_hosts(racks=1), free_hosts("fra", racks=1)
    operator = client_for("ada", "operator", "fra")
    assert "found 2" in problem(allocate(operator, selector="state=available"), 409)["detail"]
    problem(allocate(operator, selector="site in (ams,fra)", count=1), 403)
    allocate(api, selector="state=available")
    assert operator.get(LIST).json()["results"] == []
    problem(operator.delete(ONE), 404)
    assert [row["site"] for row in operator.get("/api/v1/capacity/").json()["results"]] == ["fra"]
    assert not [series for series in scrape(operator) if series.startswith("capacity") and " ams " in series]


@pytest.mark.parametrize("ending", ["expiry", "deletion"])
def test_rule_1_its_end_erases_nothing_and_frees_only_idle_hosts(api, ending):
    running, failed, idle = free_hosts(each=1)
    allocate(api, expires=timezone.now() + timedelta(days=1))
    fleet.observe_host(running, state="provisioned", power="on"), fleet.observe_host(failed, state="failed")
    expire_allocations()
    assert racks() == [1, 1, 1]

    if ending == "expiry":
        make_due()
        expire_allocations(), expire_allocations()
        ended = api.get(ONE).json()
        assert (ended["state"], ended["hosts"]) == ("expired", [])
        assert set(ended["left_running"]) == {str(running.pk), str(failed.pk)}
        assert Event.objects.filter(type="allocation.expired").count() == 1
        problem(api.patch(ONE, {"count": 1}), 409, "wrong_state")
    else:
        assert api.delete(ONE).status_code == 204

    assert not Operation.objects.exists()
    assert list(Host.objects.order_by("name").values_list("state", "power", "uncleaned", "allocation")) == [
        ("provisioned", "on", True, None),
        ("failed", "off", True, None),
        ("available", "off", False, None),
    ]
    problem(allocate(api, name="next", count=2), 409)
    assert allocate(api, name="next", count=1).json()["hosts"] == [str(idle.pk)]


def test_rule_11_the_worker_expires_an_allocation_once_none_of_its_hosts_is_locked(transactional_db):
    host = free_hosts(each=1)[0]
    create_allocation(SYSTEM, ML)
    make_due()
    with transaction.atomic(), ThreadPoolExecutor(1) as pool:
        lock_host(host.pk)
        pool.submit(in_thread(expire_allocations)).result()
    assert racks() == [1, 1, 1]

    async def until_expired(threads):
        loop = asyncio.create_task(keep_expiring(threads))
        while await threads.on_database(racks):
            await asyncio.sleep(0.02)
        loop.cancel()

    threads = Threads()
    try:
        asyncio.run(asyncio.wait_for(until_expired(threads), 60))
    finally:
        threads.close()
    assert Allocation.objects.get().state == "expired"


def test_nothing_expires_until_a_restore_is_accepted(api):
    free_hosts(each=1)
    allocate(api)
    make_due()
    Restore.objects.create(backup_taken_at=timezone.now(), closed_operations=0, uncompared=[])
    expire_allocations()
    assert racks() == [1, 1, 1]


def test_rule_9_the_hosts_counted_as_free_are_those_that_placement_would_take(db):
    flags = ("marked_running", "uncleaned", "maintenance", "protected", "agent_only")
    faults = [{flag: True} for flag in flags] + [{"state": state} for state in ("new", "enrolled", "failed", "retired")]
    faults += [{"managed": False}, {"error_code": "failed"}, {"health_problems": [{"kind": "power_fault"}]}]
    free, busy, queued, drifted, *others = free_hosts(racks=1, each=len(faults) + 6)
    fleet.make_ironic("silent")
    faults += [{"twin": free}, {"ironic": fleet.observe_ironic("silent", failing_since=timezone.now())}]
    fleet.ask("inspect", busy)
    request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(queued.pk)]})
    Drift.objects.create(ironic=free.ironic, host=drifted, node_uuid=drifted.pk, kind="changed", detail="It differs.")
    for host, fault in zip(others, faults, strict=True):
        Host.objects.filter(pk=host.pk).update(**fault)

    assert [each.name for each in fitness.candidates_among(all_hosts()) if not each.unfit] == [free.name]
    assert [(row.free.hosts, row.stale) for row in capacity_of(CountableHosts.visible_to(SYSTEM))] == [(1, 1)]


def test_capacity_is_counted_by_site_and_model(api, admin_client, django_assert_num_queries):
    hosts = free_hosts()
    for host in hosts[:5]:
        fleet.observe_host(host, hardware=WITH_GPUS)
    allocate(api, count=2)
    fleet.observe_host(hosts[0], state="provisioned"), fleet.observe_host(hosts[2], state="failed")
    fleet.make_host("bare")

    model, unknown = api.get("/api/v1/capacity/").json()["results"]
    assert [model[use]["hosts"] for use in ("free", "reserved", "used", "unavailable", "total")] == [2, 1, 1, 1, 5]
    assert model["free"] == {"hosts": 2, "cores": 128, "memory_mb": 524288, "gpus": 4}
    assert [(row["model"], row["uninspected"], row["gpus_unknown"]) for row in (model, unknown)] == [
        ("G1", 0, 0),
        (None, 1, 2),
    ]
    metrics = scrape(api)
    assert (metrics["capacity_gpus G1 ams used"], metrics["capacity_hosts unknown ams used"]) == (2, 0)
    assert (metrics["capacity_memory_bytes G1 ams free"], metrics["capacity_cores G1 ams free"]) == (2**39, 128)
    assert admin_client.get("/capacity/").context["fleet"].free.hosts == 3
    assert admin_client.get("/capacity/?selector=gpus>0").context["fleet"].free.hosts == 2
    assert "colour" in admin_client.get("/capacity/?selector=colour=red").text
    with django_assert_num_queries(3):
        capacity_of(CountableHosts.visible_to(SYSTEM))


def test_the_pages_create_edit_and_delete_an_allocation(admin_client):
    host = free_hosts(each=1)[0]
    refused = admin_client.post("/add/allocation/", ML | {"count": 4})
    assert refused.status_code == 409 and "short by 1" in refused.text
    expires = (timezone.now() + timedelta(days=2)).replace(second=30, microsecond=0)
    made = admin_client.post("/add/allocation/", ML | {"owner": "<b>", "expires": expires.isoformat()}, follow=True)
    assert host.name in made.text and "&lt;b&gt;" in made.text
    assert 'href="/allocations/ml/"' in admin_client.get(f"/hosts/{host.pk}/").text

    admin_client.post("/allocations/ml/edit/", untouched(admin_client, "/allocations/ml/edit/") | {"count": 2})
    assert (racks(), Allocation.objects.get().expires) == ([1, 1], expires)
    fleet.observe_host(host, state="provisioned")
    make_due()
    expire_allocations()
    assert [each.name for each in admin_client.get("/allocations/ml/").context["hosts"]] == [host.name]
    assert "Expired" in admin_client.get("/allocations/").text
    assert send(admin_client, "/allocations/ml/delete/").url == "/allocations/" and not Allocation.objects.exists()
