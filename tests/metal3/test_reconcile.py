"""What a reconcile requests, judged by our records alone. Operations end here as the test says."""

import base64
import json
from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.base.encryption import seal
from inventory.base.errors import Conflict, Forbidden, InvalidInput
from inventory.metal3 import links, management_clusters
from inventory.metal3.resource import DETACHED, REBOOT, RETRY, STATUS, Inputs
from inventory.models import Event, Host, Ironic, ManagementCluster, Operation
from inventory.policy.access import SYSTEM
from inventory.services.capacity.allocations import create_allocation, delete_allocation
from inventory.services.hosts import host_records
from tests.support.builders.inspected import inspect
from tests.support.metal3.resources import IMAGE, Resource, end, host_in, kubeconfig, register


@pytest.fixture
def cluster(records):
    records.ironic("ams-1")
    return register()


@pytest.fixture
def deployed(cluster):
    host_in("provisioned", image_name="os")
    resource = Resource(cluster, {"image": dict(IMAGE)})
    assert resource.settle() == ("provisioned", [])
    return resource


def test_provisioning_is_published_before_it_is_asked_for_and_a_claim_alone_asks_nothing(cluster):
    host_in("available")
    resource = Resource(cluster, {"consumerRef": {"kind": "Cluster", "name": "reuse"}})
    assert resource.settle() == ("available", [])

    resource.spec["image"] = IMAGE
    resource.reconcile()
    assert (resource.outcome.state, Operation.objects.count()) == ("provisioning", 0)
    resource.reconcile(dies_before_writing=True)
    assert resource.settle() == ("provisioning", ["provision"])
    assert Operation.objects.get().params["image"] == "os"


def test_a_resource_takes_no_host_while_an_allocation_has_it(cluster):
    host_in("available")
    create_allocation(SYSTEM, {"name": "ml", "selector": "state=available", "count": 1})
    resource = Resource(cluster, {"image": IMAGE})
    assert resource.settle()[1] == [] and "in the allocation ml" in resource.outcome.problem
    assert Host.objects.get().resource is None

    delete_allocation(SYSTEM, "ml")
    assert resource.settle() == ("provisioning", ["provision"])


def test_rule_10_a_provision_that_is_bound_to_fail_is_an_error_until_an_annotation_skips_the_checks(cluster):
    inspect(host_in("available"))
    resource = Resource(cluster, {"image": IMAGE, "rootDeviceHints": {"serialNumber": "no-such-disk"}})
    assert resource.settle() == ("provisioning", [])
    assert resource.outcome.problem.startswith("spec.rootDeviceHints: ")

    resource.annotations["ironyard/skip-checks"] = "true"
    assert resource.settle() == ("provisioning", ["provision"])
    assert Operation.objects.get().params["skip_checks"] is True


@pytest.mark.parametrize("code", ["deploy_failed", "interrupted", "outcome_unknown", "superseded"])
def test_rule_1_a_failed_provision_is_repeated_only_on_request(cluster, code):
    host_in("available")
    resource = Resource(cluster, {"image": IMAGE})
    resource.settle()
    end("failed", code)
    Operation.objects.update(finished_at=timezone.now() - timedelta(days=9))

    assert resource.settle() == ("provisioning", ["provision"]) and code in resource.outcome.problem
    resource.annotations[RETRY] = ""
    resource.reconcile(dies_before_writing=True)
    assert resource.settle() == ("provisioning", ["provision"] * 2) and RETRY not in resource.annotations
    end("failed", code)
    assert resource.settle()[1] == ["provision"] * 2


def test_a_changed_url_deprovisions_and_provisions_again_and_a_changed_checksum_does_neither(deployed):
    deployed.spec["image"]["checksum"] = "b" * 64
    assert deployed.settle() == ("provisioned", [])

    deployed.spec["image"]["url"] += "2"
    assert deployed.settle() == ("deprovisioning", ["deprovision"])
    end()
    assert deployed.settle() == ("provisioning", ["deprovision", "provision"])


def test_rule_1_clearing_the_image_of_a_protected_host_erases_nothing(deployed):
    host_records.edit_host(SYSTEM, Host.objects.get().pk, {"protected": True})

    deployed.spec |= {"image": None, "online": False}

    assert deployed.settle() == ("provisioned", []) and "protected" in deployed.outcome.problem


@pytest.mark.parametrize("change_of_mind", ["image put back", "paused", "management cluster removed"])
def test_rule_1_a_deprovision_that_has_not_begun_is_withdrawn(deployed, change_of_mind):
    deployed.spec["image"] = None
    deployed.settle()

    if change_of_mind == "paused":
        links.pause(SYSTEM, deployed.outcome.link.pk)
    elif change_of_mind == "image put back":
        deployed.spec["image"] = IMAGE
        assert deployed.settle() == ("provisioned", [])
    else:
        management_clusters.delete_management_cluster(SYSTEM, "mgmt")

    assert (Operation.objects.get().state, Host.objects.get().state) == ("cancelled", "provisioned")


