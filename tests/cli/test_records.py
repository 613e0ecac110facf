"""Listing, showing, creating and editing records."""

import csv
import json
import shlex
import subprocess
import sys

from click.testing import CliRunner
from django.utils import timezone

from deploy.cli import main
from deploy.cli.client import fields, session
from inventory.models import Cluster, Event, Host, Site
from tests.support.builders import fleet
from tests.support.builders.erased import erasure_of
from tests.support.builders.install_configs import install_config
from tests.support.installation import user_environment


def test_a_record_is_created_edited_shown_and_deleted(shell, tmp_path):
    (tmp_path / "site.json").write_text('{"name": "other", "description": "From the file"}')

    made = shell.json(f"site create fra --file {tmp_path}/site.json --reason 'Ticket № 7'")
    assert (made["name"], made["description"]) == ("fra", "From the file")
    assert Event.objects.filter(reason="Ticket № 7").exists()
    assert shell.json("site edit fra --unset description")["description"] == ""
    assert "name: fra\n" in shell("site show fra").stdout
    assert "--yes" in shell("site delete fra", 3).stderr and Site.objects.filter(name="fra").exists()
    shell("site delete fra --yes")
    assert "no site named fra" in shell("site show fra", 1).stderr


def test_a_secret_comes_from_standard_input_and_an_edit_keeps_the_other_labels(shell):
    line = "host create web-1 --site ams --bmc-address redfish://127.0.0.1:1 --bmc-username root --labels a=1"
    made = shell(f"{line} --labels b=2 --bmc-password-file -", stdin=" marker \n")

    assert Host.objects.get().bmc_password == " marker " and "marker" not in made.output
    assert shell.json("host edit ams/web-1 --labels c=3 --unset labels.a")["labels"] == {"b": "2", "c": "3"}


def test_a_list_is_one_array_of_all_pages_or_a_table(shell, hosts, monkeypatch):
    monkeypatch.setattr(session, "PAGE", 2)

    assert [host["name"] for host in shell.json("host list")] == ["web-1", "web-2", "web-3"]
    assert len(shell.json("host list --limit 1")) == len(shell.json("host list --selector name=web-2")) == 1
    assert shell.json("host list --state new --state failed") == []
    assert shell("host list --columns name,state --limit 1").stdout == "NAME   STATE\nweb-1  available\n"
    assert "host.created" in shell("event export --format jsonl").stdout
    for line in ("host list", "ironic list", "image list", "host actions web-1", "ironic show ams-1", "user list"):
        assert shell(line).stdout


def test_an_export_is_printed_as_the_file_that_it_is(shell, hosts):
    erasure_of(hosts[0])

    (row,) = csv.DictReader(shell("erasure export --format csv --site ams").stdout.splitlines())
    (record,) = json.loads(shell("erasure export --format json").stdout)
    assert row["host_name"] == record["host_name"] == "web-1"


def test_a_value_from_a_silent_ironic_says_so(shell, hosts):
    fleet.observe_host(hosts[0], power="on")
    fleet.observe_ironic("ams-1", failing_since=timezone.now())

    assert "on (last known" in shell("host list").stdout


def test_text_from_the_server_sends_no_control_codes(shell):
    Site.objects.update(description="a\x1b[2Jb\nc\x9b")

    for line in ("site list", "site show ams", "site list --json"):
        assert shell(line).stdout.replace("\n", "").isprintable()
    assert "a\\x1b[2Jb\\nc\\x9b" in shell("site list").stdout


def test_a_mistake_names_its_cause(shell, hosts, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "broken").write_text('{\n"bmc_password": marker}')
    (tmp_path / "binary").write_bytes(b"\xff\xfe")
    for line, code, cause in [
        ("host list --selector ''", 2, "--selector is empty"),
        ("host list --site ''", 2, "--site is empty"),
        ("host list --selector colour=red", 1, "colour"),
        ("host list --columns colour", 2, "no field 'colour'"),
        ("host show nobody", 1, "nobody"),
        ("host show ''", 2, "not a name"),
        ("site show ../hosts", 2, "not a name"),
        ("host create web-9", 2, "Missing option --site"),
        ("host edit web-1", 2, "at least one field"),
        ("host edit web-1 --labels role", 2, "KEY=VALUE"),
        ("host edit web-1 --unset colour", 2, "cannot empty"),
        ("host edit web-1 --root-device NaN", 2, "not valid JSON"),
        (f"host edit web-1 --file {tmp_path}/broken", 2, "not valid JSON at line 2"),
        (f"host edit web-1 --file {tmp_path}/absent", 1, "No such file"),
        (f"host edit web-1 --bmc-password-file {tmp_path}/empty", 2, "is empty"),
        (f"host edit web-1 --bmc-password-file {tmp_path}/binary", 2, "not UTF-8"),
        ("host edit web-1 --file - --bmc-password-file -", 2, "both read standard input"),
        ("host reboot", 2, "Say which hosts"),
        ("host reboot web-1 --selector site=ams", 2, "Say which hosts"),
        ("host reboot --selector '' --yes", 1, "selector is empty"),
        ("host reboot web-1 --idempotency-key ''", 2, "printable ASCII"),
    ]:
        said = shell(line, code, stdin="{}").stderr
        assert cause in said and "marker" not in said, line


