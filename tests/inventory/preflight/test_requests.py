"""Whichever way a deployment is asked for, what the records show to fail is refused before it is queued."""

import pytest

from inventory.base.errors import InvalidInput
from inventory.models import BatchItem, Cluster, Host, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS
from inventory.preflight.records import Records
from inventory.services import images
from inventory.services.batches import batch_requests, cluster_phases
from inventory.services.hosts.deployments import store_deployment
from inventory.services.hosts.snapshots import store_snapshot
from inventory.services.operations import operation_requests, progress
from inventory.services.operations.cancel import cancel_operation
from tests.support.builders.by_hand import dispatch, fresh
from tests.support.builders.clustered import ask, cluster, free_hosts, hosts_of
from tests.support.builders.inspected import DISKS, MAC, NETPLAN, SSD, inspect, network_data
from tests.support.metal3.resources import IMAGE, Resource, host_in, register

NO_SUCH_DISK = {"deviceName": "/dev/vda"}


@pytest.fixture
def host(records):
    return inspect(records.host(state="failed", ironic=records.ironic("ams-1")))


def with_node(host, **node):
    store_snapshot(host, {"node": {"driver": "redfish", "driver_info": {}, "properties": {}} | node})
    return host


@pytest.mark.parametrize("kind", ["provision", "rebuild"])
def test_rule_10_a_request_is_refused_with_each_cause_and_skip_checks_overrides(records, host, kind):
    params = {"image": "os", "root_device": NO_SUCH_DISK, "network_data": network_data("52:54:00:99:99:99")}

    with pytest.raises(InvalidInput, match="Nothing was changed") as refused:
        records.request(kind, host, **params, skip_checks=False)

    assert (refused.value.code, set(refused.value.errors)) == (
        "preflight_failed",
        {"params.root_device", "params.network_data"},
    )
    assert "skip_checks" in refused.value.detail and not Operation.objects.exists()
    assert records.request(kind, host, **params, skip_checks=True).params["skip_checks"] is True


def test_rule_10_a_rebuild_is_checked_with_what_it_keeps(records, host):
    store_deployment(host, {"root_device": NO_SUCH_DISK, "config_drive": {"network_data": {"links": [{}]}}})

    with pytest.raises(InvalidInput) as refused:
        records.request("rebuild", host, image="os")

    assert set(refused.value.errors) == {"params.root_device", "params.network_data"}
    records.request("provision", host, image="os")


def test_rule_10_a_running_host_keeps_its_network_data_in_another_tools_form(records, host):
    Host.objects.update(state="provisioned")
    store_deployment(host, {"config_drive": {"network_data": NETPLAN}})

    with pytest.raises(InvalidInput, match="netplan"):
        records.request("rebuild", host, image="os", network_data={"network": NETPLAN})
    records.request("rebuild", host, image="os")


@pytest.mark.parametrize(
    "part",
    [{"root_device": {"serialNumber": "new"}}, {"network_data": network_data("52:54:00:99:99:99")}],
    ids=["disk", "NIC"],
)
def test_rule_10_what_a_host_runs_with_outweighs_an_inspection_from_before_a_part_was_swapped(records, host, part):
    records.request("provision", host, image="os", **part, skip_checks=True)
    store_deployment(host, Operation.objects.get().secret_params["deployment"])
    cancel_operation(SYSTEM, Operation.objects.get().pk)
    with pytest.raises(InvalidInput):
        records.request("rebuild", host, image="os")

    Host.objects.update(state="provisioned")

    with pytest.raises(InvalidInput):
        records.request("rebuild", host, image="os", root_device=NO_SUCH_DISK)
    assert records.request("rebuild", host, image="os").state == "queued"


@pytest.mark.parametrize("running", [{}, {"format": "live-iso"}], ids=["adopted", "live ISO"])
def test_rule_10_hints_by_which_ironyard_wrote_no_disk_prove_nothing(records, host, running):
    Host.objects.update(state="provisioned")
    store_deployment(host, running | {"root_device": NO_SUCH_DISK})

    with pytest.raises(InvalidInput, match="No disk matches"):
        records.request("rebuild", host, image="os")


def test_rule_10_a_live_iso_needs_no_root_disk(records, host):
    images.create_image(SYSTEM, {"name": "live", "url": "http://127.0.0.1/live", "format": "live-iso"})

    assert records.request("provision", host, image="live", root_device=NO_SUCH_DISK).state == "queued"


