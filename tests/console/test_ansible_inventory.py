"""`ironyard ansible-inventory`, against the real web server and read by the real Ansible."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from deploy.cli import main
from deploy.cli.ansible_groups import inventory_of
from deploy.cli.client import session
from inventory.policy.access import HIDDEN
from tests.support.builders import fleet
from tests.support.web.clients import token_for
from tests.support.web.server import Server

ROOT = Path(__file__).parents[2]
# It fails if the command loads Django.
SCRIPT = f"""#!{sys.executable}
import sys
sys.path.insert(0, {str(ROOT)!r})
sys.modules["django"] = None
from deploy.cli import main
main(["ansible-inventory", *sys.argv[1:]])
"""
TEMPLATE = "{{ 6 * 7 }}"


@pytest.fixture
def environment(subprocesses, transactional_db, tmp_path):
    with Server(tmp_path / "log") as server:
        token = token_for("root", "admin")
        yield {"IRONYARD_URL": server.url, "IRONYARD_TOKEN": token, "IRONYARD_DATA_DIR": str(tmp_path)}


def test_ansible_reads_the_groups_and_evaluates_no_text_of_a_user(environment, tmp_path, monkeypatch):
    interfaces = [{"name": "eno1", "addresses": ["192.0.2.9/24"]}]
    labels = {"tier": "front-end", "note": TEMPLATE, "__ansible_vault": "x"}
    given = {"failure_domain": "R1", "labels": labels, "interfaces": interfaces}
    fleet.make_host("web-1", "ams", given, state="provisioned", role="worker")
    for site in ("ams", "fra"):
        fleet.make_host("db-1", site)
    script = tmp_path / "ironyard"
    script.write_text(SCRIPT)
    script.chmod(0o700)
    (tmp_path / "ansible.cfg").write_text("[inventory]\nany_unparsed_is_failed = true\n")

    def ansible(program, *words):
        variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "LC_ALL": "C.UTF-8"}
        variables |= environment | {"ANSIBLE_CONFIG": str(tmp_path / "ansible.cfg")}
        command = [Path(sys.executable).with_name(program), "-i", script, *words]
        done = subprocess.run(command, env=variables, input="", capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    printed = ansible("ansible-inventory", "--list")
    inventory = json.loads(printed)
    for group in ("failure_domain_ams_r1", "role_worker", "state_provisioned", "label_tier_front_end"):
        assert inventory[group]["hosts"] == ["web-1"]
    assert (sorted(inventory["site_ams"]["hosts"]), inventory["site_fra"]["hosts"]) == (
        ["ams/db-1", "web-1"],
        ["fra/db-1"],
    )
    assert inventory["_meta"]["hostvars"]["web-1"]["ansible_host"] == "192.0.2.9"
    assert fleet.BMC_PASSWORD not in printed and environment["IRONYARD_TOKEN"] not in printed
    # The debug action runs in Ansible's own process, and contacts no host.
    shown = ansible("ansible", "web-1", "-c", "local", "-m", "debug", "-a", "msg=[{{ironyard_labels.note}}]")
    assert f"[{TEMPLATE}]" in shown

    monkeypatch.setattr(session, "PAGE", 1)
    one, unknown = (
        CliRunner().invoke(main, ["ansible-inventory", "--host", "fra/db-1", *words], env=environment)
        for words in ([], ["--selector", "site=ams"])
    )
    assert json.loads(one.stdout)["ansible_host"] == "db-1"
    assert "fra/db-1 has no static address" in one.stderr
    assert unknown.exit_code != 0 and "no host 'fra/db-1'" in unknown.stderr


def test_groups_that_would_share_a_name_stay_apart_and_a_hidden_cluster_has_none():
    base = {"site": "ams", "state": "new", "failure_domain": None, "role": None, "labels": {}, "hardware": None}
    hosts = [base | {"name": f"h{at}", "cluster": name} for at, name in enumerate(["a-b", "a.b", "c", HIDDEN])]
    warnings = []

    inventory = inventory_of(hosts, warnings.append)
    clusters = {name: group["hosts"] for name, group in inventory.items() if name.startswith("cluster_")}
    assert sorted(clusters.values()) == [["h0"], ["h1"], ["h2"]] and clusters["cluster_c"] == ["h2"]
    assert "cluster_a_b" in warnings[0]
