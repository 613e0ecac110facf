"""Selectors, as queries and as a filter of the host lists."""

import pytest

from inventory.base.errors import InvalidInput
from inventory.models import Host
from inventory.policy.selectors import parse_selector
from inventory.services.hosts.hardware import store_inventory
from tests.support.builders import fleet

BMC_VIDEO = {"vendor_id": "1a03", "class": "030000"}
NVIDIA = {"vendor_id": "10de", "class": "030200"}
NVIDIA_SWITCH = {"vendor_id": "10de", "class": "068000"}
OVER_REDFISH = {"vendor_id": "0x10DE", "class": "DisplayController"}


def inspected(name, vendor, product, cpus, memory_mb, disks, *, by_agent=(), by_bmc=(), **fields):
    host = fleet.make_host(name, **fields)
    inventory = {
        "system_vendor": {"manufacturer": vendor, "product_name": product},
        "cpu": {"count": cpus},
        "memory": {"physical_mb": memory_mb},
        "disks": [{"name": f"/dev/sd{number}"} for number in range(disks)],
        "pci_devices": list(by_bmc),
    }
    store_inventory(host, {"inventory": inventory, "plugin_data": {"pci_devices": list(by_agent)}}, {})
    host.save()


@pytest.fixture
def hosts(db):
    big = {"labels": {"role": "db", "example.com/tier": "a,b"}, "power": "on", "health": "OK", "image_name": "noble"}
    inspected(
        "big",
        "Dell, Inc.",
        "PowerEdge R650",
        128,
        524288,
        4,
        by_agent=[BMC_VIDEO, NVIDIA, NVIDIA, NVIDIA_SWITCH],
        **big,
    )
    small = {"labels": {"role": "web"}, "power": "off", "error_code": "bmc_failed", "state": "available"}
    inspected("small", "HPE", None, 16, 65536, 1, by_bmc=[OVER_REDFISH], **small)
    Host.objects.filter(pk=fleet.make_host("bare").pk).update(ironic=None, power=None, hardware=None, state="new")
    Host.objects.filter(name="big").update(state="provisioned")


def test_a_selector_and_its_negation_divide_the_hosts(hosts):
    big = Host.objects.get(name="big")
    cases = {
        "name=big": "big",
        " name == big ": "big",
        f"site={big.site},name notin (big, small)": "bare",
        f"site!={big.site}": "",
        "state in (available,provisioned)": "big small",
        "image=noble": "big",
        "image!=noble": "bare small",
        'image=""': "bare small",
        "cluster!=prod,failure_domain notin (nowhere),ironic!=none": "bare big small",
        "power=off": "small",
        "power!=on": "bare small",
        "health=OK": "big",
        "health=unknown": "bare small",
        "error=true": "small",
        "error=false": "bare big",
        "model=poweredge R650": "big",
        "model!=PowerEdge R650": "bare small",
        "manufacturer in ('Dell, Inc.',HPE)": "big small",
        "cpus>16": "big",
        "cpus<=16": "small",
        "cpus!=16": "bare big",
        "memory_gb>=512": "big",
        "memory_gb<64.5": "small",
        "memory_gb in (64,128)": "small",
        "disks=4": "big",
        "disks<2": "small",
        "gpus=2": "big",
        "gpus=1": "small",
        "gpus=0": "bare",
        "labels.role=db": "big",
        "labels.role!=db": "bare small",
        "labels.role notin (db,web)": "bare",
        'labels.example.com/tier="a,b",cpus>=1': "big",
    }
    for text, names in cases.items():
        selected = parse_selector(text)
        assert sorted(host.name for host in Host.objects.filter(selected)) == names.split(), text
        assert Host.objects.exclude(selected).count() == 3 - len(names.split()), text


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (" ", "empty"),
        ("site=ams,", "Term 2"),
        ("site=ams,,cpus>1", "Term 2"),
        ("colour!=red", "colour"),
        ("labels.!=db", "labels."),
        ("site", "`site`"),
        ("site!=", "`site!=`"),
        ("site!=ams and fra", "ams and fra"),
        ("site=ams state=new", "site=ams state=new"),
        ("name!=db-*", "db-*"),
        ("state notin ()", "state notin ()"),
        ("state in (new,)", "(new,)"),
        ("state in (new,site=ams", "(new,site=ams"),
        ('model!="R650', '"R650'),
        ("state!=availble", "availble"),
        ("power notin (on,of)", "`of`"),
        ("error!=perhaps", "perhaps"),
        ("memory_gb>=256G", "256G"),
        ("cpus!=nan", "nan"),
        ("name>a", "name>a"),
        ("labels.rack>3", "labels.rack>3"),
        ("name!=a\0", "printed"),
        ("name!=" + "a" * 2000, "2,000"),
        (",".join(["cpus>1"] * 51), "50 terms"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_a_mistake_is_refused_and_named(text, named):
    with pytest.raises(InvalidInput) as refusal:
        parse_selector(text)
    assert named in refusal.value.errors["selector"][0]