def test_rule_10_what_a_bmc_lists_refuses_nothing(records):
    host = inspect(records.host(state="available", ironic=records.ironic("ams-1")), by="bmc")

    records.request("provision", host, image="os", root_device=NO_SUCH_DISK, network_data=network_data(MAC[:-1] + "f"))

    assert "no inspection by the agent" in Records(host).root_disk(NO_SUCH_DISK).finding.text


def test_rule_10_the_agents_disks_still_count_after_an_inspection_by_the_bmc(host):
    # The normal form takes this serial number for a placeholder, so only the agent's own report has it.
    placeholder = {"serialNumber": DISKS[2]["serial"]}
    assert Records(host).root_disk(placeholder).candidates[0]["name"] == "/dev/sdc"

    inspect(host, [{"name": "Drive 1", "size": 10**12}], by="bmc")

    assert Records(host).root_disk(NO_SUCH_DISK).finding.error_code
    assert Records(host).root_disk(placeholder).finding.text.startswith("Not checked")


def test_rule_10_without_hints_of_its_own_a_deployment_gets_those_of_the_node(host):
    with_node(host, properties={"root_device": {"model": "Bulk HDD 4000"}})

    assert Records(host).root_disk({}).candidates[0]["name"] == "/dev/sda"
    assert Records(host).root_disk({"serialNumber": SSD["serial"]}).candidates[0]["name"] == "/dev/sdb"


@pytest.mark.parametrize(
    "node",
    [
        {"target_raid_config": {"logical_disks": [{"raid_level": "1", "controller": "software"}]}},
        {"properties": {"skip_block_devices": [{"name": "/dev/sdb"}]}},
        {"deploy_interface": "ansible"},
    ],
)
def test_rule_10_a_node_whose_disks_may_not_be_those_inspected_is_not_checked(host, node):
    finding = Records(with_node(host, **node)).root_disk({"deviceName": "/dev/md127"}).finding

    assert finding.text.startswith("Not checked")


def test_rule_10_a_batch_leaves_out_the_host_that_would_fail(records, host):
    other = inspect(records.host("other", state="failed", ironic=host.ironic), [SSD], mac=MAC[:-1] + "f")
    params = {"image": "os", "root_device": {"rotational": True}}

    batch_requests.request_batch(SYSTEM, {"kind": "rebuild", "hosts": [str(host.pk), str(other.pk)], "params": params})
    dispatch()

    assert dict(BatchItem.objects.values_list("subject_name", "error_code")) == {"h": "", "other": "preflight_failed"}
    assert Operation.objects.get().host == host


@pytest.mark.parametrize(("params", "code"), [({}, "preflight_failed"), ({"skip_checks": True}, "")])
def test_rule_10_a_clusters_machine_is_checked_unless_the_request_skips_that(records, params, code):
    free_hosts(records)
    made = cluster(control_plane=1)
    inspect(hosts_of(made, "control_plane")[0], DISKS[2:])
    operation = ask("provision_cluster", made, **params)
    dispatch()

    batch = cluster_phases.batch_of(operation.pk, "provision_control_plane")
    dispatch()

    item = batch.items.get()
    assert (item.error_code, item.operation is None) == (code, bool(code))


def test_rule_10_a_refusal_does_not_make_a_founder_that_never_ran_count_as_one_that_did(records):
    free_hosts(records)
    made = cluster(control_plane=1)
    cancel_operation(SYSTEM, ask("provision_cluster", made).pk)
    made.hosts.update(state="failed")
    (founder,) = hosts_of(made, "control_plane")
    asked = operation_requests.accept_for_host(
        SYSTEM, ACTIONS["provision"], founder, {"image": made.image}, for_cluster=True
    )

    progress.end_operation(asked.pk, "image_missing", "It is gone.")

    assert fresh(founder).machine.founder and not Cluster.objects.get().founded


def test_rule_10_a_bare_metal_host_reports_the_refusal_and_goes_on_once_its_hints_are_corrected(records):
    records.ironic("ams-1")
    inspect(host_in("available"))
    resource = Resource(register(), {"image": IMAGE, "rootDeviceHints": NO_SUCH_DISK})

    assert resource.settle()[1] == [] and "No disk matches" in resource.outcome.problem

    resource.spec["rootDeviceHints"] = {"serialNumber": SSD["serial"]}
    assert resource.settle() == ("provisioning", ["provision"])
