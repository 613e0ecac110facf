from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from console.api.urls import router
from inventory.models import (
    Allocation,
    Batch,
    Cluster,
    Conductor,
    Drift,
    FormerHost,
    ManagementCluster,
    NetBoxSource,
    Network,
    Operation,
    Resource,
    Restore,
    SavedView,
)
from inventory.policy.access import SYSTEM
from inventory.services import images
from inventory.services.batches import batch_requests
from inventory.services.ironics import ironic_records
from inventory.services.rollouts import rollout_requests
from inventory.services.webhooks import endpoints
from tests.support.builders import fleet, profiled
from tests.support.builders.discovered import make_rule
from tests.support.builders.erased import erasure_of
from tests.support.web.clients import problem, token_for

NOT_LISTS = ("imports", "exports", "placements", "install-configs", "compliance", "capacity")
COLLECTIONS = [prefix for prefix, _, _ in router.registry if prefix not in NOT_LISTS]


def walk(api, address):
    rows = []
    while address:
        page = api.get(address).json()
        rows += page["results"]
        address = page["next"]
    return rows


def add_one_of_everything(number):
    site = f"site-{number}"
    ironic = fleet.make_ironic(f"ironic-{number}", site)
    ironic_records.edit_ironic(SYSTEM, ironic.name, {"standby": fleet.make_ironic(f"standby-{number}", site).name})
    host = fleet.make_host("same-name", site, given={"failure_domain": "r1"})
    fleet.run_steps(fleet.ask("enroll", host), until="verify")
    batch_requests.request_batch(SYSTEM, {"kind": "inspect", "hosts": [str(host.pk)]})
    Conductor.objects.create(ironic=ironic, hostname="same-name", alive=True)
    Drift.objects.create(ironic=ironic, node_uuid=uuid4(), kind="missing", host=host, detail="Gone.")
    images.edit_image(SYSTEM, fleet.make_image(f"image-{number}").name, {"mirrors": {site: "http://127.0.0.1:1/m"}})
    make_rule(f"rule-{number}", site, action="provision", image=f"image-{number}", erase_disks=True)
    FormerHost.objects.create(name="same-name", site=ironic.site, ignored=True)
    Cluster.objects.create(name=f"cluster-{number}", site_ids=[ironic.site_id])
    allocation = Allocation.objects.create(name=f"allocation-{number}", count=1, site_ids=[ironic.site_id])
    fleet.make_host("allocated", site, allocation=allocation)
    management = ManagementCluster.objects.create(name=f"management-{number}", default_site=ironic.site)
    Resource.objects.create(management_cluster=management, namespace="same-name", name="same-name")
    now = timezone.now()
    Restore.objects.create(backup_taken_at=now, accepted_at=now, closed_operations=0, uncompared=[])
    endpoints.create_webhook(SYSTEM, {"name": f"webhook-{number}", "url": "http://127.0.0.1:1/"})
    profiled.profile(f"profile-{number}", selector=f"site={site}")
    erasure_of(erased := fleet.make_host("erased", site, state="enrolled", ironic=ironic))
    rollout_requests.request_rollout(SYSTEM, {"kind": "inspect", "hosts": [str(erased.pk)]})
    Network.objects.create(name=f"network-{number}", site=ironic.site, cidr="192.0.2.0/24")
    NetBoxSource.objects.create(name=f"source-{number}", site=ironic.site, url="http://127.0.0.1:1").syncs.create()
    for user in User.objects.all():
        SavedView.objects.create(user=user, name=f"view-{number}")
    token_for(f"user-{number}", "viewer", site)


def test_paging_gives_each_row_once_even_where_names_and_times_are_equal(api):
    for number in range(7):
        add_one_of_everything(number)
    Operation.objects.update(created_at=timezone.now())
    Batch.objects.update(created_at=timezone.now())

    for collection in COLLECTIONS:
        everything = api.get(f"/api/v1/{collection}/?limit=1000").json()
        assert len(everything["results"]) >= 7 and everything["next"] is None, collection
        assert walk(api, f"/api/v1/{collection}/?limit=3") == everything["results"]


def test_paging_skips_nothing_when_the_row_at_the_cursor_is_removed(api):
    hosts = [fleet.make_host(f"web-{number}") for number in range(4)]
    first = api.get("/api/v1/hosts/?limit=2").json()
    fleet.ask("forget", hosts[1])

    assert [host["name"] for host in walk(api, first["next"])] == ["web-2", "web-3"]


