import json
import subprocess
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from deploy.cli.validate import validate
from tests.inventory.formats.files import MAC, SAMPLES, read, refusal, said, sample

FORMATS = {
    "hosts.csv": "csv",
    "eks-anywhere.csv": "eks-anywhere",
    "bifrost.csv": "bifrost-csv",
    "hosts.json": "ironyard",
    "baremetalhosts.yaml": "baremetalhost",
    "install-config.yaml": "install-config",
    "clusterinstance.yaml": "clusterinstance",
    "instackenv.json": "instackenv",
    "bifrost.yaml": "bifrost",
    "baremetal-create.yaml": "baremetal-create",
}
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
    "cp1252": lambda text: text.encode("cp1252"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "trailing tabs": lambda text: text.replace("\n", "\t\n"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n"),
    "fenced": lambda text: f"```text\n{text}```\n",
    "mac of digits": lambda text: text.replace(MAC, "525400123456", 1),
}


def placeless(reading):
    return [replace(host, where="") for host in reading.hosts]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_two_machines(name):
    reading = read(sample(name))

    assert (reading.format, reading.errors) == (FORMATS[name], [])
    assert [(host.name, host.boot_mac, host.bmc_username, host.bmc_password) for host in reading.hosts] == [
        ("r1-u01", MAC, "root", "0123"),
        ("r1-u02", "00:1a:2b:3c:4d:5e", "root", "marker,secret"),
    ]
    addresses = ["redfish://192.0.2.1/redfish/v1/Systems/1", "ipmi://192.0.2.2:6230"]
    if name in ("eks-anywhere.csv", "bifrost.csv"):
        addresses = ["ipmi://192.0.2.1", "ipmi://192.0.2.2"]
    assert [host.bmc_address for host in reading.hosts] == addresses
    assert "marker" not in json.dumps(reading.as_json()) + repr(reading)


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(way):
    for name in FORMATS:
        reading = read(SAVED_AS[way](sample(name)))
        assert (reading.errors, placeless(reading)) == ([], placeless(read(sample(name)))), name


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("variable", ["${BMC_HOST}", "{{ bmc_host }}", "$BMC_HOST"])
def test_an_unrendered_template_is_refused_with_its_line(name, variable):
    text = sample(name)
    line = text[: text.index("192.0.2.2")].count("\n") + 1
    message = refusal(text.replace("192.0.2.2", variable))
    assert "unrendered template" in message
    assert f" {line}: " in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("# nothing yet\n", "no hosts"),
        ("name,boot_mac\n", "no hosts"),
        ('{"hosts": []}', "no hosts"),
        ("kind: Secret\nmetadata: {name: a}\n", "none of its objects"),
        ("platform:\n  baremetal:\n    apiVIPs: [192.0.2.9]\n", "line 1: This install-config has no hosts"),
        ('{"inventory": {"interfaces": [], "cpu": {}}}', "not an inventory file"),
        ("Dear colleague,\nthe list follows.\n", "not one that Ironyard reads"),
        ("mac,bmc\n525400123456,192.0.2.1\n", "row 1: The header has no column for the hosts' names"),
        ("{% for host in hosts %}\n- name: {{ host }}\n{% endfor %}\n", "line 1: This is an unrendered template"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
        (b"\xd0\xcf\x11\xe0", ".xls"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xef\xbb\xbfname\nz\xfcrich\n", "line 2: The text is damaged"),
    ],
)
def test_a_file_without_hosts_says_why(content, cause):
    assert cause in refusal(content)


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.sampled_from(sorted(FORMATS)), st.data())
@pytest.mark.slow
def test_no_damage_to_a_file_raises(name, data):
    text = sample(name)
    start = data.draw(st.integers(0, len(text)))
    filler = st.sampled_from([*"\n\t\0\"',:-[]{}&*!#|", "  ", "null", "true", "[]", "{}", "\\ud800", "<<: ", "---\n"])
    damaged = (
        text[:start] + "".join(data.draw(st.lists(filler, max_size=3))) + text[start + data.draw(st.integers(0, 40)) :]
    )

    reading = read(damaged)

    assert reading.hosts or reading.errors
    assert "marker" not in said(reading)
    json.dumps(reading.as_json(), ensure_ascii=False, allow_nan=False).encode()


def test_validate_prints_json_and_exits_1_on_an_error():
    result = CliRunner().invoke(validate, ["-", "--json"], input=f"name,mac\na,{MAC}\nb,{MAC}\n")

    printed = json.loads(result.output)
    assert (result.exit_code, list(printed)) == (1, ["format", "hosts", "problems"])
    expected = {"name": "a", "boot_mac": MAC, "bmc_address": None, "failure_domain": None, "running": None}
    assert expected.items() <= printed["hosts"][0].items()
    assert {tuple(problem) for problem in printed["problems"]} == {("severity", "where", "message")}


def test_validate_lists_hosts_for_people_and_passes_with_warnings():
    result = CliRunner().invoke(validate, [str(SAMPLES / "eks-anywhere.csv")])

    assert result.exit_code == 0
    assert f"r1-u01  {MAC}  ipmi://192.0.2.1" in result.output
    assert result.output.endswith("eks-anywhere: 2 hosts, 0 errors, 1 warning\n")


def test_validate_needs_no_django(subprocesses):
    script = "import sys; sys.modules['django'] = None; from deploy.cli import main; main()"
    subprocess.run([sys.executable, "-c", script, "validate", SAMPLES / "hosts.csv"], check=True, capture_output=True)
