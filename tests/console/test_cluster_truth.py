"""A cluster's pages and refusals say what the server does."""

import pytest

from inventory.base.errors import Conflict
from inventory.models import Cluster, Host, Machine
from inventory.policy.access import SYSTEM
from inventory.policy.clusters.quorum import quorum_refusal
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders import fleet
from tests.support.builders.clustered import ask, hosts_of
from tests.support.builders.shown_clusters import free_hosts, reserved, running


def test_a_refused_placement_gives_the_true_reason_in_whole_english(db):
    first, *others = free_hosts(each=1)
    Host.objects.filter(pk=first.pk).update(state="enrolled")
    Host.objects.filter(pk__in=[host.pk for host in others]).update(state="new", ironic=None)

    with pytest.raises(Conflict) as refused:
        reserved()

    assert "2 hosts, each of which is not enrolled; 1 host, which is not cleaned." in refused.value.detail


def test_an_erased_control_plane_host_still_counts_on_every_page(admin_client):
    free_hosts()
    erased = hosts_of(running(), "control_plane")[0]
    Host.objects.filter(pk=erased.pk).update(state="available")
    Machine.objects.filter(host=erased).update(joined=False)

    assert "It needs 2 of 3" in admin_client.get("/clusters/edge/").text
    assert "2 of 3" in admin_client.get("/clusters/").text
    assert "2 of its 3 control-plane machines are up" in admin_client.get("/").text


def test_the_page_the_api_and_the_guard_count_forgotten_members_alike(api, admin_client):
    free_hosts(racks=5, each=1)
    *gone, kept, _, _ = hosts_of(running(control_plane=5), "control_plane")
    Host.objects.filter(pk__in=[host.pk for host in gone]).delete()

    assert "of its 5 control-plane machines, and its quorum is 3" in quorum_refusal(kept, "rebuild", {}).detail
    assert api.get("/api/v1/clusters/edge/").json()["standing"]["quorum"] == 3
    assert "It needs 3 of 5" in admin_client.get("/clusters/edge/").text
    assert "is one machine from losing its quorum" in admin_client.get("/").text


def test_a_replacement_that_has_not_joined_does_not_raise_the_quorum(api):
    free_hosts()
    cluster = running()
    ask("replace_machine", cluster, host=str(hosts_of(cluster, "control_plane")[0].pk))

    assert api.get("/api/v1/clusters/edge/").json()["standing"]["quorum"] == 2


@pytest.mark.parametrize("provisioned", [0, 1])
def test_cancelling_a_scale_gives_back_what_it_has_not_used(db, django_capture_on_commit_callbacks, provisioned):
    free_hosts(each=3)
    cluster = running(workers=0)
    scale = ask("scale_cluster", cluster, control_plane=5, workers=3)
    for host in hosts_of(cluster, "worker")[:provisioned]:
        fleet.observe_host(host, state="provisioned")

    with django_capture_on_commit_callbacks(execute=True):
        cancel_operation(SYSTEM, scale.pk)

    cluster = Cluster.objects.get()
    assert (cluster.control_plane, cluster.workers, cluster.hosts.count()) == (3, provisioned, 3 + provisioned)


def test_cancelling_a_shrink_restores_the_count(db, django_capture_on_commit_callbacks):
    free_hosts()
    cluster = running(workers=3)
    scale = ask("scale_cluster", cluster, workers=0, release=[str(host.pk) for host in hosts_of(cluster, "worker")])

    with django_capture_on_commit_callbacks(execute=True):
        cancel_operation(SYSTEM, scale.pk)

    assert (Cluster.objects.get().workers, cluster.hosts.count()) == (3, 6)
