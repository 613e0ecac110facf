"""The agent lists an md array beside its members, and would as readily write the image over a member."""

import pytest

from inventory.base.errors import InvalidInput
from inventory.preflight.records import Records
from inventory.services.hosts.snapshots import store_snapshot
from tests.support.builders.inspected import GIB, HDD, SSD, disk, inspect

MIRROR = {"raid_level": "1", "controller": "software", "size_gb": "MAX"}
SECOND_SSD = disk("/dev/sdc", SSD["size"], model=SSD["model"], serial="ZC11")
OF_THE_SSDS = MIRROR | {"physical_disks": [{"serial": "ZC10"}, {"serial": "ZC11"}]}


def host_with(records, volumes, gibibytes):
    arrays = [disk(f"/dev/md{number}", size * GIB) for number, size in enumerate(gibibytes)]
    host = inspect(records.host(state="available", ironic=records.ironic("ams-1")), [HDD, SSD, SECOND_SSD, *arrays])
    node = {"driver": "redfish", "driver_info": {}, "properties": {}, "target_raid_config": {"logical_disks": volumes}}
    store_snapshot(host, {"node": node})
    return host


@pytest.mark.parametrize(
    ("volume", "size", "hints"),
    [
        (MIRROR, 400, {"serialNumber": HDD["serial"]}),
        (MIRROR, 400, {"minSizeGigabytes": 100}),
        (MIRROR, 3, {}),
        (OF_THE_SSDS, 400, {"deviceName": "/dev/sdc"}),
    ],
)
def test_rule_10_a_deployment_onto_a_member_is_refused(records, volume, size, hints):
    host = host_with(records, [volume], [size])

    with pytest.raises(InvalidInput, match=r"over a member of the software RAID.*last reported /dev/md0"):
        records.request("provision", host, image="os", root_device=hints)


@pytest.mark.parametrize(
    ("volume", "hints", "written"),
    [
        (MIRROR, {}, ["/dev/md0"]),
        (MIRROR, {"deviceName": "/dev/md0"}, ["/dev/md0"]),
        (MIRROR, {"deviceName": "/dev/md127"}, []),
        (OF_THE_SSDS, {"serialNumber": HDD["serial"]}, ["/dev/sda"]),
        (MIRROR | {"physical_disks": [{"size": ">= 100"}] * 2}, {"serialNumber": HDD["serial"]}, ["/dev/sda"]),
    ],
)
def test_rule_10_the_array_and_any_disk_that_may_be_outside_it_are_let_through(records, volume, hints, written):
    chosen = Records(host_with(records, [volume], [400])).root_disk(hints)

    assert (chosen.finding.error_code or None, [each["name"] for each in chosen.candidates]) == (None, written)


@pytest.mark.parametrize(
    ("volume", "hints", "refused"),
    [
        (MIRROR, {"serialNumber": "ZC1"}, True),
        (MIRROR, {"deviceName": "/dev/sda"}, True),
        (MIRROR, {"deviceName": "/dev/md0"}, False),
        (MIRROR, {"minSizeGigabytes": 100}, False),
        (OF_THE_SSDS, {"serialNumber": "ZC1"}, False),
        (MIRROR | {"controller": "RAID.1"}, {"serialNumber": "ZC1"}, False),
    ],
)
def test_rule_10_with_no_inspection_a_drive_is_refused_if_ironic_built_an_array_of_all(records, volume, hints, refused):
    host, raid = records.host(), {"logical_disks": [volume]}

    assert bool(Records(host, {"raid_config": raid}).root_disk(hints).finding.error_code) is refused
    assert not Records(host, {"target_raid_config": raid}).root_disk(hints).finding.error_code


def test_of_two_arrays_the_agent_takes_the_smaller_whichever_is_the_root_volume(records):
    host = host_with(records, [MIRROR | {"size_gb": 300, "is_root_volume": True}, MIRROR], [300, 100])

    chosen = Records(host).root_disk({})

    assert chosen.candidates[0]["name"] == "/dev/md1" and "is_root_volume" in chosen.warning
