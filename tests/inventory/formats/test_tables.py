import csv
import datetime
import io

import pytest

from tests.inventory.formats.files import MAC, only_host, read, refusal, said, sample, saved, workbook

HEADER = "name,bmc_address,bmc_username,bmc_password,rack\n"


@pytest.mark.parametrize("separator", ",;\t|")
def test_titles_notes_padding_and_any_separator_change_no_host(separator):
    header, *hosts = csv.reader(io.StringIO(sample("hosts.csv")))
    text = io.StringIO()
    rows = [["Exported: Monday"], ["Site", "ams"], [], [f" {cell.upper()} " for cell in header], hosts[0], [""] * 8]
    csv.writer(text, delimiter=separator).writerows([*rows, ["Second rack"], header[::-1], hosts[1][::-1], ["# end"]])

    reading = read(text.getvalue())

    assert [host.where for host in reading.hosts] == ["row 5", "row 9"]
    for host, clean in zip(reading.hosts, read(sample("hosts.csv")).hosts, strict=True):
        host.where = clean.where
        assert host == clean
    assert said(reading) == "row 7: This row has only a heading or a note, and is skipped."


def test_the_usual_other_names_for_columns_are_known_and_an_unknown_one_is_mentioned_once():
    reading = read(
        "Host Name,MAC Address,IPMI IP,IPMI Port,User,Password,Rack,Status,id,Owner\n"
        f"a,{MAC},192.0.2.1,6230,root,x,r1,In service,7,me\nb,n/a,192.0.2.1,6231,root,x,r1,available,8,me\n"
    )

    assert [(host.bmc_address, host.boot_mac, host.failure_domain, host.running) for host in reading.hosts] == [
        ("ipmi://192.0.2.1:6230", MAC, "r1", True),
        ("ipmi://192.0.2.1:6231", None, "r1", None),
    ]
    assert [problem.message.split()[0] for problem in reading.problems] == ["'Owner'"]


def test_two_columns_for_one_field_are_refused_unless_one_is_more_exact():
    assert "row 1: 'ipmi_ip' and 'ilo_ip' could both be the bmc_address" in refusal("name,ipmi_ip,ilo_ip\na,b,c\n")
    assert only_host("name,password,bmc_password,mac\na,of-the-os,of-the-bmc,\n").bmc_password == "of-the-bmc"
    assert only_host("name,ip,mac\na,192.0.2.1,\n").bmc_address is None


@pytest.mark.parametrize(
    ("titles", "cells", "address"),
    [
        ("bmc_address", "192.0.2.1:623", "192.0.2.1:623"),
        ("bmc_ip", "2001:db8::1", "ipmi://[2001:db8::1]"),
        ("bmc_ip,bmc_protocol", "192.0.2.1,redfish-virtualmedia+http", "redfish-virtualmedia+http://192.0.2.1"),
        (
            "redfish_address,redfish_system_id",
            "http://192.0.2.1:80,1",
            "redfish+http://192.0.2.1:80/redfish/v1/Systems/1",
        ),
        ("bmc", "https://192.0.2.1/redfish/v1/Systems/1", "redfish://192.0.2.1/redfish/v1/Systems/1"),
        ("bmc", "https://192.0.2.1", None),
        ("bmc,bmc_port", "192.0.2.1:6230,6231", None),
        ("bmc,bmc_type", "192.0.2.1,amt", None),
        ("bmc", "redfish://root:marker@192.0.2.1", None),
    ],
)
def test_a_bmc_address_is_put_together_or_refused_never_guessed(titles, cells, address):
    reading = read(f"name,{titles}\na,{cells}\n")
    assert (reading.hosts[0].bmc_address, len(reading.errors)) == (address, 0 if address else 1)
    assert "marker" not in said(reading)


@pytest.mark.parametrize("rack", ["r1", ""])
def test_a_separator_in_an_unquoted_password_spoils_its_row_alone(rack):
    reading = read(f"{HEADER}a,192.0.2.1,root,x,r1\nb,192.0.2.2,root,mar,ker,{rack}\nc,192.0.2.3,root,x,r1\n")

    assert [host.name for host in reading.hosts] == ["a", "c"]
    assert [(each.where, each.host, each.whole_file) for each in reading.problems] == [("row 3", None, False)]


def test_an_unclosed_quote_is_refused_rather_than_swallowing_rows():
    assert "row 2: A double quote" in refusal(f'{HEADER}a,192.0.2.1,root,"x,r1\nb,192.0.2.2,root,x,r1\n')


@pytest.mark.parametrize(
    ("cell", "password", "warned"),
    [
        (' "a,b" ', "a,b", False),
        ("'=x", "'=x", True),
        ("x ", "x", True),
        ("******", None, True),
        ("a${b}", "a${b}", False),
    ],
)
def test_a_password_is_read_as_written_or_with_a_warning(cell, password, warned):
    reading = read(f"{HEADER}a,192.0.2.1,root,{cell},r1\n")
    assert (reading.hosts[0].bmc_password, reading.errors, bool(reading.problems)) == (password, [], warned)


