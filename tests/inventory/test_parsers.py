import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inventory.base.encryption import redact
from inventory.machine.bmc import SCHEMES, address_of_node, bracketed, parse_bmc
from inventory.machine.hardware import normal_hardware
from inventory.machine.macs import parse_mac, written_mac
from inventory.machine.root_device import ironic_hints


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("192.0.2.1", {"ipmi_address": "192.0.2.1", "ipmi_port": 623, "ipmi_priv_level": "ADMINISTRATOR"}),
        ("BMC.example.:6230", {"ipmi_address": "bmc.example", "ipmi_port": 6230}),
        ("2001:db8::1", {"ipmi_address": "2001:db8::1", "ipmi_port": 623}),
        ("[2001:db8::1]:6230", {"ipmi_address": "2001:db8::1", "ipmi_port": 6230}),
        ("ipmi://192.0.2.1?privilegelevel=operator", {"ipmi_priv_level": "OPERATOR"}),
        ("libvirt://192.0.2.1:6233/", {"ipmi_port": 6233}),
        (
            "redfish://192.0.2.1/redfish/v1/Systems/1/",
            {"redfish_address": "https://192.0.2.1", "redfish_system_id": "/redfish/v1/Systems/1"},
        ),
        (
            "redfish+http://[2001:DB8:0::1]:8000/redfish/v1/",
            {"redfish_address": "http://[2001:db8::1]:8000", "redfish_system_id": None},
        ),
        (
            "idrac-virtualmedia+https://192.0.2.1:443/x/System.Embedded.1",
            {"redfish_address": "https://192.0.2.1:443", "redfish_system_id": "/x/System.Embedded.1"},
        ),
    ],
)
def test_a_bmc_address_becomes_driver_info(address, expected):
    info = parse_bmc(address).driver_info("u", "p", True)
    assert {key: info.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("ipmi://192.0.2.1:", "port"),
        ("192.0.2.1:0", "port"),
        ("192.0.2.1:65536", "port"),
        ("redfish://192.0.2.1:https/", "port"),
        ("redfish://2001:db8::1/x", "brackets"),
        ("redfish://[2001:db8::1/x", "brackets"),
        ("redfish:///redfish/v1", "host name"),
        ("192.0.2.300", "host name"),
        ("irmc://192.0.2.1", "scheme is not known"),
        ("https://192.0.2.1", "scheme is not known"),
        ("ipmi+http://192.0.2.1", "takes no"),
        ("redfish+ftp://192.0.2.1", "Only +http"),
        ("192.0.2.1/redfish/v1/Systems/1", "no path"),
        ("ipmi://192.0.2.1?privilegelevel=god", "privilegelevel"),
        ("redfish://root:hunter2@192.0.2.1", "fields of their own"),
        ("redfish://192.0.2.1/a b", "no spaces"),
    ],
)
def test_a_malformed_bmc_address_names_its_fault(address, cause):
    with pytest.raises(ValueError) as refusal:
        parse_bmc(address)
    assert cause in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses(v=6), st.sampled_from([name for name in SCHEMES if SCHEMES[name].driver != "ipmi"]))
def test_every_spelling_of_one_bmc_has_one_identity(ip, scheme):
    long, short = f"{scheme}://[{ip.exploded.upper()}]:443/Systems/1/", f"redfish+https://[{ip}]//Systems/1"
    assert parse_bmc(long).identity == parse_bmc(short).identity != parse_bmc(short + "0").identity


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.sampled_from(["", "ipmi://", "redfish+http://"]), st.text("0123456789af.:[]/?%-_#", max_size=20))
def test_any_address_is_refused_or_survives_the_trip_through_a_node(start, rest):
    try:
        bmc = parse_bmc(start + rest)
    except ValueError as refusal:
        assert str(refusal).endswith(".")
        return
    again = address_of_node(bmc.needs.driver, bmc.needs.boot[0], bmc.driver_info("u", "p", True))
    assert parse_bmc(again).identity == bmc.identity


@pytest.mark.parametrize("mac", ["52:54:00:AB:cd:01", "52-54-00-ab-cd-01", "5254.00ab.cd01", " 525400ABCD01\t"])
def test_every_spelling_of_a_mac_reads_the_same(mac):
    assert parse_mac(mac) == "52:54:00:ab:cd:01"


