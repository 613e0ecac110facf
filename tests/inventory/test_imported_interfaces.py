"""Interfaces through an import and an export."""

import csv
import io
import json

import pytest

from inventory.formats.exports import FORMATS
from inventory.machine.hardware import normal_hardware
from inventory.models import Address, Host
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.imports.exports import export_hosts
from inventory.services.imports.host_import import import_file
from inventory.services.networks.config_drive import network_data_of
from inventory.services.networks.network_records import create_network
from tests.inventory.formats.files import MAC, said
from tests.support.builders import fleet
from tests.support.builders.interfaces import BONDED, CLIENT_ID, IB_ADDRESS, IB_MAC

HEADER = "name,mac,ip,netmask,gateway,vlan\n"


@pytest.fixture(autouse=True)
def site(db):
    return fleet.make_site("ams")


def load(text, **options):
    return import_file(SYSTEM, text.encode(), {"site": "ams"} | options)


def test_a_tables_address_reaches_the_config_drive_and_goes_to_no_other_host():
    table = f"{HEADER}a,{MAC},203.0.113.9,255.255.255.240,203.0.113.1,30"
    load(table, dry_run=True)
    assert not Address.objects.exists()
    load(table)

    data = network_data_of(Host.objects.get())
    (nic, vlan), (network,) = data["links"], data["networks"]
    assert (nic["ethernet_mac_address"], vlan["vlan_id"], network["link"]) == (MAC, 30, vlan["id"])
    assert (network["ip_address"], network["netmask"]) == ("203.0.113.9", "255.255.255.240")
    assert load(table).counts["unchanged"] == 1
    assert "a has 203.0.113.9 already" in said(load(f"{HEADER}b,,203.0.113.9,28,,", dry_run=True).reading, "error")


def test_a_row_corrects_an_address_and_clears_nothing():
    load(f"{HEADER}a,{MAC},203.0.113.9,28,203.0.113.1,")
    for row in (f"a,{MAC},203.0.113.9,28,,", f"a,{MAC},,,,"):
        assert load(HEADER + row).counts["unchanged"] == 1

    load(f"{HEADER}a,{MAC},203.0.113.10,28,203.0.113.1,")
    assert [row.ip for row in Address.objects.all()] == ["203.0.113.10"]


def test_the_row_of_a_retired_host_does_not_refuse_the_file():
    fleet.make_host("a", state="retired")

    report = load(f"{HEADER}a,,203.0.113.9,28,,\nb,,203.0.113.10,28,,")

    assert [row.ip for row in Address.objects.all()] == ["203.0.113.10"]
    assert "It is retired" in said(report.reading)


@pytest.mark.parametrize(
    ("titles", "cells"),
    [("Interfaces", "4"), ("Interfaces", "eth0 eth1"), ("Serial number,Serial no", "A,B"), ("VLAN,VLAN", "1,2")],
)
def test_a_column_that_only_describes_a_host_does_not_refuse_the_file(titles, cells):
    report = load(f"name,mac,{titles}\na,{MAC},{cells}")

    assert report.counts["created"] == 1 and "ignored" in said(report.reading)


def test_two_columns_for_one_part_of_an_address_are_refused():
    report = load(f"name,mac,ip,netmask,VLAN,VLAN\na,{MAC},203.0.113.9,28,1,2", dry_run=True)

    assert "could both be the vlan" in said(report.reading, "error")


def test_a_flat_row_does_not_undo_a_bond():
    fleet.make_host("a", given={"interfaces": BONDED})
    same, other = (load(f"{HEADER}a,,203.0.113.{last},26,,") for last in (9, 10))
    assert Host.objects.get().interfaces == BONDED
    assert "keeps its interfaces" in said(other.reading) and "keeps its interfaces" not in said(same.reading)


def test_netboxs_site_is_found_by_its_slug_and_its_asset_facts_are_labels():
    fleet.make_site("Lyon-2")
    import_file(SYSTEM, b"Name,Status,Tenant,Site,Asset tag\na,Active,Shop,Lyon 2,T-7", {})
    host = Host.objects.get()
    assert (host.site.name, host.running, host.labels) == ("Lyon-2", True, {"tenant": "Shop", "asset-tag": "T-7"})


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_export_with_state_and_hardware_imports_again_with_its_interfaces(format_name):
    create_network(SYSTEM, {"name": "data", "site": "ams", "cidr": "198.51.100.0/24"})
    ib = {"name": "ib0", "type": "infiniband", "mac": IB_ADDRESS, "client_id": CLIENT_ID}
    hardware = normal_hardware({"inventory": {"system_vendor": {"product_name": "=X1"}, "memory": {"physical_mb": 8}}})
    given = {"interfaces": [*BONDED, ib | {"addresses": [{"network": "data"}]}]}
    before = fleet.make_host("a", given=given, hardware=hardware, power="on").interfaces

    text = export_hosts(visible_hosts(SYSTEM), format_name, ["state", "hardware"])
    report = load(text)
    assert report.counts["unchanged"] == 1 and "ignored" not in said(report.reading) and "=X1" in text
    Host.objects.all().delete()
    load(text)
    assert Host.objects.get().interfaces == before

    if format_name == "csv":
        (row,) = csv.DictReader(io.StringIO(text))
        assert (row["state"], row["power"], row["hardware_product"]) == ("new", "on", "'=X1")
    elif format_name == "json":
        assert json.loads(text)["hosts"][0]["hardware"] == hardware


def test_inspection_keeps_an_infiniband_nics_address_and_client_id():
    nics = [{"mac_address": IB_ADDRESS}, {"mac_address": IB_MAC, "client_id": CLIENT_ID}, {"mac_address": MAC}]
    whole, mellanox, ethernet = normal_hardware({"inventory": {"interfaces": nics}})["nics"]
    assert (whole["infiniband_address"], whole["client_id"]) == (IB_ADDRESS, CLIENT_ID)
    assert (mellanox["mac"], mellanox["client_id"]) == (IB_MAC, CLIENT_ID) and "client_id" not in ethernet
