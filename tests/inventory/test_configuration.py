"""The wanted firmware, BIOS settings and RAID: how they are validated, and compared with a reading."""

import pytest

from inventory.base.errors import InvalidInput
from inventory.models import BiosRegistry, Reading
from inventory.policy.configuration import bios_value, compare
from inventory.serializers.base import StrictSerializer, validate
from inventory.serializers.configuration import BiosField, BurnInField, FirmwareField, RaidField

TYPES = {
    "Sriov": {"attribute_type": "Enumeration", "allowable_values": ["Enabled", "Disabled"]},
    "Delay": {"attribute_type": "Integer", "lower_bound": 60, "upper_bound": 600},
    "Quiet": {"attribute_type": "Boolean"},
    "Tag": {"attribute_type": "String", "max_length": 4},
    "Model": {"attribute_type": "String", "read_only": True},
}
READ = Reading(
    bios={"Sriov": "Enabled", "Delay": "60", "Quiet": "1", "Tag": "ab", "Model": "R1", "Other": "1"},
    registry=BiosRegistry(digest="d", settings=TYPES),
    firmware={"bios": {"current_version": "2.4.1"}},
)
UPDATE = {"component": "bios", "version": "2.5.0", "url": "http://127.0.0.1/bios.bin"}


class Wanted(StrictSerializer):
    raid = RaidField()
    bios = BiosField()
    firmware = FirmwareField()
    burn_in = BurnInField()


def volume(level="1", size="MAX", **more):
    return {"raid_level": level, "size_gb": size, **more}


def raid(*volumes):
    return {"raid": {"logical_disks": list(volumes)}}


@pytest.mark.parametrize(
    ("name", "wanted", "same", "sent"),
    [
        ("Sriov", "enabled", True, "Enabled"),
        ("Sriov", True, True, "Enabled"),
        ("Sriov", False, False, "Disabled"),
        ("Delay", 60, True, 60),
        ("Delay", "120", False, 120),
        ("Quiet", True, True, True),
        ("Quiet", "off", False, False),
        ("Tag", "AB", False, "AB"),
        ("Tag", 12, False, "12"),
        ("Other", 1, True, 1),
    ],
)
def test_a_bios_value_is_compared_and_sent_in_the_registrys_type(name, wanted, same, sent):
    assert compare({"bios": {name: wanted}}, READ).compliance == ("compliant" if same else "differs")
    assert repr(bios_value(name, wanted, READ)) == repr(sent)


@pytest.mark.parametrize(
    ("name", "wanted", "cause"),
    [
        ("sriov", "Enabled", "Its name is Sriov"),
        ("Sriov", "Auto", "Use one of Enabled, Disabled"),
        ("Delay", 601, "at most 600"),
        ("Delay", True, "whole number"),
        ("Quiet", "maybe", "true or false"),
        ("Tag", "abcde", "at most 4"),
        ("Model", "R2", "read-only"),
    ],
)
def test_a_value_that_the_bmc_would_refuse_is_named(name, wanted, cause):
    with pytest.raises(ValueError, match=cause):
        bios_value(name, wanted, READ)


@pytest.mark.parametrize(
    ("wanted", "read", "same"),
    [
        ([], [], True),
        ([], [volume(size=100)], False),
        ([volume(size=100)], [volume(size=99, name="VD0", controller="RAID.1")], True),
        ([volume(size=100)], [volume(size=90)], False),
        ([volume()], [volume("0", 100)], False),
        ([volume(), volume(size=100)], [volume(size=100), volume(size=800)], True),
        ([volume(size=100), volume(size=100)], [volume(size=100), volume(size=800)], False),
        ([volume(controller="RAID.2")], [volume(size=9, controller="RAID.1")], False),
        ([volume()], [volume(controller="software")], False),
        ([volume(controller="software")], [volume(controller="software")], True),
        ([volume(controller="c", physical_disks=["a"])], [volume(controller="c", physical_disks=["b"])], False),
    ],
)
def test_raid_layouts_are_compared_in_any_order(wanted, read, same):
    assert compare(raid(*wanted), Reading(raid=read)).compliance == ("compliant" if same else "differs")


def test_rule_9_a_part_that_was_not_read_is_never_compliant():
    unread = compare(raid() | {"bios": {"Delay": 60}}, READ)
    differing = compare(raid() | {"firmware": [UPDATE, UPDATE | {"component": "bmc"}]}, READ)

    assert (unread.compliance, unread.unread) == ("unknown", ["raid"])
    assert (differing.compliance, differing.unread) == ("differs", ["raid"])
    assert [str(each) for each in differing.of("firmware")] == [
        "The firmware of bios is 2.4.1, and should be 2.5.0.",
        "The firmware of bmc is not reported, and should be 2.5.0.",
    ]
    assert compare({"raid": None, "bios": {}, "firmware": []}, None).compliance == "compliant"


def test_values_are_taken_as_people_type_them():
    given = raid(volume(1, "max"), volume("5", "100")) | {"bios": {"A": 1, "B": False, "C": "x", "D": 2.0}}

    assert validate(Wanted, given) == raid(volume(), volume("5", 100)) | {"bios": given["bios"]}
    assert validate(Wanted, {"raid": None}) == {"raid": None}
    assert validate(Wanted, raid()) == raid()


@pytest.mark.parametrize("edited", [None, Reading()])
@pytest.mark.parametrize(
    ("given", "field"),
    [
        ({"raid": {}}, "raid.logical_disks"),
        ({"raid": []}, "raid"),
        (raid({"raid_level": "1"}), "raid.logical_disks.0.size_gb"),
        (raid(volume("7")), "raid.logical_disks.0.raid_level"),
        (raid(volume(size=0)), "raid.logical_disks.0.size_gb"),
        (raid(volume(disks=2)), "raid.logical_disks.0.disks"),
        (raid(volume(physical_disks=["a"])), "raid.logical_disks.0.controller"),
        (raid(*[volume(is_root_volume=True)] * 2), "raid.logical_disks"),
        (raid(volume("0", controller="software")), "raid.logical_disks"),
        (raid(volume(controller="software"), volume()), "raid.logical_disks"),
        ({"bios": {"A": [1]}}, "bios.A"),
        ({"bios": {"A": None}}, "bios.A"),
        ({"bios": {"SetupPassword": "x"}}, "bios"),
        ({"firmware": [UPDATE, UPDATE]}, "firmware"),
        ({"firmware": [UPDATE | {"component": "disk"}]}, "firmware.0.component"),
        ({"firmware": [{"component": "bmc", "url": UPDATE["url"]}]}, "firmware.0.version"),
        ({"firmware": [UPDATE | {"url": "http://u:p@127.0.0.1/f"}]}, "firmware.0.url"),
        ({"burn_in": {}}, "burn_in"),
        ({"burn_in": {"cpu_seconds": 0}}, "burn_in.cpu_seconds"),
        ({"burn_in": {"cpu_seconds": 50_000, "disk_seconds": 50_000}}, "burn_in"),
    ],
)
def test_a_mistake_is_refused_by_its_path_in_an_edit_too(given, field, edited):
    with pytest.raises(InvalidInput) as refused:
        validate(Wanted, given, edited)

    assert list(refused.value.errors) == [field]
