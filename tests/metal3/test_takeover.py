"""The first sync of a resource that has a status already. Each status that Ironyard writes is read back next time."""

import json
import sys
import uuid
from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.metal3 import links, management_clusters, reconcile
from inventory.metal3.resource import DETACHED, INSPECT, RETRY, STATUS, Inputs
from inventory.models import Host, Ironic, Operation
from inventory.models import Resource as Link
from inventory.policy.access import SYSTEM
from tests.support.metal3.resources import IMAGE, Resource, end, host_in, register, store_seen, stored_seen

OTHER_IMAGE = IMAGE | {"url": "http://127.0.0.1/other"}
NOT_ERASED = [("adopt", None), ("clean", False)]


@pytest.fixture
def cluster(records):
    records.ironic("ams-1")
    return register()


def status(state, node, image=None):
    return {"provisioning": {"state": state, "ID": str(node), "image": image or {"url": ""}}, "lastUpdated": "then"}


def asked():
    """Each request that stands, and whether it was to erase."""
    operations = Operation.objects.order_by("created_at").exclude(state="cancelled")
    return [(each.kind, each.params.get("erase")) for each in operations]


def begin():
    Operation.objects.filter(state="queued").update(state="running", started_at=timezone.now())


def register_again(resource):
    management_clusters.delete_management_cluster(SYSTEM, "mgmt")
    resource.cluster = register()


@pytest.fixture
def free(cluster):
    """A baremetal-operator calls a host available while its node is manageable and has never been cleaned."""
    host = host_in("enrolled", managed=False)
    return Resource(cluster, status=status("available", host.node_uuid))


@pytest.mark.parametrize("state", ["available", "ready"])
@pytest.mark.parametrize("in_annotation", [False, True])
def test_rule_1_taking_over_a_free_host_neither_inspects_nor_erases_it(cluster, state, in_annotation):
    left = status(state, host_in("enrolled", managed=False).node_uuid)
    resource = Resource(cluster, **{"annotations": {STATUS: json.dumps(left)}} if in_annotation else {"status": left})

    states = [resource.settle()[0]]
    end(managed=True)
    states.append(resource.settle()[0])
    assert asked() == NOT_ERASED
    begin()
    states.append(resource.settle()[0])
    end()

    assert resource.settle() == ("available", ["adopt", "clean"]) and set(states) == {"available"}