def test_a_password_in_a_guessed_encoding_gets_a_warning():
    reading = read(f"{HEADER}a,192.0.2.1,root,grün,r1\n".encode("cp1252"))
    assert (reading.hosts[0].bmc_password, "Windows-1252" in said(reading, "warning")) == ("grün", True)


def test_the_cells_of_an_export_read_back():
    host = only_host('name,bmc_username,labels,root_device,mac\na,\'=root,"{""k"": ""{{ v }}""}","{""size"": 9}",\n')
    assert (host.bmc_username, host.labels, host.root_device) == ("=root", {"k": "{{ v }}"}, {"size": 9})


@pytest.mark.parametrize(
    ("field", "cell"),
    [
        ("boot_mac", "5.254E+11"),
        ("running", "maybe"),
        ("boot_mode", "efi2"),
        ("root_device", "sda"),
        ("labels", "a=1 b=2"),
        ("failure_domain", "rack 1"),
    ],
)
def test_a_bad_value_is_an_error_of_its_host(field, cell):
    (error,) = read(f"name,{field}\na,\nb,{cell}\n").errors
    assert (error.where, error.host, error.message.startswith(f"b: {field}: ")) == ("row 3", 1, True)


def test_a_name_must_be_given_and_be_a_host_name():
    reading = read(f"name,mac\nWeb_1,\n,{MAC}\n")
    assert [(error.where, error.host) for error in reading.errors] == [("row 2", 0), ("row 3", None)]


@pytest.mark.parametrize(
    "second", ["a,ams,,", "b,fra,5254.0012.3456,", "b,ams,,redfish+https://[2001:db8:0::1]:443/s/"]
)
def test_a_duplicate_spoils_both_hosts_and_names_both_places(second):
    reading = read(f"name,site,mac,bmc\na,ams,{MAC},redfish://[2001:db8::1]/s\n{second}\n")
    assert [error.host for error in reading.errors] == [0, 1]
    assert "row 3 and row 2" in reading.errors[1].message


def test_sites_may_repeat_names_and_bmc_addresses_and_unknown_macs_match_nothing():
    assert read("name,site,mac,bmc\na,ams,000000000000,192.0.2.1\na,fra,000000000000,192.0.2.1\n").errors == []


def test_eks_anywhere_gives_labels_and_the_disk_and_says_that_ipmi_is_assumed():
    reading = read(sample("eks-anywhere.csv"))
    host = reading.hosts[0]
    assert (host.labels, host.root_device) == ({"type": "cp", "gpu": "no"}, {"deviceName": "/dev/nvme0n1"})
    assert "read as IPMI" in said(reading, "warning")


def test_a_workbook_reads_like_its_csv():
    reading = read(saved(workbook(*csv.reader(io.StringIO(sample("hosts.csv"))))))
    assert (reading.format, reading.hosts, reading.problems) == ("xlsx", read(sample("hosts.csv")).hosts, [])


@pytest.mark.parametrize(
    ("number", "shown_as", "mac"),
    [(525400123456, "General", MAC), (1122334455, "0" * 12, "00:11:22:33:44:55"), (1122334455, "General", None)],
)
def test_a_mac_that_became_a_number_is_read_only_if_no_digit_is_lost(number, shown_as, mac):
    book = workbook(["name", "mac"], ["a", number])
    book.active["B2"].number_format = shown_as
    reading = read(saved(book))
    assert (reading.hosts[0].boot_mac, "lost digits" in said(reading, "error")) == (mac, mac is None)


@pytest.mark.parametrize(
    ("cell", "password", "severity"),
    [(123, "123", "warning"), (1.5, None, "error"), (datetime.date(2020, 1, 2), None, "error"), ("=A1", None, "error")],
)
def test_a_password_that_a_spreadsheet_converted_is_reported(cell, password, severity):
    reading = read(saved(workbook(HEADER.split(","), ["a", "192.0.2.1", "root", cell])))
    assert (reading.hosts[0].bmc_password, [each.severity for each in reading.problems]) == (password, [severity])


def test_every_visible_sheet_of_hosts_is_read_and_the_others_are_mentioned():
    book = workbook(["Read me first"])
    for title in ("ams", "fra", "retired"):
        sheet = book.create_sheet(title)
        sheet["B3"], sheet["C3"], sheet["B4"], sheet["D4"] = "name", "mac", f"{title}-1", "a note"
    sheet.sheet_state = "hidden"

    reading = read(saved(book))

    assert [(host.name, host.where) for host in reading.hosts] == [
        ("ams-1", "sheet ams, row 4"),
        ("fra-1", "sheet fra, row 4"),
    ]
    assert "sheet retired: This sheet is hidden" in said(reading, "warning")
