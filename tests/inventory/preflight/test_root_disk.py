import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ironic.common.utils import match_root_device_hints

from inventory.machine.root_device import ironic_hints
from inventory.preflight.hint_matching import matches
from inventory.preflight.root_disk import choose_root_disk
from tests.support.builders.inspected import DISKS, GIB, HDD, SSD, STICK, disk


def choose(hints, disks=DISKS, unknown_because=""):
    return choose_root_disk(ironic_hints(hints), disks, unknown_because)


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({}, [SSD]),
        ({"serialNumber": "zc1"}, [HDD]),
        ({"serialNumber": "ZC10"}, [SSD]),
        ({"deviceName": SSD["by_path"]}, [SSD]),
        ({"model": "SSD 480"}, [SSD]),
        ({"size": 2}, [STICK]),
        ({"minSizeGigabytes": 447, "rotational": False}, [SSD]),
        ({"name": "<or> /dev/disk/by-id/x <or> /dev/sdb"}, [SSD]),
        ({"minSizeGigabytes": 100}, [HDD, SSD]),
    ],
)
def test_rule_10_the_hints_choose_the_disk(hints, expected):
    choice = choose(hints)

    assert list(choice.candidates) == expected
    assert all(each["name"] in choice.finding.text for each in expected) and not choice.finding.error_code


@pytest.mark.parametrize(
    ("hints", "words"),
    [
        ({"deviceName": "/dev/vda"}, "name /dev/vda"),
        ({"serialNumber": "ZC100"}, "serial ZC10)"),
        ({"wwn": "0x5000c500a1b2c3d5"}, "/dev/sda"),
        ({"minSizeGigabytes": 448, "rotational": False}, "447.0 GiB"),
        ({"size": 447}, "minSizeGigabytes"),
    ],
)
def test_rule_10_hints_that_match_no_disk_are_refused(hints, words):
    finding = choose(hints).finding

    assert finding.error_code and "No disk matches" in finding.text and words in finding.text


def test_rule_10_without_hints_a_machine_with_only_small_disks_is_refused():
    assert choose({}, [disk("/dev/sda", 4 * GIB - 1)]).finding.error_code
    assert choose({}, [disk("/dev/sda", 4 * GIB)]).candidates


@pytest.mark.parametrize(
    ("hints", "advice"),
    [
        ({"deviceName": "/dev/disk/by-id/wwn-0x5000c500a1b2c3d4"}, '{"wwn": "0x5000c500a1b2c3d4"}'),
        ({"deviceName": "/dev/disk/by-id/nvme-eui.0025388b"}, '{"wwn": "eui.0025388b"}'),
        ({"deviceName": "/dev/disk/by-uuid/0b9c"}, "serialNumber or wwn"),
        ({"name": "/dev/mapper/mpatha"}, "serialNumber or wwn"),
        ({"name": "s== /dev/disk/by-path/pci-0"}, "as by_path"),
        ({"by_path": "pci-0000:00:17.0-ata-1"}, "Start it with /dev/disk/by-path/"),
        ({"deviceName": "/dev/sda1"}, "whole disk"),
        ({"deviceName": "/dev/nvme0n1p2"}, "whole disk"),
        ({"deviceName": "/dev/disk/by-path/pci-0-part1"}, "whole disk"),
        ({"model": "<all-in> Boot SSD"}, "Use <in>"),
    ],
)
def test_rule_10_a_hint_that_can_never_match_is_refused_even_with_no_hardware_known(hints, advice):
    finding = choose(hints, [], "nothing is known").finding

    assert finding.error_code and advice in finding.text


def test_rule_10_a_link_by_id_is_answered_with_the_serial_number_of_its_disk():
    assert '{"serialNumber": "ZC10"}' in choose({"deviceName": "/dev/disk/by-id/ata-Boot_SSD_480_ZC10"}).finding.text


@pytest.mark.parametrize("name", ["/dev/nvme0n1", "/dev/md127", "/dev/mmcblk0", "/dev/dm-0", "/dev/sdaa"])
def test_rule_10_a_whole_disk_of_unknown_hardware_is_not_checked(name):
    assert choose({"deviceName": name}, [], "nothing is known").finding.text.startswith("Not checked")


@pytest.mark.parametrize(
    "hints",
    [{"serialNumber": "Boot_SSD_480_ZC10"}, {"serialNumber": "35000c500a1b2c3d4"}, {"wwn": f"{HDD['wwn']}0123"}],
)
def test_rule_10_a_spelling_that_only_udev_knows_is_not_checked(hints):
    choice = choose(hints)

    assert choice.finding.text.startswith("Not checked") and not choice.candidates


def test_rule_10_volumes_of_one_controller_are_told_apart_by_their_whole_wwn():
    volumes = [disk(f"/dev/sd{end}", 9 * GIB, wwn=f"0x6d0946606a1b2c00{end * 16}") for end in "ab"]

    assert choose({"wwn": volumes[1]["wwn"]}, volumes).candidates == (volumes[1],)


def test_rule_10_a_choice_that_can_change_between_boots_comes_with_a_warning():
    twins = [disk("/dev/sdb", 9 * GIB), disk("/dev/sda", 9 * GIB)]

    for choice in (choose({"deviceName": "/dev/sda"}), choose({"rotational": False}), choose({}, twins)):
        assert "can change between boots" in choice.warning
    assert choose({}, twins).candidates == (twins[1],)
    assert choose({"serialNumber": "ZC1"}).warning == choose({"deviceName": "/dev/sdb"}, [SSD]).warning == ""


def _expressions(key):
    values = st.sampled_from([*(each[key] for each in DISKS if each[key]), "/dev/x", "SSD 4", "zc"])
    signs = st.sampled_from(["s==", "s!=", "s>=", "s<", "<in>"])
    return st.builds("{} {}".format, signs, values) | st.builds("<or> {} <or> {}".format, values, values)


_SIZES = st.builds("{} {}".format, st.sampled_from(["==", "!=", ">=", "<=", ">", "<", "="]), st.sampled_from([2, 447]))
_HINTS = {key: _expressions(key) for key in ("name", "model", "vendor", "serial", "wwn", "hctl", "by_path")}
_HINTS |= {"size": _SIZES | st.sampled_from([2, 447]), "rotational": st.booleans()}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.one_of(st.fixed_dictionaries({key: values}) for key, values in _HINTS.items()), st.sampled_from([HDD, SSD]))
def test_rule_10_a_definite_answer_is_that_of_ironics_own_matcher(hints, one):
    hints = ironic_hints(hints)
    ours = matches(one, hints)

    assert ours is not None or hints.keys() & {"serial", "wwn"}
    assert ours in (None, bool(match_root_device_hints([dict(one)], dict(hints))))
