"""Profiles, and hosts that have been read."""

from inventory.policy.access import SYSTEM
from inventory.services import profiles
from inventory.services.hosts.readings import Found, store_reading

FIRMWARE = [{"component": "bios", "version": "2.5.0", "url": "http://127.0.0.1/bios.bin?sig=marker-signature"}]
MIRROR = {"logical_disks": [{"raid_level": "1", "size_gb": "MAX"}]}
REGISTRY = {"Sriov": {"attribute_type": "Enumeration", "allowable_values": ["Enabled", "Disabled"]}}


def profile(name="compute", **fields):
    wanted = {"bios": {"Sriov": "Enabled"}, "firmware": FIRMWARE, "raid": MIRROR}
    return profiles.create_profile(SYSTEM, {"name": name, **wanted, **fields})


def read(host, version="2.5.0", sriov="Enabled", raid=({"raid_level": "1", "size_gb": 447},)):
    """Store a reading, which by default complies with `profile()`."""
    found = Found(
        firmware={"bios": {"current_version": version}, "bmc": {"current_version": "1.10.0"}},
        bios={"Sriov": sriov, "AssetTag": host.name},
        registry=REGISTRY,
        raid=None if raid is None else list(raid),
    )
    return store_reading(host, found)
