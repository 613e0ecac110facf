"""What no reader may lose or let out: a mark, a working value, a password."""

import json

import pytest

from inventory.formats import HostRecord
from inventory.formats.exports import FORMATS
from inventory.machine.bmc import parse_bmc
from tests.inventory.formats.files import only_host, read, refusal, said

BMH = "kind: BareMetalHost\nmetadata: {name: a}\nspec:\n  bmc:\n    address: ipmi://192.0.2.1\n    %s\n"
INSTALL_CONFIG = "platform:\n  baremetal:\n    hosts:\n    - name: a\n      %s\n"
INSTACKENV = "nodes:\n- name: a\n  pm_addr: 192.0.2.1\n  %s\n"
BIFROST = "a:\n  driver_info: {ipmi_address: 192.0.2.1}\n  %s\n"
CLUSTER_INSTANCE = "kind: ClusterInstance\nspec:\n  nodes:\n  - hostName: a\n    %s\n"
DOCUMENTS = [BMH, INSTALL_CONFIG, INSTACKENV, BIFROST, CLUSTER_INSTANCE, "hosts:\n- name: a\n  %s\n"]


@pytest.mark.parametrize("document", DOCUMENTS)
def test_rule_1_every_reader_honours_a_mark_or_refuses_it(document):
    for mark in ("externallyProvisioned: true", "running: yes", "provision_state: active"):
        assert only_host(document % mark).running
    assert only_host(document % "protected: true").protected
    assert not only_host(document % "running: false").running
    assert "true or false" in said(read(document % "running: perhaps"), "error")


def test_a_label_or_a_network_setting_is_no_mark():
    labelled = BMH.replace("{name: a}", "{name: a, labels: {running: 'true', protected: x}}") % ""

    assert not only_host(labelled).running
    assert not only_host(INSTALL_CONFIG % "networkConfig: {dns-resolver: {running: x}}").running


@pytest.mark.parametrize(
    ("titles", "cells"),
    [("Running?", "yes"), ("Is running (y/n)", "y"), ("state,status", ",active"), ("running,In service", ",x")],
)
def test_rule_1_a_column_that_marks_a_host_is_honoured(titles, cells):
    assert only_host(f"name,bmc_address,{titles}\na,ipmi://192.0.2.1,{cells}\n").running


@pytest.mark.parametrize("title", ["Not running", "OS provisioned", "wipe protected"])
def test_rule_1_a_column_that_may_be_a_mark_is_not_ignored(title):
    assert "Call it running or protected" in refusal(f"name,bmc_address,{title}\na,ipmi://192.0.2.1,yes\n")


@pytest.mark.parametrize("placeholder", ["n/a", "TBD", "-"])
def test_a_placeholder_says_nothing(placeholder):
    fields = ["site", "failure_domain", "bmc_username", "bmc_password", "conductor_group", "root_device", "labels"]
    table = f"name,{','.join(fields)}\na{f',{placeholder}' * len(fields)}\n"

    for content in (table, json.dumps([dict.fromkeys(fields, placeholder) | {"name": "a"}])):
        assert [getattr(only_host(content), field) for field in fields] == [None] * len(fields)
        assert "bmc_password: It is a placeholder" in said(read(content), "warning")
    assert read(f"name,running\na,{placeholder}\n").errors


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_export_keeps_a_real_value_that_reads_like_a_placeholder(format_name):
    values = {"site": "na", "failure_domain": "TBD", "bmc_username": "-", "conductor_group": "none"}

    host = only_host(FORMATS[format_name].write([HostRecord("", "a", **values)]))

    assert {field: getattr(host, field) for field in values} == values


@pytest.mark.parametrize(
    "table",
    [
        "name,bmc_address,bmc_username,rack,bmc_password\na,ipmi://192.0.2.1,root,S3cret\n",
        "bmc_address,bmc_username,name,bmc_password\nipmi://192.0.2.1,root,S3cret\n",
    ],
)
def test_rule_6_a_row_that_ends_before_its_password_is_refused_and_not_repeated(table):
    reading = read(table)

    assert reading.hosts == [] and "row 2: This row has" in said(reading, "error")
    assert "S3cret" not in str(reading.as_json())


@pytest.mark.parametrize("scheme", ["ipmi", "libvirt", "redfish"])
@pytest.mark.parametrize("tail", ["?password=S3cret", "?privilegelevel=USER&p=S3cret", "?S3cret", "#S3cret"])
def test_rule_6_an_address_carries_no_unknown_option(scheme, tail):
    with pytest.raises(ValueError, match="Leave out") as refused:
        parse_bmc(f"{scheme}://192.0.2.1{tail}")
    assert "S3cret" not in str(refused.value)


def test_two_spellings_of_a_bmc_in_one_file_are_a_warning():
    reading = read("name,site,bmc_address\na,ams,192.0.2.1\nb,ams,redfish://192.0.2.1\nc,fra,redfish://192.0.2.1\n")

    assert not reading.errors
    assert [p.message[:37] for p in reading.problems if "may be" in p.message] == [
        "b: Its BMC may be that of a (row 2), "
    ]
