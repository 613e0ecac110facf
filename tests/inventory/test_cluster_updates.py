"""What an update of a cluster would do, what refuses it, and how far it overrides protection."""

import pytest

from inventory.base.errors import Conflict, Forbidden, OperationFailed
from inventory.models import Cluster, Host, Machine, Operation, Rollout
from inventory.policy.access import SYSTEM, Actor
from inventory.services.clusters import cluster_records
from inventory.services.hosts.deployments import store_deployment
from inventory.services.hosts.host_records import edit_host
from inventory.services.operations.operation_requests import request_operation
from inventory.services.operations.retry import retry_operation
from inventory.services.rollouts.cluster_updates import plan_update, request_update
from inventory.services.rollouts.places import claim
from inventory.services.rollouts.planning import plan_rollout
from inventory.services.rollouts.rollout_requests import retry_failed
from inventory.services.scheduling.batch_feed import feed_batches
from tests.support.builders.clustered import ask, hosts_of
from tests.support.builders.shown_clusters import free_hosts
from tests.support.builders.updated_clusters import deploy, edit, new_image, open_wave, states, written
from tests.support.web.clients import make_user

CONSENT = {"rebuild_control_plane": True}


@pytest.fixture
def edge(db):
    free_hosts()
    written()
    return new_image()


def waves(**options):
    return [[host.name for host in wave.hosts] for wave in plan_update(SYSTEM, "edge", options).waves]


def refused(**options):
    with pytest.raises(Conflict) as refusal:
        request_update(SYSTEM, "edge", options)
    return refusal.value.code


def first_operation():
    rollout = request_update(SYSTEM, "edge", CONSENT)
    open_wave(rollout.waves.first())
    feed_batches()
    return Operation.objects.get()


def test_the_control_plane_goes_one_at_a_time_with_a_machine_that_is_down_first_and_then_the_workers(edge):
    (first, second, third), workers = hosts_of(edge, "control_plane"), hosts_of(edge, "worker")
    Host.objects.filter(pk=third.pk).update(state="failed", image_name=None)

    planned = waves(by="site", max_unavailable=3, **CONSENT)

    assert planned == [[third.name], [first.name], [second.name], [host.name for host in workers]]
    assert waves(by="site", canary=0, workers_only=True) == planned[3:] and not Rollout.objects.exists()


def test_the_protected_control_plane_is_rebuilt_only_by_an_update_that_says_so(edge):
    plain = plan_rollout(SYSTEM, {"kind": "rebuild", "cluster": "edge", "params": {"image": "os-2"}})

    assert refused() == "protected" and [each.error.code for each in plain.refused] == ["protected"] * 3


def test_a_persons_own_protection_refuses_a_machine_of_either_role(edge):
    chosen = [hosts_of(edge, role)[0] for role in ("control_plane", "worker")]
    for host in chosen:
        edit_host(SYSTEM, host.pk, {"protected": False})
        edit_host(SYSTEM, host.pk, {"protected": True})

    plan = plan_update(SYSTEM, "edge", CONSENT)

    assert [(host, why.code) for host, why in plan.refused] == [(host, "protected") for host in chosen]


@pytest.mark.parametrize("size", [1, 2])
def test_rule_10_a_control_plane_with_no_machine_to_spare_is_refused_but_its_workers_are_not(db, size):
    free_hosts()
    written(control_plane=size, workers=1)
    new_image()

    assert refused(**CONSENT) == "control_plane_too_small" and len(waves(workers_only=True)) == 1


def test_rule_10_a_cluster_that_no_machine_could_rejoin_is_refused(edge):
    Host.objects.filter(pk__in=[host.pk for host in hosts_of(edge, "control_plane")[:2]]).update(state="failed")
    assert refused(**CONSENT) == "quorum"

    Cluster.objects.update(state="stopped")
    assert refused(**CONSENT) == "wrong_state"


def test_a_machine_with_no_record_is_rebuilt_only_if_asked_and_never_without_user_data(edge):
    Host.objects.update(image_name=None)
    for host in edge.hosts.all():
        store_deployment(host, {})
    edit(worker_user_data="")
    assert refused(**CONSENT) == "nothing_outdated"

    plan = plan_update(SYSTEM, "edge", {"include_unknown": True} | CONSENT)

    assert len(plan.waves) == 3 and [each.error.code for each in plan.refused] == ["no_user_data"] * 3


def test_an_update_needs_an_operator_is_started_once_for_a_key_and_holds_its_cluster(edge):
    with pytest.raises(Forbidden):
        request_update(Actor.for_user(make_user("vera", "viewer")), "edge", CONSENT)
    rollout, again = (request_update(SYSTEM, "edge", CONSENT, key="k") for _ in range(2))

    assert rollout == again and rollout.updates_cluster and refused(**CONSENT) == "operation_open"
    for change in (
        lambda: edit(image="os"),
        lambda: ask("stop_cluster", edge),
        lambda: cluster_records.delete_cluster(SYSTEM, "edge"),
    ):
        with pytest.raises(Conflict, match=str(rollout.pk)):
            change()


def test_the_founder_gets_a_drive_that_joins_and_no_record_is_unprotected(edge):
    founder, second, _ = hosts_of(edge, "control_plane")
    operation = first_operation()

    assert operation.secret_params["deployment"]["config_drive"]["user_data"] == f"{founder.name} founder=False"
    assert edge.hosts.filter(protected=True).count() == 3
    with pytest.raises(Conflict, match="is protected"):
        request_operation(SYSTEM, {"kind": "rebuild", "host": str(second.pk), "params": {"image": "os-2"}})

    deploy(operation)
    assert states() == ["current"] + ["outdated image"] * 5 and edge.hosts.filter(protected=True).count() == 3


def test_a_failure_has_the_node_protected_again_and_a_retry_by_hand_overrides_nothing(edge):
    operation = first_operation()
    deploy(operation, "failed")

    host = Host.objects.get(pk=operation.host_id)
    assert host.protected and host.generation > operation.host.generation
    with pytest.raises(Conflict, match="is protected"):
        retry_operation(SYSTEM, operation.pk)


def test_a_protection_that_becomes_a_persons_stops_the_rebuild_until_its_call_is_sent(edge):
    operation = first_operation()
    for protected in (False, True):
        edit_host(SYSTEM, operation.host_id, {"protected": protected})

    with pytest.raises(OperationFailed, match="nothing was erased"):
        deploy(operation)


def test_a_failed_update_is_not_retried_beside_another_or_with_other_templates(edge):
    rollout = request_update(SYSTEM, "edge", CONSENT)
    Rollout.objects.update(state="failed")
    rollout.hosts.update(state="failed", stage="done")
    edit(control_plane_user_data="another")
    later = request_update(SYSTEM, "edge", CONSENT)
    with pytest.raises(Conflict, match=str(later.pk)):
        retry_failed(SYSTEM, rollout.pk)

    later.delete()
    retry_failed(SYSTEM, rollout.pk)
    Rollout.objects.update(state="running")
    claim(rollout.waves.first().pk)

    assert rollout.waves.first().hosts.get().error_code == "plan_changed"


def test_a_machine_that_has_left_its_cluster_is_left_alone(edge):
    wave = request_update(SYSTEM, "edge", CONSENT).waves.first()
    Rollout.objects.update(state="running")
    Machine.objects.filter(host=wave.hosts.get().host).update(joined=False)
    claim(wave.pk)

    assert list(wave.hosts.values_list("state", "error_code")) == [("skipped", "host_changed")]