def die_before_the_reconcile(resource, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(reconcile, "_reconcile_locked", lambda *_: sys.exit())
        resource.reconcile()


def pause(resource, _):
    for link in Link.objects.all():
        links.pause(SYSTEM, link.pk)


def lose_the_secret(resource, _):
    inputs, resource.inputs = resource.inputs, Inputs(credentials_problem="There is no Secret.")
    resource.settle()
    resource.inputs = inputs


def lose_the_bmc(resource, _):
    bmc, inputs, resource.inputs = resource.spec.pop("bmc"), resource.inputs, Inputs()
    assert resource.settle()[0] == "unmanaged"
    resource.spec["bmc"], resource.inputs = bmc, inputs


INTERRUPTIONS = {
    "killed before the reconcile": die_before_the_reconcile,
    "killed before the status is written": lambda resource, _: resource.reconcile(dies_before_writing=True),
    "paused": pause,
    "no Secret": lose_the_secret,
    "no BMC": lose_the_bmc,
    "management cluster registered again": lambda resource, _: register_again(resource),
}


@pytest.mark.parametrize("interruption", INTERRUPTIONS)
def test_rule_1_a_free_host_is_not_erased_wherever_its_takeover_is_interrupted(free, monkeypatch, interruption):
    def interrupt():
        INTERRUPTIONS[interruption](free, monkeypatch)

    for _ in range(2):
        interrupt()
        free.settle()
    end(managed=True)
    for _ in range(2):
        interrupt()
        free.settle()

    assert asked() == NOT_ERASED


def test_rule_1_a_free_host_is_not_erased_after_a_failed_adoption_and_its_retry(free):
    free.settle()
    end("failed", "bmc_differs")
    free.settle()
    assert "bmc_differs" in free.document["status"]["errorMessage"]

    free.annotations[RETRY] = ""
    free.settle()
    end(managed=True)
    free.settle()

    assert asked() == [("adopt", None), *NOT_ERASED]


def test_a_free_host_is_not_offered_while_its_adoption_waits_for_a_silent_ironic(free):
    free.settle()

    Ironic.objects.update(status="down", failing_since=timezone.now())

    assert free.settle()[0] == "available" and "does not answer" in free.outcome.problem


def test_rule_1_a_free_host_whose_node_no_ironic_has_is_enrolled_and_not_erased(cluster):
    Ironic.objects.update(last_seen=timezone.now() + timedelta(hours=1))
    resource = Resource(cluster, status=status("available", uuid.uuid4()))
    resource.settle()

    end(ironic=Ironic.objects.get(), node_uuid=uuid.uuid4())
    resource.settle()

    assert asked() == [("enroll", None), ("clean", False)]


def test_rule_1_what_an_operator_says_after_ironyard_first_saw_the_resource_counts(cluster):
    resource = Resource(cluster)
    lose_the_secret(resource, None)

    resource.document["status"] = status("available", host_in("enrolled", managed=False).node_uuid)
    resource.settle()
    end(managed=True)
    resource.settle()

    assert asked() == NOT_ERASED


@pytest.mark.parametrize(("machine", "then"), [("h", ("clean", False)), ("other", ("inspect", None))])
def test_rule_1_a_free_host_that_was_detached_is_prepared_anew_only_if_it_is_another_machine(cluster, machine, then):
    host_in("available")
    resource = Resource(cluster)
    resource.settle()
    resource.annotations[DETACHED] = ""
    resource.settle()
    end()

    del resource.annotations[DETACHED]
    resource.spec["bmc"]["address"] = f"redfish://127.0.0.1/{machine}"
    resource.reconcile(dies_before_writing=True)
    resource.settle()
    end(ironic=Ironic.objects.get(), node_uuid=uuid.uuid4())
    resource.settle()

    assert asked()[1:] == [("enroll", None), then]


def test_a_new_host_is_still_inspected_and_erased(cluster):
    resource = Resource(cluster)
    assert resource.settle()[0] == "registering"
    end(ironic=Ironic.objects.get(), node_uuid=uuid.uuid4())
    assert resource.settle()[0] == "inspecting"

    resource.spec["inspectionMode"] = "disabled"

    assert resource.settle()[0] == "preparing" and asked() == [("enroll", None), ("clean", True)]


def test_rule_2_a_resource_that_was_found_detached_still_waits_for_a_listing_that_may_have_its_node(cluster):
    left = status("provisioned", uuid.uuid4(), IMAGE)
    resource = Resource(cluster, {"image": IMAGE}, left, {DETACHED: ""})
    resource.settle()

    del resource.annotations[DETACHED]

    assert resource.settle() == ("provisioned", []) and "Waiting for a listing" in resource.outcome.remarks[0]


def test_rule_1_a_persons_operation_does_not_hide_that_the_status_said_provisioned(records, cluster):
    host = host_in("enrolled")
    records.request("clean", host, erase=False)
    begin()
    resource = Resource(cluster, {"image": IMAGE}, status("provisioned", host.node_uuid, IMAGE))
    resource.settle()

    end()

    assert resource.settle() == ("provisioned", ["clean"]) and "left alone" in resource.outcome.problem


@pytest.mark.parametrize("met_before", [False, True])
def test_rule_1_a_system_that_a_person_is_provisioning_does_not_become_the_resources(records, cluster, met_before):
    host = host_in("available")
    resource = Resource(cluster, status=status("available", host.node_uuid))
    if met_before:
        resource.settle()
        pause(resource, None)
    records.request("provision", host, image="os")
    begin()
    resource.spec["image"] = OTHER_IMAGE
    assert resource.settle()[0] != "available"
    if met_before:
        register_again(resource)
    end(image_name="os")
    resource.settle()

    resource.spec["image"] = None

    assert resource.settle()[1] == ["provision"] and "left alone" in resource.outcome.problem


@pytest.mark.parametrize("node", ["", uuid.UUID(int=1)], ids=["no node", "another node"])
@pytest.mark.parametrize("adopted", [False, True])
def test_rule_1_ironyards_own_status_does_not_make_a_foreign_system_the_resources(cluster, node, adopted):
    host_in("provisioned", managed=adopted)
    resource = Resource(cluster, {"image": IMAGE}, status("provisioned", node, IMAGE))
    resource.settle()

    register_again(resource)
    resource.settle()
    if not adopted:
        end(managed=True)
        resource.settle()
    resource.spec["image"] = None

    assert "deprovision" not in resource.settle()[1] and "left alone" in resource.outcome.problem


def test_rule_1_detaching_does_not_make_a_foreign_system_the_resources(cluster):
    host_in("provisioned", managed=False)
    resource = Resource(cluster, {"image": IMAGE}, status("provisioned", uuid.uuid4(), IMAGE))
    resource.settle()
    resource.annotations[DETACHED] = ""
    resource.settle()

    del resource.annotations[DETACHED]
    resource.settle()

    assert Host.objects.get().operation.params["protect"] is True


def as_the_release_left_it(resource, state, **seen):
    """It had written over the operator's status, and kept no record of it."""
    kept = {key: value for key, value in stored_seen().items() if key in ("vouched", "generation", "host")}
    Link.objects.update(state=state)
    store_seen(kept | seen)
    resource.document["status"] = status(state, Host.objects.get().node_uuid)


@pytest.fixture
def overwritten(free):
    free.settle()
    as_the_release_left_it(free, "registering")
    return free


def test_rule_1_a_takeover_that_the_release_began_erases_nothing_even_if_its_adoption_is_retried(overwritten):
    end("failed", "bmc_differs")
    overwritten.annotations[RETRY] = ""
    overwritten.settle()
    end(managed=True)

    assert overwritten.settle()[1] == ["adopt", "adopt"] and "erases its disks" in overwritten.outcome.problem


def test_rule_1_an_erasure_that_the_release_queued_is_taken_back_until_a_person_asks_for_it(cluster):
    host_in("enrolled")
    resource = Resource(cluster, {"inspectionMode": "disabled"})
    resource.settle()
    as_the_release_left_it(resource, "preparing", **{"met": True, "was free": False})

    assert resource.settle()[1] == []
    resource.annotations[RETRY] = ""
    resource.settle()
    assert asked() == [("clean", True)]


def test_rule_1_an_overwritten_status_is_distrusted_after_its_management_cluster_is_registered_again(overwritten):
    end(managed=True)
    overwritten.settle()

    register_again(overwritten)

    assert overwritten.settle()[1] == ["adopt"] and RETRY in overwritten.outcome.problem


def test_a_discovered_host_that_the_release_published_needs_no_confirmation(cluster):
    host_in("discovered", managed=False)
    resource = Resource(cluster)
    lose_the_bmc(resource, None)
    as_the_release_left_it(resource, "unmanaged")

    resource.settle()
    end(managed=True)

    assert resource.settle() == ("inspecting", ["enroll", "inspect"])


def test_a_host_that_needs_confirmation_is_offered_once_a_person_has_made_it_available(records, overwritten):
    end(managed=True)
    overwritten.settle()

    pause(overwritten, None)
    records.request("clean", Host.objects.get(), erase=False)
    end()

    assert overwritten.settle() == ("available", ["adopt", "clean"]) and not overwritten.outcome.problem


@pytest.mark.parametrize("state", ["registering", "inspecting", "preparing"])
def test_rule_1_a_host_that_the_operator_was_still_busy_with_is_erased_only_on_request(cluster, state):
    """An operator takes an available host back to `preparing` to change its firmware settings, and may stick there."""
    resource = Resource(
        cluster, {"inspectionMode": "disabled"}, status(state, host_in("enrolled", managed=False).node_uuid)
    )
    resource.settle()
    end(managed=True)

    assert resource.settle()[1] == ["adopt"] and "erases its disks" in resource.outcome.problem
    resource.annotations[RETRY] = ""
    resource.settle()
    assert asked() == [("adopt", None), ("clean", True)]


@pytest.mark.parametrize("force", [False, True])
def test_rule_1_a_free_host_that_was_detached_during_an_inspection_is_not_erased(free, force):
    free.settle()
    end(managed=True)
    free.settle()
    end()
    free.annotations[INSPECT] = ""
    free.settle()
    begin()
    assert free.settle()[0] == "inspecting"
    del free.annotations[INSPECT]
    free.annotations[DETACHED] = json.dumps({"force": force})
    free.settle()
    if not force:
        end()
        assert free.settle()[0] == "available"
    end()

    del free.annotations[DETACHED]
    free.spec["inspectionMode"] = "disabled"
    free.settle()
    end(ironic=Ironic.objects.get(), node_uuid=uuid.uuid4())
    free.settle()

    assert ("clean", True) not in asked() and ("erases its disks" in free.outcome.problem) == force