def test_a_data_directory_serves_a_process_that_never_loads_django(shell, hosts, tmp_path):
    endpoints = {"url": shell.env["IRONYARD_URL"], "token": shell.env["IRONYARD_TOKEN"]}
    (tmp_path / "endpoints.json").write_text(json.dumps(endpoints))
    script = "import sys; sys.modules['django'] = None; from deploy.cli import main; main()"
    command = [sys.executable, "-c", script, "host", "show", "web-1", "--json", "--data-dir", tmp_path]

    done = subprocess.run(command, env=user_environment(), capture_output=True, text=True, timeout=60)

    assert json.loads(done.stdout)["id"] == str(hosts[0].pk), done.stderr


def test_the_shell_completes_verbs_options_and_names(shell, hosts, monkeypatch):
    # A shell gives up on a slow server, and a busy machine must not look like one.
    monkeypatch.setattr("deploy.cli.client.completion._TIMEOUT", 60)

    def completed(line, **variables):
        asked = {"_IRONYARD_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        result = CliRunner().invoke(main, env=shell.env | asked | variables, prog_name="ironyard")
        assert result.exit_code == 0
        return [each.partition(",")[2] for each in result.stdout.split()]

    assert completed("ironyard host rebo") == ["reboot"]
    assert completed("ironyard host provision --im") == ["--image"]
    assert completed("ironyard host reboot web-1 we") == ["web-1", "web-2", "web-3"]
    assert completed("ironyard host show ams/web-2") == ["ams/web-2"]
    assert completed("ironyard ironic drain a") == ["ams-1"]
    assert completed("ironyard host show w", IRONYARD_TOKEN="revoked") == []


def test_bash_completes_with_the_script_that_the_command_prints(subprocesses, tmp_path):
    program = tmp_path / "ironyard"
    program.write_text(f"#!{sys.executable}\nfrom deploy.cli import main\nmain()\n")
    program.chmod(0o700)
    script = f"""
        eval "$({shlex.quote(str(program))} completion bash)"
        COMP_WORDS=(ironyard host depro) COMP_CWORD=2
        _ironyard_completion {shlex.quote(str(program))}
        echo "${{COMPREPLY[@]}}"
    """

    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=60)

    assert done.stdout == "deprovision\n", done.stderr


def test_at_a_terminal_a_missing_password_is_asked_for_unseen(shell, hosts, monkeypatch):
    monkeypatch.setattr(fields, "at_terminal", lambda: True)

    said = shell("host credentials web-1", stdin="marker-new\nmarker-new\n").output

    assert Host.objects.get(name="web-1").bmc_password == "marker-new" and "marker" not in said


def test_a_file_is_uploaded(shell, hosts):
    line = "install-config create --file - --site ams --image debian-13"

    assert "apiVIPs" in shell(line, 1, stdin=install_config(apiVIPs=["203.0.113.5"])).stderr
    assert shell.json(f"{line} --dry-run", stdin=install_config())["possible"] and not Cluster.objects.exists()
    shell(line, stdin=install_config())
    assert Cluster.objects.exists()


def test_networks_and_allocations_are_records_like_any_other(shell, hosts):
    shell("network create public --site ams --cidr 192.0.2.0/24 --dns 192.0.2.1 --dns 192.0.2.2")
    nic = {"name": "eno1", "type": "ethernet", "mac": "52:54:00:00:00:01", "addresses": [{"network": "public"}]}
    shell("host edit web-1 --interfaces @-", stdin=json.dumps([nic]))

    assert "192.0.2." in shell("network addresses public").stdout and "public" in shell("network list").stdout
    assert shell.json("host edit web-1 --unset interfaces")["interfaces"] == []
    assert len(shell.json("allocation create ci --selector site=ams --count 2")["hosts"]) == 2
    assert "ci" in shell("allocation list").stdout and "ams" in shell("capacity list").stdout