def test_the_number_of_queries_of_a_list_does_not_grow_with_its_rows(api, admin_client):
    def queries():
        lists = {f"/api/v1/{name}/": api for name in COLLECTIONS} | dict.fromkeys(
            ["/hosts/", "/clusters/", "/operations/", "/inbox/rules/", "/inbox/ignored/"], admin_client
        )
        counts = {}
        for address, client in lists.items():
            client.get(address)  # this one numbers the events
            with CaptureQueriesContext(connection) as captured:
                assert client.get(address).status_code == 200
            counts[address] = len(captured)
        return counts

    add_one_of_everything(0)
    few = queries()
    for number in range(1, 5):
        add_one_of_everything(number)

    assert queries() == few


def test_hosts_are_found_by_each_filter_in_the_api_and_on_the_page(api, admin_client):
    given = {"boot_mac": "52:54:00:ab:cd:ef", "failure_domain": "r1", "bmc_address": "ipmi://192.0.2.7"}
    observed = {"macs": ["0c:c4:7a:11:22:33", "0c:c4:7a:44:55:66"], "serial": "7XK2QM3", "power": "on"}
    fleet.make_host("wanted", "ams", given, ironic=fleet.make_ironic(), state="available", managed=False, **observed)
    fleet.make_host("other", "fra", {"boot_mac": "19:20:27:00:00:01"}, power="off")
    finding = [
        *("name=wanted", "site=ams", "ironic=ams-1", "state=available", "state=failed&state=available"),
        *("failure_domain=r1", "managed=false", "power=on", "site=ams&state=&q="),
        *("q=ANTE", "q=7xk2", "q=192.0.2.7", "q=52-54-00-AB-CD-EF", "q=5254.00ab.cdef", "q=ab:cd", "q=0ABCD"),
        *("q=0CC47A445566", "q=7A:11"),
    ]

    for query in [*finding, "cluster=any", "name=want", "q=%25", "q=22330cc4", "site=nowhere"]:
        expected = ["wanted"] if query in finding else []
        assert [host["name"] for host in walk(api, f"/api/v1/hosts/?{query}")] == expected, query
        assert [row.object.name for row in admin_client.get(f"/hosts/?{query}").context["listing"].rows] == expected


def test_a_forgotten_hosts_operations_are_still_found_by_its_id(api):
    host = fleet.make_host()
    fleet.ask("enroll", fleet.make_host("other"))
    fleet.ask("enroll", host)
    fleet.ask("forget", host)

    assert [each["kind"] for each in walk(api, f"/api/v1/operations/?host={host.pk}")] == ["forget", "enroll"]
    assert [each["host"] for each in walk(api, "/api/v1/operations/?kind=enroll&state=cancelled")] == [str(host.pk)]


def test_events_are_listed_in_order_from_a_number(api):
    before = walk(api, "/api/v1/events/")[-1]["seq"]
    host = fleet.make_host()
    api.patch(f"/api/v1/hosts/{host.pk}/", {"protected": True})

    news = walk(api, f"/api/v1/events/?since={before}")
    assert [(event["seq"] - before, event["type"]) for event in news] == [
        (1, "site.created"),
        (2, "host.created"),
        (3, "host.edited"),
    ]
    assert walk(api, f"/api/v1/events/?object=host&id={host.pk}") == news[1:]
    assert walk(api, "/api/v1/events/?actor=root") == walk(api, "/api/v1/events/?type=host.edited") == news[2:]
    assert walk(api, f"/api/v1/events/?since={10**30}") == []


@pytest.mark.parametrize(
    "query",
    [
        *("hosts/?limit=0", "hosts/?limit=1001", "hosts/?limit=ten", "hosts/?cursor=!", "hosts/?cursor=é"),
        *("hosts/?state=gone", "hosts/?managed=maybe", "hosts/?power=1", "hosts/?q=%00", "operations/?host=web-1"),
        *("operations/?kind=wipe", "events/?since=-1", "events/?since=1.5", "events/?since=nan"),
    ],
)
def test_a_bad_query_is_a_field_error(api, query):
    field = query.partition("?")[2].partition("=")[0]

    assert list(problem(api.get(f"/api/v1/{query}"), 400, "invalid")["errors"]) == [field]


@pytest.mark.parametrize(
    "content", [b"7", b"[]", b'["after"]', b'["after",1,2]', b'["after","a","b"]', b'["after","\\u0000"]', b"["]
)
def test_a_cursor_that_no_list_gave_is_a_field_error(api, content):
    for collection in ("hosts", "operations", "events"):
        refused = api.get(f"/api/v1/{collection}/?cursor={urlsafe_base64_encode(content)}")
        assert list(problem(refused, 400)["errors"]) == ["cursor"]
