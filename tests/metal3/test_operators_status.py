"""A resource's status and HardwareData, held against what a baremetal-operator writes. The API server is real."""

import json
import uuid

import pytest
from django.db import transaction
from django.utils import timezone

from deploy.lab.hardware import Hardware
from deploy.lab.plan import MachinePlan
from inventory.metal3.resource import INSPECT, STATUS
from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from inventory.services.hosts.hardware import store_inventory
from tests.support.metal3.controllers import IMAGE
from tests.support.metal3.resources import MAC, end, host_in, store_seen, stored_seen

DETAILS = "inspect.metal3.io/hardwaredetails"
BY_PATH = "/dev/disk/by-path/pci-0000:00:17.0-ata-1"
THEN = "2020-01-01T00:00:00Z"
HARDWARE = {
    "hostname": "as-inspected-then",
    "cpu": {"arch": "x86_64", "count": 2, "flags": ["aes", "vmx"]},
    "firmware": {"bios": {"date": "03/14/2019", "vendor": "Acme", "version": "1"}},
    "nics": [{"name": "eno1", "mac": MAC, "model": "0x8086 0x159b", "lldp": {"switchID": "52:00:00:00:00:09"}}],
    "storage": [{"name": BY_PATH, "alternateNames": ["/dev/sda", BY_PATH], "wwnWithExtension": "0x5000"}],
}


@transaction.atomic
def store_report():
    """Give the host what the lab's agent reports, with what Ironic's hooks make of it."""
    inventory = Hardware(MachinePlan("h", "ams", "rack-1")).inventory("uefi", network_boot=False)
    inventory["interfaces"][0]["mac_address"] = MAC
    inventory["cpu"] |= {"flags": ["vmx", "aes"], "frequency": "2199.998"}
    lldp = {"switch_chassis_id": "52:00:00:00:00:09", "switch_port_id": "Ethernet1/1"}
    lldp |= {"switch_port_vlans": [{"id": 7, "name": "boot"}], "switch_port_untagged_vlan_id": 7}
    found = {"parsed_lldp": {"eno1": lldp}, "all_interfaces": {"eno1": {"pxe_enabled": True}}}
    host = host_records.lock_host(Host.objects.get().pk)
    store_inventory(host, {"inventory": inventory, "plugin_data": found}, {})
    host_records.save_host(SYSTEM, host)


def succeed(**host):
    Operation.objects.filter(state="queued").update(state="running", started_at=timezone.now())
    end(**host)


def operators_status(state, node):
    running = state == "provisioned"
    conditions = [
        ("Manageable", True, "Manageable"),
        ("AvailableForProvisioning", not running, "NotAvailable" if running else "Available"),
        ("Provisioned", running, "Provisioned" if running else "NotProvisioned"),
        ("Ready", running, "Provisioned" if running else "NotProvisioned"),
        ("Progressing", False, "NotProgressing"),
        ("Healthy", "Unknown", "Unknown"),
        ("SomeoneElses", True, "Kept"),
    ]
    common = {"message": "", "observedGeneration": 1, "lastTransitionTime": THEN}
    provisioning = {"state": state, "ID": str(node), "image": IMAGE if running else {"url": ""}, "bootMode": "UEFI"}
    provisioning |= {"rootDeviceHints": {"deviceName": "/dev/sda"}, "raid": {"softwareRAIDVolumes": []}}
    return {
        "operationalStatus": "OK",
        "errorMessage": "",
        "errorCount": 0,
        "poweredOn": True,
        "lastUpdated": THEN,
        "hardwareProfile": "unknown",
        "hardware": HARDWARE,
        "provisioning": provisioning,
        "operationHistory": {key: {"start": THEN, "end": THEN} for key in ("register", "inspect", "provision")},
        "conditions": [{"type": kind, "status": str(holds), "reason": why} | common for kind, holds, why in conditions],
    }


def take_over(one, state, spec=None, moved=False):
    host = host_in("provisioned" if state == "provisioned" else "enrolled", managed=False)
    left = operators_status(state, host.node_uuid)
    spec = {"architecture": "x86_64"} | ({"image": IMAGE} if state == "provisioned" else {}) | (spec or {})
    if moved:
        one.make(spec, annotations={STATUS: json.dumps(left | {"hardware": None})})
    else:
        one.make(spec)
        one.kube.patch(f"{one.hosts}/h/status", {"status": left})
    one.give_hardware_data(HARDWARE)
    statuses = [one.settle()]
    store_report()
    succeed(managed=True)
    statuses.append(one.settle())
    if state == "available":
        succeed()
        statuses.append(one.settle())
    return left, statuses


@pytest.mark.parametrize(("state", "moved"), [("provisioned", False), ("available", False), ("provisioned", True)])
def test_a_takeover_keeps_all_that_the_operator_wrote(one, state, moved):
    left, statuses = take_over(one, state, moved=moved)

    for status in statuses:
        (honoured,) = [each for each in status["conditions"] if each["type"] == "SpecHonoured"]
        status["conditions"].remove(honoured)
        assert {key: status.get(key) for key in left} | {"lastUpdated": THEN} == left
        assert honoured["status"] == "True"
    assert one.hardware_data() == HARDWARE


