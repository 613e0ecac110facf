"""A sync against NetBox itself. `make test-netbox` runs it."""

import pynetbox
import pytest

from deploy.lab.real_netbox import PAGE_SIZE, running_netbox
from inventory.models import Host
from inventory.policy.access import SYSTEM
from inventory.services.netbox import sources
from tests.support.builders.fleet import make_site
from tests.support.netbox import FakeNetBox, add_source, inspected, sync

pytestmark = [pytest.mark.django_db, pytest.mark.extended, pytest.mark.long, pytest.mark.timeout(1800)]
SERVERS = 2 * PAGE_SIZE + 2
MAC = "52:54:00:0a:00:01"


def on(interface):
    return {"assigned_object_type": "dcim.interface", "assigned_object_id": interface.id}


def add_rack(api):
    """Add a rack of planned servers, of which the first is active and has a bond, and one server elsewhere."""
    dcim, ipam = api.dcim, api.ipam
    ams, fra = dcim.sites.create([{"name": "Amsterdam 1", "slug": "ams"}, {"name": "Frankfurt", "slug": "fra"}])
    maker = dcim.manufacturers.create(name="Acme", slug="acme")
    kind = {"device_type": dcim.device_types.create(manufacturer=maker.id, model="S-200", slug="s-200").id}
    kind["role"] = dcim.device_roles.create(name="Server", slug="server").id
    api.extras.custom_fields.create(name="ironyard_state", type="text", object_types=["dcim.device"])
    dcim.devices.create(name="elsewhere", site=fra.id, **kind)
    kind |= {"site": ams.id, "rack": dcim.racks.create(name="Row 1", site=ams.id).id, "status": "planned"}
    kind["tenant"] = api.tenancy.tenants.create(name="Payments", slug="payments").id
    devices = dcim.devices.create([kind | {"name": f"db-{n}", "asset_tag": f"A-{n}"} for n in range(1, SERVERS + 1)])
    nics = dcim.interfaces.create([{"device": each.id, "name": "eno1", "type": "25gbase-x-sfp28"} for each in devices])
    bmcs = dcim.interfaces.create(
        [{"device": each.id, "name": "bmc", "type": "1000base-t", "mgmt_only": True} for each in devices]
    )
    bond = dcim.interfaces.create(device=devices[0].id, name="bond0", type="lag", mtu=9000)
    nics[0].update(
        {"lag": bond.id, "primary_mac_address": dcim.mac_addresses.create(mac_address=MAC, **on(nics[0])).id}
    )
    tagging = {"mode": "access", "untagged_vlan": ipam.vlans.create(vid=210, name="data").id, "parent": bond.id}
    nics[0] = dcim.interfaces.create(device=devices[0].id, name="bond0.210", type="virtual", **tagging)
    primary = ipam.ip_addresses.create([{"address": f"198.51.100.{n}/24"} | on(nic) for n, nic in enumerate(nics, 1)])
    oob = ipam.ip_addresses.create([{"address": f"192.0.2.{n}/24"} | on(bmc) for n, bmc in enumerate(bmcs, 1)])
    parts = zip(devices, primary, oob, strict=True)
    dcim.devices.update([{"id": each.id, "primary_ip4": own.id, "oob_ip": bmc.id} for each, own, bmc in parts])
    dcim.devices.update([{"id": devices[0].id, "status": "active", "serial": "SN1"}])


@pytest.fixture(scope="module")
def netbox(subprocesses, tmp_path_factory):
    with running_netbox(tmp_path_factory.mktemp("netbox")) as (url, token):
        api = pynetbox.api(url, token)
        add_rack(api)
        yield api
        api.http_session.close()


@pytest.fixture(autouse=True)
def source(db, netbox):
    make_site()
    return add_source(netbox.base_url, netbox.token, bmc_username="root", bmc_password="secret")


def test_a_rack_is_read_page_by_page_and_written_back_to(netbox):
    assert len(list(netbox.dcim.devices.filter(site="ams", limit=1000, offset=0))) == PAGE_SIZE
    preview = sync(dry_run=True)
    assert (preview.error_detail, Host.objects.count()) == ("", 0)

    done = sync(plan=preview.report["plan"])

    assert (done.error_detail, done.report["problems"], done.report["counts"]["created"]) == ("", [], SERVERS)
    for number in range(1, SERVERS + 1):
        host = Host.objects.get(name=f"db-{number}")
        assert (host.bmc_address, host.addresses.get().ip) == (f"redfish://192.0.2.{number}", f"198.51.100.{number}")
        assert (host.failure_domain.name, host.labels["asset-tag"], host.running) == (
            "Row-1",
            f"A-{number}",
            number == 1,
        )
    first = Host.objects.get(name="db-1")
    by_type = {each["type"]: each for each in first.interfaces}
    assert (by_type["bond"]["members"], by_type["vlan"]["vlan"], first.boot_mac) == (["eno1"], 210, MAC)
    assert first.labels == {"asset-tag": "A-1", "serial-number": "SN1", "tenant": "Payments", "device-role": "Server"}

    inspected("db-1", "OTHER", MAC)
    inspected("db-2", "SN2", "52:54:00:0a:00:02")
    sources.edit_source(SYSTEM, "racks", {"write_back": ["serial", "macs", "state"]})
    done = sync()

    assert (done.error_detail, [each["field"] for each in done.report["conflicts"]]) == ("", ["inspected serial"])
    disputed, filled = (netbox.dcim.devices.get(name=name) for name in ("db-1", "db-2"))
    assert (disputed.serial, filled.serial, filled.custom_fields["ironyard_state"]) == ("SN1", "SN2", "new")
    assert netbox.dcim.interfaces.get(device="db-2", name="eno1").mac_address == "52:54:00:0A:00:02"
    assert sync().report["writes"] == []


@pytest.mark.parametrize(
    ("query", "code"),
    [
        ("site=ams&rakc=R1", "filter_ignored"),
        ("rack=R1", "filter_ignored"),
        ("cf_unknown=1", "filter_ignored"),
        ("has_oob_ip=perhaps", "filter_ignored"),
        ("site=nowhere", "netbox_failed"),
        # Each of these is known, and finds every device.
        ("role=server&name__n=nobody&is_full_depth=true&status__n=failed", ""),
    ],
)
def test_only_a_filter_that_netbox_ignores_or_refuses_fails(query, code):
    sources.edit_source(SYSTEM, "racks", {"filter": query})

    done = sync(dry_run=True)

    assert done.error_code == code, done.error_detail


def test_a_wrong_token_is_named():
    sources.edit_source(SYSTEM, "racks", {"token": FakeNetBox.token})

    assert "Check the token" in sync().error_detail


def test_the_small_netbox_has_no_field_that_the_real_one_lacks(netbox):
    small = FakeNetBox()
    small.add_server("db-2", address="198.51.100.2/24", oob_ip="192.0.2.2/24", rack="R1", tenant="Payments")
    real = [netbox.dcim.devices.get(name="db-2"), netbox.dcim.interfaces.get(device="db-2", name="eno1")]
    real.append(netbox.ipam.ip_addresses.get(address="198.51.100.2/24"))

    for ours, theirs in zip((small.devices[0], small.interfaces[0], small.addresses[0]), map(dict, real), strict=True):
        assert ours.keys() <= theirs.keys()
        for key in (key for key, value in ours.items() if isinstance(value, dict) and key != "custom_fields"):
            assert ours[key].keys() <= theirs[key].keys(), key