@pytest.mark.parametrize("spec", [{"online": False}, {"online": False, "externallyProvisioned": True}])
def test_rule_1_a_new_resource_neither_erases_nor_stops_a_running_host_and_nor_does_its_deletion(cluster, spec):
    host_in("provisioned")
    resource = Resource(cluster, spec)

    assert resource.settle() == ("externally provisioned", [])
    resource.delete()
    assert resource.settle()[1] == [] and resource.outcome.finished and Host.objects.exists()


def test_rule_1_clearing_externally_provisioned_erases_nothing_and_says_how_to(records, cluster):
    host = host_in("provisioned")
    resource = Resource(cluster, {"externallyProvisioned": True})
    resource.settle()

    resource.spec["externallyProvisioned"] = False
    resource.annotations[RETRY] = ""

    assert resource.settle() == ("externally provisioned", [])
    assert "pause the resource, unprotect and deprovision" in resource.outcome.problem
    links.pause(SYSTEM, resource.outcome.link.pk)
    records.request("deprovision", host_records.edit_host(SYSTEM, host.pk, {"protected": False}))
    end()
    assert resource.settle() == ("available", ["deprovision"]) and not resource.outcome.problem


@pytest.mark.parametrize("state", ["enrolled", "available"])
def test_rule_1_a_status_that_says_provisioned_keeps_a_host_from_being_erased(cluster, state):
    host_in(state)
    status = json.dumps({"provisioning": {"state": "provisioned"}})

    resource = Resource(cluster, {"image": IMAGE}, annotations={STATUS: status})

    assert resource.settle() == ("provisioned", []) and "left alone" in resource.outcome.problem


@pytest.mark.parametrize(
    ("state", "asked"), [("provisioned", ["adopt"]), ("provisioning", []), ("available", ["enroll"])]
)
def test_a_resource_with_no_host_goes_by_its_status(cluster, state, asked):
    resource = Resource(cluster, {"image": IMAGE}, {"provisioning": {"state": state}, "lastUpdated": "then"})

    assert resource.settle() == (state, asked)


def test_rule_1_a_failed_host_is_not_cleaned_unasked(cluster):
    host_in("failed")

    assert Resource(cluster).settle() == ("preparing", [])


def test_a_resource_moved_to_another_management_cluster_takes_its_host_along(deployed):
    target = register("target", kubeconfig=kubeconfig({"server": "https://127.0.0.1:2"}))
    moved = Resource(target, dict(deployed.spec), annotations={STATUS: json.dumps(deployed.document["status"])})
    assert moved.settle() == ("provisioned", []) and "belongs to" in moved.outcome.problem

    links.pause(SYSTEM, deployed.outcome.link.pk)

    assert moved.settle() == ("provisioned", []) and not moved.outcome.problem
    deployed.delete()
    assert deployed.settle()[1] == [] and Host.objects.get().resource.management_cluster == target


def test_rule_3_a_reboot_annotation_counts_once_wherever_the_worker_dies(deployed):
    deployed.annotations[REBOOT] = ""
    deployed.reconcile(dies_before_writing=True)
    assert deployed.settle()[1] == ["soft_off"]
    end("failed", "power_failed")
    assert deployed.settle()[1] == ["soft_off", "off"]
    end(power="off")
    deployed.reconcile(dies_before_writing=True)
    deployed.reconcile()
    assert REBOOT not in deployed.annotations and deployed.document["status"]["poweredOn"] is False

    # It is set again before the controller has seen it gone.
    deployed.annotations[REBOOT] = '{"mode": "hard"}'
    assert deployed.settle()[1] == ["soft_off", "off", "off"]
    end()
    assert deployed.settle() == ("provisioned", ["soft_off", "off", "off", "on"])


def test_a_rejected_password_is_tried_again_when_it_changes_or_after_a_while(cluster):
    resource = Resource(cluster)
    resource.settle()
    end("failed", "bmc_failed")
    assert resource.settle() == ("registering", ["enroll"]) and "bmc_failed" in resource.outcome.problem

    resource.inputs = Inputs(("u", "corrected"), "2")
    assert resource.settle()[1] == ["enroll"] * 2
    end("failed", "bmc_failed")
    Operation.objects.update(finished_at=timezone.now() - timedelta(minutes=1))
    assert resource.settle()[1] == ["enroll"] * 3
    assert "corrected" not in str([list(Event.objects.values()), resource.outcome.link.intents])


