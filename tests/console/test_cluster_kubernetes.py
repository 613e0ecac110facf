"""What the console and the API show of a cluster's Nodes, and how they take its kubeconfig."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from inventory.models import Cluster, ClusterConnection, ConnectionStatus
from inventory.policy.access import SYSTEM
from inventory.services.accounts import user_accounts
from inventory.workload import observations
from inventory.workload.matching import Matches
from inventory.workload.nodes import KubeNode
from tests.support.builders.clustered import ask, hosts_of
from tests.support.builders.kubelets import KUBECONFIG
from tests.support.builders.shown_clusters import confirm, free_hosts, running

PAGE, FORM = "/clusters/edge/", "/clusters/edge/kubeconfig/"


@pytest.fixture(autouse=True)
def hosts(db):
    free_hosts()


def observed():
    made = running(workers=3, kubeconfig=KUBECONFIG, approve_certificates=True)
    *linked, _ = hosts_of(made, "control_plane") + hosts_of(made, "worker")
    nodes = [KubeNode(host.name, ready=True) for host in linked]
    nodes[1] = KubeNode("cp-2", cause="Kubelet stopped posting node status.")
    matches = Matches({str(host.pk): (node, "name") for host, node in zip(linked, nodes, strict=True)})
    request = {"metadata": {"name": "csr-1", "creationTimestamp": "2026-01-01T00:00:00Z"}, "spec": {"username": "<b>"}}
    fields = observations.node_fields(made.kubernetes, [*nodes, KubeNode("stranger")], matches)
    fields |= observations.certificate_fields([(request, "Its signature is not valid.")])
    observations.record(made.kubernetes, ConnectionStatus.UP, last_seen=timezone.now(), **fields)
    return made


def test_the_page_shows_readiness_and_pending_requests_and_says_when_they_are_old(admin_client):
    made = observed()
    text = admin_client.get(PAGE).text
    shown = ("Node Ready", "Node cp-2 not Ready", "No Node", "stopped posting", "Node stranger", "none to spare")
    assert all(each in text for each in (*shown, "Its signature is not valid.", "from &lt;b&gt;", "skips TLS"))
    assert "last known" not in text and "marker-token" not in text

    ClusterConnection.objects.update(last_seen=timezone.now() - timedelta(minutes=5))
    text = admin_client.get(PAGE).text
    assert "Node Ready, last known" in text and "Check that a worker runs" in text
    observations.record(made.kubernetes, ConnectionStatus.DOWN, "The API server cannot be reached.")
    assert "cannot be reached" in admin_client.get(PAGE).text


def test_the_form_never_sends_a_kubeconfig_back_and_works_during_an_operation(admin_client):
    made = running()
    refused = confirm(admin_client, admin_client.get(FORM), kubeconfig=KUBECONFIG.replace("https:", "ftp:"))
    assert refused.status_code == 400 and "Its server is not" in refused.text and "marker-token" not in refused.text

    ask("start_cluster", made)
    confirm(admin_client, admin_client.get(FORM), kubeconfig=KUBECONFIG)
    confirm(admin_client, admin_client.get(FORM), kubeconfig="", approve_certificates="on")
    assert (Cluster.objects.get().kubeconfig, Cluster.objects.get().approve_certificates) == (KUBECONFIG, True)
    assert confirm(admin_client, admin_client.get(FORM), remove="on").status_code == 409
    Cluster.objects.update(operation=None)
    confirm(admin_client, admin_client.get(FORM), remove="on", approve_certificates="on")
    assert not Cluster.objects.get().kubernetes and not Cluster.objects.get().approve_certificates


def test_an_operator_is_told_that_it_takes_an_admin(client):
    running()
    user_accounts.create_user(SYSTEM, {"username": "op", "grants": [{"role": "operator", "site": None}]})
    client.force_login(User.objects.get(username="op"))
    assert "needs the admin role" in client.get(FORM).text
    assert client.post(FORM, {"kubeconfig": KUBECONFIG}).status_code == 403
    assert not Cluster.objects.get().kubernetes