def test_a_running_hosts_status_keeps_the_boot_mode_and_checksum_that_it_was_provisioned_with(one):
    left, statuses = take_over(one, "provisioned", {"bootMode": "legacy", "image": IMAGE | {"checksum": "b" * 64}})

    assert statuses[-1]["provisioning"] == left["provisioning"]


def test_an_inspection_replaces_the_operators_hardware_with_as_much(one):
    left, _ = take_over(one, "available")
    one.annotate("h", INSPECT)
    one.settle()
    store_report()
    succeed()

    status = one.settle()

    hardware, history = status["hardware"], status["operationHistory"]
    assert (hardware["cpu"]["flags"], hardware["cpu"]["clockMegahertz"]) == (["aes", "vmx"], 2200)
    assert hardware["firmware"]["bios"] == {"date": "03/14/2025", "vendor": "Ironyard Lab", "version": "2.4.1"}
    assert hardware["nics"][0] | {"ip": ""} == {
        **{"name": "eno1", "mac": MAC, "ip": "", "model": "0x8086 0x159b", "pciAddress": "0000:18:00.0"},
        **{"speedGbps": 25, "pxe": True, "vlanId": 7, "vlans": [{"id": 7, "name": "boot"}]},
        "lldp": {"switchID": "52:00:00:00:00:09", "portID": "Ethernet1/1"},
    }
    disk = hardware["storage"][0]
    assert (disk["name"], disk["alternateNames"], disk["wwnWithExtension"]) == (
        BY_PATH,
        ["/dev/sda", BY_PATH],
        disk["wwn"],
    )
    assert one.hardware_data() == hardware
    assert history["inspect"]["start"] > THEN and history["register"] == left["operationHistory"]["register"]


def test_hardware_that_the_last_release_cut_down_is_published_whole_again(one):
    take_over(one, "provisioned")
    store_seen({key: value for key, value in stored_seen().items() if key in ("vouched", "met", "generation", "host")})
    one.kube.patch(f"{one.hosts}/h/status", {"status": {"hardware": {"cpu": {"flags": None}}}})

    assert one.settle()["hardware"]["cpu"]["flags"] == one.hardware_data()["cpu"]["flags"] == ["aes", "vmx"]


@pytest.mark.parametrize(
    ("profile", "hints"), [("dell-raid", {"hctl": "0:2:0:0"}), ("", {"deviceName": "/dev/sda"}), ("empty", {})]
)
def test_the_default_root_disk_is_the_hardware_profiles_in_the_status_and_in_the_provision(one, profile, hints):
    host_in("available")
    one.make({"image": IMAGE, "hardwareProfile": profile})

    assert one.settle()["provisioning"]["rootDeviceHints"] == hints
    assert Operation.objects.get().params.get("root_device", {}) == hints


def test_given_hardware_is_published_and_can_be_given_again_while_inspection_is_disabled(one):
    host_in("available")
    one.make(annotations={INSPECT: "disabled", DETAILS: json.dumps(HARDWARE)})
    assert one.settle()["hardware"] == HARDWARE and DETAILS not in one.get("h")["metadata"]["annotations"]

    one.annotate("h", DETAILS, '{"HostName": "again", "cpu": null}')
    assert one.settle()["hardware"] == {"hostname": "again"}

    one.give_hardware_data({"hostname": "from-hardware-data"})
    one.annotate("h", DETAILS, json.dumps(HARDWARE))
    assert one.settle()["hardware"] == one.hardware_data() == {"hostname": "from-hardware-data"}
    assert DETAILS not in one.get("h")["metadata"]["annotations"] and not Operation.objects.exists()


def test_given_hardware_does_not_replace_an_inspections_unless_inspection_is_disabled(one):
    take_over(one, "provisioned")

    one.annotate("h", DETAILS, '{"hostname": "other"}')

    assert one.settle()["hardware"] == HARDWARE and DETAILS not in one.get("h")["metadata"]["annotations"]
    events = one.kube.get(f"/api/v1/namespaces/{one.namespace}/events")["items"]
    assert "HardwareDetailsIgnored" in [each["reason"] for each in events]


def test_given_hardware_that_is_unfit_stays_where_it_is_with_the_cause(one):
    host_in("available")
    one.make({"inspectionMode": "disabled"})
    for text, cause in [
        ("{", "not JSON"),
        ("[]", "the annotation must be an object"),
        ('{"ram": 1}', "ram is not a field"),
        ('{"cpu": {"count": "2"}}', "cpu.count must be a whole number"),
        ('{"nics": [{"mac": "x"}]}', "nics[0].mac must be a MAC"),
    ]:
        one.annotate("h", DETAILS, text)
        assert cause in one.condition("SpecHonoured")["message"]
        assert one.get("h")["metadata"]["annotations"][DETAILS] == text and "hardware" not in one.get("h")["status"]


def test_an_unfit_status_annotation_does_not_keep_the_status_from_being_written(one):
    unfit = dict.fromkeys(("conditions", "operationHistory", "goodCredentials", "hardwareProfile"), 7)
    unfit |= {"provisioning": {"raid": 7, "bootMode": [], "ID": str(uuid.uuid4())}, "hardware": {"nics": 7}}
    one.create("h", {}, annotations={STATUS: json.dumps(unfit)})

    assert one.settle()["provisioning"]["state"] == "unmanaged"