def test_a_cancelled_enrollment_is_not_repeated_when_the_password_is_only_encrypted_anew(cluster):
    resource = Resource(cluster)
    resource.settle()
    end("cancelled", "cancelled")

    Host.objects.update(bmc_password_sealed=seal(Host.objects.get().bmc_password))

    assert resource.settle() == ("registering", []) and Operation.objects.count() == 1


def test_deleting_deprovisions_powers_off_and_forgets(deployed):
    deployed.delete()

    assert deployed.settle() == ("deprovisioning", ["deprovision"])
    end()
    assert deployed.settle() == ("powering off before delete", ["deprovision", "off"])
    end("failed", "power_failed")
    deployed.reconcile()
    assert deployed.outcome.finished and not Host.objects.exists()


@pytest.mark.parametrize(("options", "finished"), [("", True), ('{"deleteAction": "delay"}', False)])
def test_rule_1_deleting_a_detached_resource_leaves_the_machine_alone(deployed, options, finished):
    deployed.annotations[DETACHED] = options
    deployed.delete()

    assert deployed.settle() == ("provisioned", ["forget"]) and deployed.outcome.finished == finished


def test_a_label_waits_for_its_ironic_and_is_dropped_if_the_host_is_moved_meanwhile(records, deployed):
    target, other = records.ironic("ams-2", status="down"), records.ironic("ams-3")
    deployed.labels["ironyard/ironic"] = "ams-2"
    assert deployed.settle()[1] == [] and "migration waits" in deployed.outcome.remarks[0]

    Host.objects.update(ironic=other)
    Ironic.objects.filter(pk=target.pk).update(status="up")
    assert deployed.settle()[1] == []

    deployed.labels["ironyard/ironic"] = "ams-1"
    assert deployed.settle() == ("provisioned", ["migrate"])


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"bmc": {"address": "redfish://127.0.0.1/other", "credentialsName": "s"}}, "which has the BMC"),
        ({"bootMACAddress": "52:54:00:00:00:02"}, "which has the boot MAC"),
        ({"image": IMAGE | {"checksum": "abc"}}, "spec.image.checksum"),
        ({"image": IMAGE | {"checksumType": "md5"}}, "md5 digest"),
        ({"customDeploy": {"method": "install_coreos"}}, "customDeploy"),
        ({"rootDeviceHints": {"deviceName": "sda"}}, "spec.rootDeviceHints"),
    ],
)
def test_a_spec_that_cannot_be_honoured_is_an_error_and_asks_for_nothing(cluster, spec, words):
    host_in("available")
    resource = Resource(cluster, spec)

    assert resource.settle()[1] == [] and words in resource.outcome.problem


def test_people_do_not_fight_the_resource_unless_it_is_paused_or_out_of_reach(records, deployed):
    host = Host.objects.get()
    for attempt in (
        lambda: records.request("power", host, action="off"),
        lambda: host_records.edit_host(SYSTEM, host.pk, {"bmc_password": "x"}),
    ):
        with pytest.raises(Conflict, match="BareMetalHost ns/h in mgmt"):
            attempt()

    ManagementCluster.objects.update(status="down")

    assert records.request("power", host, action="off").state == "queued"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (kubeconfig(user={"exec": {"command": "true"}}), "run a command"),
        (kubeconfig(user={"auth-provider": {"name": "gcp"}}), "run a command"),
        (kubeconfig(user={"tokenFile": "token"}), "read a local file"),
        (kubeconfig(user={"client-key": "key.pem"}), "read a local file"),
        (kubeconfig({"certificate-authority": "ca.pem"}), "read a local file"),
        (kubeconfig(user={"as": "someone"}), "cannot honour"),
        (kubeconfig({"certificate-authority-data": "DATA+OMITTED"}), "--raw"),
        (kubeconfig(user={"client-key-data": base64.b64encode(b"-----BEGIN").decode()}), "needs both"),
        (kubeconfig({"server": "file:///x"}), "not an http"),
        ("~/.kube/config", "not its path"),
        ("token: marker-token\n\t- [", "not valid YAML"),
    ],
)
def test_an_unsafe_or_broken_kubeconfig_is_refused_without_being_quoted(records, text, words):
    with pytest.raises(InvalidInput, match=words) as refused:
        register(kubeconfig=text)

    assert "marker-token" not in refused.value.detail


def test_a_kubeconfig_is_an_admins_to_give_is_kept_secret_and_gets_a_warning_if_it_skips_tls(records):
    with pytest.raises(Forbidden):
        register(actor=records.operator("olga", "ams"))

    assert "skips TLS verification" in register(kubeconfig=kubeconfig({"insecure-skip-tls-verify": True})).warnings[0]
    assert "marker-token" not in str([list(model.objects.values()) for model in (ManagementCluster, Event)])
    with pytest.raises(InvalidInput, match="same server"):
        register("twice")


