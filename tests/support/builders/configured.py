"""Hosts with a reading of their firmware, BIOS settings and RAID, and a profile that differs from it."""

from uuid import uuid4

from inventory.models import Ironic, Profile
from inventory.services.hosts.readings import Found, store_reading
from tests.support.builders import fleet

OFFERED = {"boot": ["redfish-virtual-media"], "bios": ["redfish"], "firmware": ["redfish"], "raid": ["redfish"]}
MIRROR = {"logical_disks": [{"raid_level": "1", "size_gb": 446}]}
NEW_BIOS = [{"component": "bios", "version": "2.5", "url": "http://127.0.0.1:1/bios.bin"}]
REGISTRY = {
    "Turbo": {"attribute_type": "Enumeration", "allowable_values": ["On", "Off"]},
    "Delay": {"attribute_type": "Integer", "lower_bound": 60, "upper_bound": 600},
    "Model": {"attribute_type": "String", "read_only": True},
}


def read_as(host, *, version="2.4", turbo="On", raid=()):
    firmware, bios = {"bios": {"current_version": version}}, {"Turbo": turbo, "Delay": "60", "Model": "R1"}
    store_reading(host, Found(firmware=firmware, bios=bios, registry=REGISTRY, raid=list(raid)))
    return fleet.observe_host(host)


def read_host(name="web-1", state="available", **observed):
    if not Ironic.objects.filter(name="ams-1").exists():
        fleet.make_ironic()
    ironic = fleet.observe_ironic("ams-1", drivers={"redfish": OFFERED}, api_version="1.115")
    return read_as(fleet.make_host(name, state=state, ironic=ironic, node_uuid=uuid4(), **observed))


def whole_profile():
    wanted = {"firmware": NEW_BIOS, "bios": {"Turbo": "Off"}, "raid": MIRROR, "burn_in": {"cpu_seconds": 60}}
    return Profile.objects.create(name="db", selector="site=ams", **wanted)
