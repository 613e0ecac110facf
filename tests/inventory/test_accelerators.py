"""GPUs and other accelerators, as the agent, Redfish and Ironic's hook report them."""

from importlib import import_module
from pathlib import Path

import pytest
from django.apps import apps

import inventory
from inventory.machine.hardware import normal_hardware
from inventory.models import Host
from inventory.policy.selectors import parse_selector
from inventory.services.hosts.hardware import store_inventory
from tests.support.builders import fleet

T4 = {"vendor_id": "10de", "product_id": "1eb8", "class": "030200", "revision": "a1", "bus": "0000:3b:00.0"}


@pytest.mark.parametrize(
    ("vendor", "product", "pci_class", "kind"),
    [
        ("10de", "2330", "030200", "gpu"),
        ("10de", "2684", "030000", "gpu"),
        ("1002", "740f", "038000", "gpu"),
        ("1002", "74a1", "120000", "gpu"),
        ("8086", "56c0", "038000", "gpu"),
        ("0x10DE", "0x20B5", "DisplayController", "gpu"),
        ("1da3", "1020", "120000", "other"),
        ("8086", "4940", "0b4000", "other"),
        ("0x10ee", "0x5004", "ProcessingAccelerators", "other"),
        pytest.param("1a03", "2000", "030000", None, id="ASPEED"),
        pytest.param("0x102b", "0x0536", "DisplayController", None, id="Matrox"),
        pytest.param("1002", "515e", "030000", None, id="ES1000"),
        pytest.param("8086", "3e96", "038000", None, id="in-the-processor"),
        pytest.param("10de", "22a3", "068000", None, id="NVSwitch"),
        pytest.param("10de", "22ba", "040300", None, id="audio-of-a-GPU"),
        ([], {}, None, None),
    ],
)
def test_a_device_is_told_by_its_class_and_vendor(vendor, product, pci_class, kind):
    devices = {"pci_devices": [{"vendor_id": vendor, "product_id": product, "class": pci_class}]}
    for report in ({"plugin_data": devices}, {"inventory": devices, "plugin_data": {}}, devices):
        assert [each["kind"] for each in normal_hardware(report)["accelerators"]] == ([kind] if kind else [])


def test_ironics_hook_names_a_device_and_does_not_count_it_twice():
    named = {"vendor_id": "10de", "device_id": "1eb8", "type": "GPU", "device_info": "T4", "pci_address": T4["bus"]}
    found = [
        {"kind": "gpu", "vendor": "NVIDIA", "model": "T4"}
        | {key: named[key] for key in ("vendor_id", "device_id", "pci_address")}
    ]
    assert normal_hardware({"plugin_data": {"pci_devices": [T4]}}, {"accelerators": [named]})["accelerators"] == found
    assert normal_hardware({}, {"accelerators": [named]})["accelerators"] == found
    assert normal_hardware({}, {"accelerators": "none"})["accelerators"] is None


def gpus_after(host, serial, devices):
    report = {"inventory": {"system_vendor": {"serial_number": serial}}, "plugin_data": {"pci_devices": devices}}
    store_inventory(host, report, {})
    host.save()
    return next(count for count in range(3) if Host.objects.filter(parse_selector(f"gpus={count}")))


def test_an_inspection_that_lists_no_pci_devices_keeps_the_gpus_of_the_same_machine(db):
    host = fleet.make_host()
    inspections = [("S1", [T4, T4]), ("S1", None), ("S1", [T4]), ("S2", None)]
    assert [gpus_after(host, *each) for each in inspections] == [2, 2, 1, 0]


def test_an_upgrade_reads_the_gpus_from_the_reports_that_were_kept(db):
    host = fleet.make_host()
    gpus_after(host, "S1", [T4])
    Host.objects.update(hardware={key: value for key, value in host.hardware.items() if key != "accelerators"})
    fleet.make_host("never-inspected")

    (migration,) = Path(inventory.__file__).parent.glob("migrations/*_accelerators.py")
    import_module(f"inventory.migrations.{migration.stem}").read_kept_reports(apps, None)

    assert dict(Host.objects.values_list("name", "hardware")) == {host.name: host.hardware, "never-inspected": None}
