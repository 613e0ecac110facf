import pytest

from inventory.base.errors import OperationFailed
from inventory.events import serialize
from inventory.models import Host
from inventory.nodes import boot_modes
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from inventory.services.imports.exports import export_hosts
from workflows.ironic.boot_capabilities import capabilities, corrections

SECURE = "UEFISecureBoot"


def node(reports=None, secure=None, *, has=None, asks=None, **fields):
    document = {"driver": "redfish", "provision_state": "active", "boot_mode": reports, "secure_boot": secure}
    return document | {"properties": {"capabilities": has}, "instance_info": {"capabilities": asks}} | fields


def running(mode="UEFI", source="default", **fields):
    return Host(state="provisioned", bmc_address="redfish://bmc", boot_mode=mode, boot_mode_source=source, **fields)


@pytest.mark.parametrize(
    ("found", "mode", "source"),
    [
        (node("bios", has="boot_mode:uefi", asks={"boot_mode": "uefi"}), "legacy", "read"),
        (node("uefi", True), SECURE, "read"),
        (node("uefi", False, has="secure_boot:true", asks={"secure_boot": "true"}), "UEFI", "read"),
        (node("uefi", has="secure_boot:true"), "UEFI", "read"),
        (node("uefi", asks={"secure_boot": "True"}), SECURE, "read"),
        (node(asks='{"boot_mode": "bios"}'), "legacy", "read"),
        (node(asks={"secure_boot": "true"}, driver="ipmi"), "UEFI", "read"),
        (node(has="boot_mode:bios", asks="not JSON"), "legacy", "read"),
        (node("bios", has="boot_mode:uefi", provision_state="available"), "UEFI", "read"),
        (node(driver_internal_info={"deploy_boot_mode": "uefi"}), "UEFI", "unknown"),
        (node(provision_state="enroll"), "UEFI", "default"),
    ],
)
def test_adoption_takes_the_mode_from_the_bmc_and_then_from_the_node(found, mode, source):
    host = running(managed=False)
    boot_modes.take_boot_mode(host, found)
    assert (host.boot_mode, host.boot_mode_source) == (mode, source)


@pytest.mark.parametrize(
    ("stated", "found"), [("UEFI", node("bios")), ("legacy", node("uefi", True)), (SECURE, node("uefi", False))]
)
def test_rule_10_a_stated_mode_that_the_bmc_contradicts_is_refused_only_for_a_running_machine(stated, found):
    host = running(stated, "stated")
    with pytest.raises(OperationFailed, match="its BMC reports"):
        boot_modes.take_boot_mode(host, found)
    boot_modes.take_boot_mode(host, found | {"provision_state": "available"})
    assert host.boot_mode == stated


@pytest.mark.parametrize(
    ("host", "found", "words"),
    [
        (running(), node("bios", has="boot_mode:uefi"), "takes the node over"),
        (running(), node("bios"), "A rebuild would switch"),
        (running(SECURE, "read"), node("uefi", False, has="secure_boot:true"), "A rebuild would switch"),
        (running(), node(has="boot_mode:uefi"), "as a guess"),
        (running(image_name="os"), node("uefi", False, asks={"secure_boot": "true"}), "takes the node over"),
    ],
)
def test_adopting_again_ends_the_drift_of_a_wrong_or_guessed_mode(host, found, words):
    assert words in boot_modes.boot_mode_drift(host, found)

    boot_modes.take_boot_mode(host, found)
    for path, value in corrections(host, found).items():
        field, key = path.split("/")
        found[field][key] = value

    assert boot_modes.boot_mode_drift(host, found) is None
    assert "boot_mode:uefi" not in str(found["properties"]) or found["boot_mode"] == "uefi"


@pytest.mark.parametrize(
    ("host", "found"),
    [
        (running(), node("uefi", True, has="boot_mode:uefi")),
        (running(image_name="os"), node("bios", has="boot_mode:bios")),
        (running("legacy", "stated"), node("uefi", has="boot_mode:uefi")),
        (running("legacy", "stated", image_name="os"), node(has="boot_mode:uefi")),
        (running(source="unknown"), node()),
    ],
)
def test_rule_1_a_mode_for_the_next_rebuild_is_no_drift_and_stays_out_of_the_node(host, found):
    assert (boot_modes.boot_mode_drift(host, found), corrections(host, found)) == (None, {})


def test_an_unknown_mode_asks_for_nothing_until_someone_states_it(records):
    host = records.host(state="provisioned", ironic=records.ironic("main"))
    Host.objects.update(boot_mode_source="unknown")
    host.refresh_from_db()
    assert (serialize(host)["boot_mode"], "UEFI" in export_hosts(Host.objects.all(), "csv")) == ("UEFI", False)
    planned = records.request("rebuild", host, image="os").secret_params["deployment"]
    assert capabilities(node(has="raid_level:1"), planned["boot_mode"]) == "raid_level:1"

    host = host_records.edit_host(SYSTEM, host.pk, {"boot_mode": "UEFI"})

    assert host.generation > host.observed_generation
    assert corrections(host, node())["properties/capabilities"] == "boot_mode:uefi"


@pytest.mark.parametrize("source", ["default", "unknown"])
def test_a_host_that_is_sent_back_as_it_was_read_does_not_state_its_boot_mode(records, source):
    host = records.host()
    Host.objects.update(boot_mode_source=source)
    as_read = {"boot_mode": "UEFI", "boot_mode_source": source}

    assert host_records.edit_host(SYSTEM, host.pk, as_read).boot_mode_source == source
    assert host_records.edit_host(SYSTEM, host.pk, as_read | {"boot_mode": "legacy"}).boot_mode_source == "stated"