def status_of_a_deployment(host, state="provisioned"):
    return {"provisioning": {"state": state, "ID": str(host.node_uuid), "image": IMAGE}, "lastUpdated": "then"}


def test_rule_1_a_running_host_is_a_new_resources_to_erase_only_on_a_persons_word(cluster):
    host_in("provisioned")
    resource = Resource(cluster, {"image": IMAGE})
    assert resource.settle() == ("externally provisioned", []) and RETRY in resource.outcome.problem

    resource.annotations[RETRY] = ""
    assert resource.settle() == ("provisioned", []) and not resource.outcome.problem
    resource.spec["image"] = None
    assert resource.settle()[1] == ["deprovision"]


def test_a_release_that_was_not_seen_waits_for_a_person_and_then_goes_ahead(cluster):
    resource = Resource(cluster, status=status_of_a_deployment(host_in("provisioned")))
    assert resource.settle() == ("provisioned", []) and "To erase it" in resource.outcome.problem

    resource.annotations[RETRY] = ""

    assert resource.settle() == ("deprovisioning", ["deprovision"])


def test_rule_1_a_restored_management_cluster_deprovisions_nothing(deployed):
    deployed.document["metadata"]["generation"] = 5
    deployed.settle()

    deployed.document["metadata"]["generation"] = 2
    deployed.spec |= {"image": None, "online": False}
    deployed.document["status"]["provisioning"] = {"state": "available", "ID": ""}

    assert deployed.settle()[1] == [] and "earlier generation" in deployed.outcome.problem


@pytest.mark.parametrize(
    "facts", [{"state": "new", "ironic": None, "node_uuid": None, "marked_running": True}, {"state": "provisioned"}]
)
def test_rule_1_a_running_host_that_is_detached_is_adopted_again_and_stays_protected(cluster, facts):
    host_in("available")
    resource = Resource(cluster)
    resource.settle()
    Host.objects.update(protected=True, **facts)
    resource.annotations[DETACHED] = ""
    resource.settle()
    end()

    del resource.annotations[DETACHED]

    assert resource.settle() == ("externally provisioned", ["forget", "adopt"]) and Host.objects.get().protected


def test_rule_1_a_detached_resource_that_is_pointed_at_another_running_host_does_not_own_its_disks(records, deployed):
    deployed.annotations[DETACHED] = ""
    deployed.settle()
    end()
    other = records.host("other", state="provisioned", ironic=Ironic.objects.get(), boot_mac="52:54:00:00:00:02")
    deployed.spec |= {"bootMACAddress": other.boot_mac, "bmc": {"address": other.bmc_address, "credentialsName": "s"}}
    del deployed.annotations[DETACHED]
    deployed.settle()

    deployed.spec["image"] = None

    assert deployed.settle()[1] == ["forget"] and Host.objects.get().resource


def test_rule_1_a_failed_host_whose_status_says_provisioned_stays_so_whatever_its_checksum(cluster):
    resource = Resource(cluster, {"image": dict(IMAGE)}, status_of_a_deployment(host_in("failed")))
    resource.settle()

    resource.spec["image"]["checksum"] = "b" * 64

    assert resource.settle() == ("provisioned", []) and "To erase its disks" in resource.outcome.problem


def test_a_free_host_that_is_taken_over_is_neither_inspected_nor_erased(cluster):
    resource = Resource(cluster, status=status_of_a_deployment(host_in("enrolled"), "available"))

    assert resource.settle()[1] == ["clean"] and Operation.objects.get().params["erase"] is False


def test_a_queued_request_follows_a_corrected_spec(deployed):
    deployed.spec["image"] = None
    deployed.settle()

    deployed.spec["automatedCleaningMode"], deployed.document["metadata"]["generation"] = "disabled", 2

    assert deployed.settle()[1] == ["deprovision"] and Host.objects.get().operation.params["erase"] is False


def test_another_bmc_stops_all_work_and_any_other_mistake_stops_no_remediation(deployed):
    deployed.spec["bmc"] = {"address": "redfish://127.0.0.1/other", "credentialsName": "s"}
    deployed.annotations[f"{REBOOT}/remediation"] = '{"mode": "hard"}'
    assert deployed.settle()[1] == [] and Host.objects.get().bmc_address == "redfish://127.0.0.1/h"

    deployed.spec |= {
        "bmc": {"address": "redfish://127.0.0.1/h", "credentialsName": "s"},
        "rootDeviceHints": {"deviceName": "sda"},
    }
    deployed.inputs = Inputs(("u", "rotated"), "2")

    assert deployed.settle()[1] == ["off"] and Host.objects.get().bmc_password == "rotated"
