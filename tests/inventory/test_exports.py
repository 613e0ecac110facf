import csv
import io
import re
from uuid import uuid4

import pytest
import yaml
from django.db import transaction
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from inventory.formats.exports import FORMATS
from inventory.machine.root_device import ironic_hints
from inventory.models import BootMode, Event, Host
from inventory.policy.access import SYSTEM
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.imports.exports import export_hosts
from inventory.services.imports.host_import import import_file
from tests.support.builders import fleet
from tests.support.builders.files import mac

SITES = ("ams", "Fra_1")
TRAPS = [
    "=1+1",
    "+1",
    "-1",
    "@a",
    "'a",
    "'=a",
    "a;=b",
    'a,"b"',
    "0123",
    "1e3",
    "y",
    "no",
    "null",
    "~",
    "#a",
    "é",
    "a\nb",
]
TEXT = st.sampled_from(TRAPS) | st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=8)
WORD = st.sampled_from(["0123", "1e3", "true", "no", "null", "1.10", "r1", "a.b-c"])
HINTS = [
    {},
    {"deviceName": "/dev/sda", "rotational": False},
    {"by_path": "/dev/disk/by-path/pci-0:1", "minSizeGigabytes": 100},
    {"serial": "0123", "model": "Big Disk"},
    {"size": 480, "wwn": "0x50"},
    {"vendor": "s== ACME"},
]
ADDRESSES = [
    "127.0.0.1:{}",
    "ipmi://[::1]:{}?privilegelevel=OPERATOR",
    "redfish+http://localhost:{}/redfish/v1/Systems/1",
]
HOST = st.fixed_dictionaries(
    {"name": WORD, "site": st.sampled_from(SITES)},
    optional={
        "failure_domain": WORD,
        "conductor_group": WORD | st.just("-odd"),
        "bmc_username": TEXT,
        "boot_mode": st.sampled_from([BootMode.UEFI, BootMode.LEGACY]),
        "root_device": st.sampled_from(HINTS),
        "labels": st.dictionaries(TEXT | WORD | st.just("ironyard/site"), TEXT | WORD | st.just(""), max_size=3),
        "bmc_address": st.sampled_from(ADDRESSES),
        "boot_mac": st.sampled_from(["52:54:00:12:34:5{}", "0a:00:00:00:0e:0{}"]),
        "bmc_verify_tls": st.booleans(),
        "protected": st.booleans(),
        "running": st.booleans(),
    },
)


def exported(format_name):
    return export_hosts(visible_hosts(SYSTEM), format_name)


def assert_imports_unchanged(format_name):
    text, events = exported(format_name), Event.objects.count()
    report = import_file(SYSTEM, text.encode(), {})
    assert [row.outcome for row in report.rows] == ["unchanged"] * Host.objects.count()
    assert Event.objects.count() == events
    assert fleet.BMC_PASSWORD not in text and "gAAAA" not in text
    return text


def essence(host):
    bmc = host.bmc and (host.bmc, host.bmc_verify_tls)
    plain = ("name", "site", "failure_domain", "boot_mac", "boot_mode", "labels", "protected", "running")
    # CSV leaves out a user name that could split into a formula, and Kubernetes a group that is no label value.
    partly = host.bmc_username.replace("a;=b", ""), host.conductor_group.replace("-odd", "")
    return [getattr(host, field) for field in plain], bmc, ironic_hints(host.root_device), partly


@pytest.mark.parametrize("format_name", FORMATS)
@seed(5)
@settings(max_examples=15, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(HOST, min_size=1, max_size=5, unique_by=lambda host: (host["site"], host["name"])))
def test_an_export_imports_again_unchanged_and_rebuilds_the_records(db, format_name, hosts):
    with transaction.atomic():
        for number, host in enumerate(hosts, 1):
            own = {
                field: host[field].format(number) if field in host else None for field in ("bmc_address", "boot_mac")
            }
            fleet.make_host(host["name"], host["site"], host | own)
        before = [essence(host) for host in Host.objects.order_by("site", "name")]

        text = assert_imports_unchanged(format_name)
        Host.objects.all().delete()
        import_file(SYSTEM, text.encode(), {})

        assert [essence(host) for host in Host.objects.order_by("site", "name")] == before
        transaction.set_rollback(True)


@pytest.mark.parametrize("format_name", FORMATS)
def test_watched_hosts_import_again_unchanged_whatever_their_nodes_say(db, format_name):
    ironic, shared = fleet.make_ironic(), fleet.make_host("web-1").bmc_address
    oddities = [
        {"name": "metal3~web-1", "boot_mac": mac(1)},
        {"name": "Web-1", "bmc_address": shared},
        {"name": str(uuid4()), "bmc_username": " root\t"},
        {"name": "=cmd|' /C calc'!A0", "bmc_username": "=1"},
        {
            "name": "節点",
            "bmc_address": "ipmi://127.0.0.1",
            "bmc_identity": "127.0.0.1:623",
            "boot_mode": BootMode.SECURE,
        },
    ]
    for odd in oddities:
        Host.objects.create(
            site=ironic.site, ironic=ironic, node_uuid=uuid4(), managed=False, state="provisioned", **odd
        )

    assert_imports_unchanged(format_name)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_no_cell_is_a_formula_whichever_separator_a_spreadsheet_assumes(db, separator):
    for number, text in enumerate(["=1", "+1", "-1", "@a", "a;=1", "a\t=1", "a\n=1", 'a;"=1']):
        fleet.make_host(f"web-{number}", given={"bmc_username": text, "labels": {text: text}, "conductor_group": "-a"})

    cells = [cell for row in csv.reader(io.StringIO(exported("csv")), delimiter=separator) for cell in row]
    assert not [cell for cell in cells if re.match(r"\s*[=+@-]", cell)]


def test_applying_bare_metal_hosts_would_start_nothing_and_cut_no_power(db):
    labels = {"team": "y", "not valid": "x", "cluster.x-k8s.io/cluster-name": "prod"}
    given = {"boot_mac": "52:54:00:12:34:56", "labels": labels, "root_device": {"size": 480, "wwn": "0x50"}}
    fleet.make_host("web-1", "ams", given, state="provisioned", power="off")
    fleet.make_host("web-1", "Fra_1")

    text = exported("bmh")
    running, new = sorted(yaml.safe_load_all(text), key=lambda each: not each["spec"]["externallyProvisioned"])

    assert running["spec"]["online"] and running["spec"]["externallyProvisioned"]
    assert (
        running["spec"]["automatedCleaningMode"]
        == running["metadata"]["annotations"]["inspect.metal3.io"]
        == "disabled"
    )
    assert "rootDeviceHints" not in running["spec"]
    assert running["metadata"]["labels"] == {"ironyard/site": "ams", "team": "y"} and '"y"' in text
    assert running["metadata"]["namespace"] != new["metadata"]["namespace"]
    for each in (running, new):
        assert re.fullmatch("[a-z0-9-]+", each["metadata"]["namespace"])
        assert "baremetalhost.metal3.io/paused" in each["metadata"]["annotations"]
