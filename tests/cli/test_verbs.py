"""Asking for operations: plans, consent, and requests that are sent again."""

import os
import pty
import subprocess
import sys
from unittest.mock import Mock

import click
import pytest

from deploy.cli.api_client import Api, Unanswered
from deploy.cli.client import session
from deploy.errors import SetupError
from inventory.models import Batch, Host, Operation, Profile, Rollout
from tests.support.builders import fleet
from tests.support.builders.shown_clusters import free_hosts
from tests.support.builders.updated_clusters import new_image, written
from tests.support.installation import IRONYARD, user_environment


def batched():
    return list(Batch.objects.get().items.order_by("pk").values_list("subject_name", flat=True))


def nothing_was_asked():
    return not (Operation.objects.exists() or Batch.objects.exists() or Rollout.objects.exists())


def test_a_verb_that_erases_nothing_goes_ahead_on_one_host(shell, hosts):
    rebooting = shell.json("host reboot ams/web-1")
    kept = shell.json("host maintenance web-2 --on --reason 'A fan'")

    assert (rebooting["kind"], rebooting["params"], rebooting["host"]) == (
        "power",
        {"action": "reboot"},
        str(hosts[0].pk),
    )
    assert (kept["params"], kept["reason"]) == ({"on": True, "reason": "A fan"}, "A fan")
    assert "queued" in shell("host inspect_out_of_band web-3").stdout


def test_rule_1_without_a_terminal_what_erases_or_touches_many_hosts_is_refused(shell, hosts):
    fleet.make_ironic("ams-2")
    for line in [
        "host clean web-1",
        "host provision web-1 --image debian-13",
        "host forget web-1",
        "host burn-in web-1 --burn-in '{\"disk_seconds\": 60}'",
        "host reboot web-1 web-2",
        "host reboot --selector name=web-1",
        "batch create clean web-1",
        "rollout create reboot --selector site=ams",
        "ironic drain ams-1 --target ams-2",
        "host ignore web-1 web-2",
    ]:
        said = shell(line, 3, stdin="y\n").stderr
        assert "web-1" in said and "Add --yes" in said, line
    shell("ironic regroup ams-1 --conductor-group a --to b", 3)
    assert nothing_was_asked()


@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 3)])
def test_at_a_terminal_it_shows_the_plan_and_asks(shell, hosts, answer, code):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, f"{answer}\n".encode())
    command = [sys.executable, *IRONYARD, "host", "clean", "web-1"]

    done = subprocess.run(command, env=user_environment(**shell.env), stdin=terminal, capture_output=True, text=True)

    os.close(keyboard), os.close(terminal)
    assert done.returncode == code and Operation.objects.exists() == (code == 0)
    assert "erases every disk" in done.stderr and "Clean, on 1 host? [y/N]" in done.stderr


def test_a_dry_run_changes_nothing_even_with_yes(shell, hosts):
    fleet.make_ironic("ams-2")
    for line in ("host reboot web-1", "host clean web-1 web-2", "rollout create clean web-1", "ironic drill ams-1"):
        assert "web-1" in shell(f"{line} --dry-run --yes").stdout
    assert len(shell.json("host clean --selector site=ams --dry-run")["hosts"]) == 3
    shell("host clean web-1 --dry-run --yes --idempotency-key k")
    assert nothing_was_asked()


@pytest.mark.parametrize("line", ["host clean", "rollout create clean"])
def test_what_runs_is_the_hosts_that_the_plan_showed(shell, hosts, line):
    fleet.observe_host(hosts[1], protected=True)

    def meanwhile():
        fleet.observe_host(hosts[1], protected=False)
        fleet.make_host("web-4", state="available", ironic=hosts[0].ironic)

    said = shell.agreeing(f"{line} --selector site=ams", meanwhile, code=6).stderr

    asked = shell.json(f"rollout hosts {Rollout.objects.get().pk}") if "rollout" in line else None
    assert ([row["name"] for row in asked] if asked else batched()) == ["web-1", "web-3"]
    assert "1 host would be refused" in said and "left out 1 host" in said


def test_a_name_that_passes_to_another_host_meanwhile_does_not_erase_that_one(shell, hosts):
    def swap():
        Host.objects.filter(name="web-1").update(name="old")
        Host.objects.filter(name="web-2").update(name="web-1")

    shell.agreeing("host clean web-1", swap)

    assert Operation.objects.get().host_id == hosts[0].pk


def test_a_plan_that_erases_nothing_forbids_the_request_to_erase(shell, hosts):
    Profile.objects.create(name="soak", burn_in={"cpu_seconds": 60})

    assert shell.json("host burn-in web-1 --profile soak")["params"]["erase"] is False