@pytest.mark.parametrize("mac", ["52:54:00:ab:cd", "52:54:00:ab:cd:0g", "52:54-00:ab:cd:01", "52:54:00:ab:cd:01:02"])
def test_a_malformed_mac_is_refused(mac):
    with pytest.raises(ValueError, match="not a MAC"):
        parse_mac(mac)


@settings(derandomize=True, deadline=None)
@given(st.binary(min_size=6, max_size=6).filter(any), st.sampled_from([str.lower, str.upper]))
def test_any_mac_reads_the_same_in_every_spelling(octets, case):
    common = [octets.hex(), *(octets.hex(mark) for mark in ":-. "), octets.hex(".", 2), octets.hex("-", 3)]
    in_files = [f"0x{octets.hex()}", f"01-{octets.hex('-')}", ":".join(f"{octet:x}" for octet in octets)]
    assert {parse_mac(case(each)) for each in common} == {octets.hex(":")}
    assert {written_mac(f" {case(each)}\t") for each in common + in_files} == {octets.hex(":")}


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text("0125aeEx:-.+ ", min_size=10, max_size=18) | st.text())
def test_any_text_is_refused_or_gives_a_mac_that_reads_as_itself(text):
    try:
        mac = written_mac(text)
    except ValueError:
        return
    assert mac is None or parse_mac(mac) == mac


@pytest.mark.parametrize("number", ["1122334455", "5.25400E+11", "5,254E+11", "1122334455.0"])
def test_a_mac_that_lost_digits_in_a_spreadsheet_is_not_made_whole(number):
    with pytest.raises(ValueError, match="lost digits"):
        written_mac(number)


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses(), st.sampled_from(list(SCHEMES)), st.none() | st.integers(1, 65535))
def test_any_bmc_address_gives_back_its_parts(ip, scheme, port):
    bmc = parse_bmc(f"{scheme}://{bracketed(str(ip))}{f':{port}' if port else ''}")
    assert (bmc.scheme, bmc.host, bmc.port) == (scheme, str(ip), port)


def test_an_empty_or_zero_mac_is_unknown():
    assert (parse_mac(""), parse_mac("00:00:00:00:00:00")) == (None, None)


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        ({"deviceName": "/dev/sdb", "rotational": False}, {"name": "s== /dev/sdb", "rotational": "false"}),
        ({"deviceName": "/dev/disk/by-path/pci-1"}, {"by_path": "s== /dev/disk/by-path/pci-1"}),
        ({"minSizeGigabytes": 400, "model": "PERC H755"}, {"size": ">= 400", "model": "<in> PERC H755"}),
        ({"size": "<= 500", "serial": "s!= X"}, {"size": "<= 500", "serial": "s!= X"}),
        ({"size": 447}, {"size": 447}),
    ],
)
def test_root_device_hints_are_translated(hints, expected):
    assert ironic_hints(hints) == expected


@pytest.mark.parametrize(
    "hints",
    [
        {"devicename": "/dev/sda"},
        {"name": "sda"},
        {"size": True},
        {"size": -1},
        {"serial": ""},
        {"size": 1, "minSizeGigabytes": 1},
    ],
)
def test_a_hint_that_could_pick_the_wrong_disk_is_refused(hints):
    with pytest.raises(ValueError, match=list(hints)[-1]):
        ironic_hints(hints)


def test_hardware_marks_the_nic_that_booted_and_drops_placeholders():
    inventory = {
        "interfaces": [
            {"name": "a", "mac_address": "00:00:00:00:00:00"},
            {"name": "b", "mac_address": "52:54:00:AB:CD:01"},
        ],
        "boot": {"pxe_interface": "01-52-54-00-ab-cd-01"},
        "system_vendor": {"serial_number": "Not Specified"},
        "cpu": {"frequency": "2100.084", "count": ""},
        "disks": None,
    }

    hardware = normal_hardware({"inventory": inventory, "plugin_data": None}, {"memory_mb": "2048"})

    assert [(nic["mac"], nic["boot"]) for nic in hardware["nics"]] == [(None, False), ("52:54:00:ab:cd:01", True)]
    assert (hardware["serial"], hardware["memory_mb"], hardware["disks"]) == (None, 2048, [])
    assert (hardware["cpu"]["mhz"], hardware["cpu"]["count"]) == (2100, None)


def test_rule_6_the_agents_token_is_masked_where_ironic_quotes_it():
    said = "Max retries exceeded with url: /v1/commands/?wait=true&agent_token=C5if_ax-Xfh1 (Caused by ...)"
    assert redact(said, []) == said.replace("C5if_ax-Xfh1", "******")
