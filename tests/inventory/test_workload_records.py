"""Giving a cluster a kubeconfig."""

import json

import pytest

from inventory import events
from inventory.base.errors import Conflict, Forbidden, InvalidInput
from inventory.models import Cluster, ClusterConnection, ConnectionStatus, Event, Role, Site
from inventory.policy.access import SYSTEM, Actor
from inventory.services.clusters import cluster_records
from inventory.workload import observations
from tests.support.builders.clustered import as_running, ask, cluster, free_hosts
from tests.support.builders.kubelets import KUBECONFIG


def edit(actor=SYSTEM, **fields):
    return events.serialize(cluster_records.edit_cluster(actor, "k", fields))


@pytest.fixture(autouse=True)
def hosts(records):
    free_hosts(records)


def test_a_kubeconfig_is_checked_and_kept_secret_and_its_warnings_show():
    with pytest.raises(InvalidInput, match="would run a command"):
        cluster(kubeconfig=KUBECONFIG.replace("token: marker-token", "exec: {command: x}"))
    shown = events.serialize(cluster(kubeconfig=KUBECONFIG))
    assert "skips TLS" in shown["kubernetes"]["warnings"][0] and not shown["approve_certificates"]
    assert (shown["kubernetes"]["status"], shown["kubernetes"]["stale"]) == ("unknown", True)
    assert shown["machines"][0]["node"] == {"name": None, "ready": None, "matched_by": None, "problem": ""}

    edit(kubeconfig=KUBECONFIG.replace("marker-token", "marker-token-2"))
    assert list(Event.objects.get(type="cluster.edited").changes) == ["kubeconfig"]
    everything = [shown, *Event.objects.values(), *Cluster.objects.values(), *ClusterConnection.objects.values()]
    assert "marker-token" not in json.dumps(everything, default=str)


def test_only_an_admin_of_every_site_sets_the_kubeconfig_or_approval():
    ams, fra = Site.objects.order_by("name").values_list("pk", flat=True)
    half = Actor("half", frozenset({(Role.ADMIN, ams), (Role.OPERATOR, fra)}))
    with pytest.raises(Forbidden, match="admin role for site fra"):
        cluster(actor=half, sites=["ams", "fra"], kubeconfig=KUBECONFIG)
    cluster(sites=["ams", "fra"], kubeconfig=KUBECONFIG)
    for fields in ({"kubeconfig": f"{KUBECONFIG}\n"}, {"kubeconfig": None}, {"approve_certificates": True}):
        with pytest.raises(Forbidden):
            edit(half, **fields)
    assert edit(half, boot_seconds=5, approve_certificates=False)["kubernetes"]
    assert edit(Actor("whole", half.grants | {(Role.ADMIN, fra)}), approve_certificates=True)["approve_certificates"]


def test_approval_needs_a_kubeconfig_and_goes_with_it():
    cluster()
    with pytest.raises(InvalidInput, match="needs a kubeconfig"):
        edit(approve_certificates=True)
    edit(kubeconfig=KUBECONFIG, approve_certificates=True)
    shown = edit(kubeconfig=None)
    assert (shown["kubernetes"], shown["approve_certificates"], shown["machines"][0]["node"]) == (None, False, None)
    assert not ClusterConnection.objects.exists()


def test_what_an_earlier_kubeconfig_showed_is_dropped_even_if_it_comes_late():
    earlier = cluster(kubeconfig=KUBECONFIG, approve_certificates=True).kubernetes
    edit(kubeconfig=KUBECONFIG.replace(":1", ":2"))
    observations.record(earlier, ConnectionStatus.UP)
    assert ClusterConnection.objects.get().status == "unknown" and not observations.may_approve(earlier)


def test_a_busy_cluster_takes_another_kubeconfig_but_keeps_one():
    ask("start_cluster", as_running(cluster(kubeconfig=KUBECONFIG)))
    assert edit(kubeconfig=KUBECONFIG.replace(":1", ":2"))["kubernetes"]["server"].endswith(":2")
    for fields in ({"kubeconfig": ""}, {"kubeconfig": KUBECONFIG, "workers": 1}):
        with pytest.raises(Conflict, match="busy"):
            edit(**fields)
    assert Cluster.objects.get().operation
