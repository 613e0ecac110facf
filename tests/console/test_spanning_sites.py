"""What spans ams and fra, for users of ams, of both, of oslo, and of no site."""

import json

import pytest
from django.test import Client

from console.live.frames import read_batch
from inventory import events
from inventory.models import Drift, Event, Operation
from inventory.policy.access import HIDDEN, SYSTEM, Actor
from inventory.services.accounts import user_accounts
from inventory.services.batches import batch_requests, cluster_phases
from tests.support.builders import fleet, managed
from tests.support.builders.clustered import ask
from tests.support.builders.shown_clusters import free_hosts, running
from tests.support.web.clients import problem

CLUSTER = "qzx-cluster"


def user_of(*sites, role="operator"):
    grants = [{"role": role, "site": fleet.make_site(site).name} for site in sites]
    user, client = user_accounts.create_user(SYSTEM, {"username": "-".join([role, *sites]), "grants": grants}), Client()
    client.force_login(user)
    client.actor = Actor.for_user(user)
    return client


def post(client, path, **body):
    return client.post(f"/api/v1/{path}/", body, content_type="application/json")


def events_for(client):
    """The API and the websocket must agree."""
    listed = client.get("/api/v1/events/?limit=1000").json()["results"]
    frame = read_batch(0).frame_for(client.actor, 0)
    assert listed == (json.loads(frame)["events"] if frame else [])
    return listed


@pytest.fixture
def guest(db):
    """A host of fra in an Ironic of ams."""
    fleet.make_ironic("ams-2")
    return fleet.make_host("guest", "fra", state="available", ironic=fleet.make_ironic("ams-1"))


@pytest.fixture
def cluster(db):
    free_hosts("ams", racks=2, each=1)
    free_hosts("fra", racks=1, each=1)
    return running(CLUSTER, sites=["ams", "fra"], spread="best_effort")


@pytest.mark.parametrize("kind", ["drain", "failover", "recover"])
def test_acting_on_an_ironic_needs_the_site_of_each_host_in_it(guest, kind):
    request = {"kind": kind, "ironic": "ams-1", "params": {} if kind == "recover" else {"target": "ams-2"}}
    local = user_of("ams")

    assert "site fra" in problem(post(local, "operations", **request), 403)["detail"]
    accepted = post(user_of("ams", "fra"), "operations", **request)
    assert accepted.status_code == 202
    Operation.objects.update(state="waiting")
    for verb in ("confirm", "cancel"):
        problem(post(local, f"operations/{accepted.json()['id']}/{verb}"), 403)


def test_so_does_changing_where_their_passwords_go(guest):
    def edit(client):
        return client.patch("/api/v1/ironics/ams-1/", {"url": "http://127.0.0.1:1/x"}, content_type="application/json")

    problem(edit(user_of("ams", role="admin")), 403)
    assert edit(user_of("ams", "fra", role="admin")).status_code == 200


def test_an_ironic_does_not_show_another_sites_host(guest):
    drift = Drift.objects.create(ironic=guest.ironic, host=guest, node_uuid=guest.pk, kind="changed", detail="guest")
    events.record(SYSTEM, "found", drift)
    local = user_of("ams")

    api = ("drift", "events", "hosts", "exports", "ironics/ams-1", "ironics/ams-1/readiness")
    for path in ("/", "/ironics/ams-1/", "/ironics/ams-1/drain/", *(f"/api/v1/{each}/" for each in api)):
        assert "guest" not in local.get(path).text, path
    assert user_of("ams", "fra").get("/api/v1/drift/").json()["results"]


def test_an_event_reaches_whoever_may_see_its_object(cluster):
    hosts = [str(host.pk) for host in cluster.hosts.all()]
    batch_requests.request_batch(SYSTEM, {"kind": "power", "hosts": hosts, "params": {"action": "on"}})
    ask("stop_cluster", cluster)
    managed.owned_host(managed.make_management(), "owned", "ams")

    def objects(*sites):
        return {event["object"] for event in events_for(user_of(*sites))} - {"site", "image", "ironic", "host"}

    assert objects("ams", "fra") == {"batch", "cluster", "operation", "bare_metal_host"}
    assert objects("ams") == objects("ams", "oslo") == {"bare_metal_host"}
    assert objects("oslo") == set()
    assert events_for(user_of()) == []


def test_a_cluster_is_named_only_to_those_who_may_open_it(cluster):
    local, both = user_of("ams"), user_of("ams", "fra")
    host = cluster.hosts.filter(site__name="ams").first()
    cluster.hosts.filter(site__name="fra").update(power="off")
    assert Event.objects.filter(object="host", data__cluster=CLUSTER).exists()

    def told(client):
        paths = ["/", "/hosts/", "/audit/", "/api/v1/hosts/", "/api/v1/exports/", f"/hosts/{host.pk}/"]
        paths += [f"/hosts/{host.pk}/power/", f"/hosts/{host.pk}/rebuild/", f"/hosts/bulk/power/?host={host.pk}"]
        texts = {path: client.get(path).text for path in paths} | {"events": json.dumps(events_for(client))}
        off = post(client, "operations", kind="power", host=str(host.pk), params={"action": "off"})
        texts["refusal"] = problem(off, 409, "quorum")["detail"]
        return {place for place, text in texts.items() if CLUSTER in text or "fra-r1" in text}

    assert told(local) == set()
    assert told(both) >= {"/hosts/", "/api/v1/hosts/", "events", "refusal"}
    assert local.get(f"/api/v1/hosts/{host.pk}/").json()["cluster"] == HIDDEN


def test_a_clusters_batch_needs_all_of_its_sites(cluster):
    operation = ask("stop_cluster", cluster)
    cluster.hosts.filter(site__name="fra").update(power="off")
    made = cluster_phases.batch_of(str(operation.pk), "stop_control_plane")

    assert made and not batch_requests.visible_batches(user_of("ams").actor)
    assert batch_requests.visible_batches(user_of("ams", "fra").actor)