def test_a_refused_host_gives_the_cause(shell, hosts):
    fleet.observe_host(hosts[0], protected=True)

    assert "protected" in shell("host clean web-1 --yes", 1).stderr and nothing_was_asked()


def test_user_data_reaches_a_batch_unchanged_and_is_not_printed(shell, hosts):
    line = "host provision web-2 web-1 --image debian-13 --user-data-file - --concurrency 1 --yes --json"

    said = shell(line, stdin="#!marker\n").output

    batch = Batch.objects.get()
    assert (batch.secret_params["user_data"], batch.concurrency, batched()) == ("#!marker\n", 1, ["web-2", "web-1"])
    assert "marker" not in said


def test_rule_3_a_request_whose_answer_is_lost_runs_once(shell, hosts, monkeypatch):
    real, losses = Api.call, iter([True] * 4)

    def losing(api, method, route, **options):
        answer = real(api, method, route, **options)
        if route == "operations/" and next(losses, False):
            raise Unanswered("No answer.")
        return answer

    monkeypatch.setattr(Api, "call", losing)
    monkeypatch.setattr(session, "PAUSES", (0, 0))

    key = shell("host clean web-1 --yes", 5).stderr.split()[-1].rstrip(".")
    again = shell.json(f"host clean web-1 --yes --idempotency-key {key}")

    assert again["id"] == str(Operation.objects.get().pk)


@pytest.mark.parametrize(
    ("errors", "code"), [([Unanswered("No answer."), SetupError("TLS failed.")], 5), ([KeyboardInterrupt()], 130)]
)
def test_a_request_that_may_have_arrived_is_not_reported_as_refused(shell, hosts, monkeypatch, errors, code):
    monkeypatch.setattr(Api, "call", Mock(side_effect=errors))
    monkeypatch.setattr(session, "PAUSES", (0, 0))

    assert "--idempotency-key" in shell("host reboot web-1", code).stderr


def test_a_question_that_is_broken_off_is_consent_not_given(shell, hosts):
    shell.agreeing("host clean web-1", Mock(side_effect=click.Abort), code=3)

    assert nothing_was_asked()


def test_an_empty_selector_chooses_no_host(shell, hosts):
    for line in ("host clean", "rollout create clean", "host credentials --bmc-password-file -"):
        assert "selector is empty" in shell(f"{line} --selector '' --yes", 1, stdin="new").stderr

    assert nothing_was_asked()


def test_without_an_installation_it_names_a_remedy_that_the_command_has(shell):
    shell.env["IRONYARD_URL"] = None

    said = shell("host list", 1).stderr

    assert "IRONYARD_URL" in said and "--url" not in said


def test_the_retry_of_an_erasure_asks_again(shell, hosts):
    first = shell.json("host clean web-1 --yes")
    shell(f"operation cancel {first['id']}")

    assert "erases every disk" in shell(f"operation retry {first['id']}", 3).stderr
    assert shell.json(f"operation retry {first['id']} --yes")["id"] != first["id"]


def test_credentials_go_to_the_hosts_of_a_selector(shell, hosts):
    shell("host credentials --selector name!=web-1 --bmc-password-file - --yes", stdin="new\n")

    assert [host.bmc_password == "new" for host in Host.objects.order_by("name")] == [False, True, True]


def test_a_cluster_is_created_and_scaled_down_by_the_hosts_that_were_shown(shell, hosts):
    shell("cluster create edge --sites ams --image debian-13 --control-plane 1 --workers 2 --spread best_effort")
    assert "web-3" in shell("cluster provision edge", 3).stderr
    planned = shell.json("cluster scale edge --workers 1 --dry-run")

    scaling = shell.json("cluster scale edge --workers 1 --yes")

    assert scaling["params"]["release"] == [row["host"] for row in planned["release"]] != []


def test_a_cluster_whose_hosts_change_while_the_question_is_open_is_not_rolled_out(shell):
    free_hosts()
    written()
    new_image()
    line = "cluster update edge --rebuild-control-plane"

    def protect_a_worker():
        fleet.observe_host(Host.objects.filter(role="worker").first(), protected=True)

    assert "overwrites the root disk" in shell(line, 3).stderr
    said = shell.agreeing("rollout create rebuild --cluster edge --image os-2", protect_a_worker, 1).stderr
    assert "have changed since the plan" in said and not Rollout.objects.exists()
    Host.objects.filter(role="worker").update(protected=False)
    assert shell.json(f"{line} --yes")["updates_cluster"]
