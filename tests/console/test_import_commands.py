"""`ironyard import` and `ironyard export`, against the real web server."""

import json

import pytest
import requests
from click.testing import CliRunner

from deploy.cli import main
from inventory.models import Batch, Host
from tests.support.builders import fleet
from tests.support.builders.files import row, table
from tests.support.web.clients import token_for
from tests.support.web.server import Server


@pytest.fixture(scope="module")
def server(subprocesses, django_db_setup, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web") / "log") as server:
        yield server


@pytest.fixture
def token(transactional_db):
    fleet.make_site("ams")
    return token_for("root", "admin")


def run(*words, content=None, **variables):
    # Naming the data directory has the runner put it back, since --data-dir sets it.
    variables = {f"IRONYARD_{name}": value for name, value in ({"DATA_DIR": "/nonexistent"} | variables).items()}
    return CliRunner().invoke(main, list(map(str, words)), input=content, env=variables, catch_exceptions=False)


def test_a_file_goes_in_is_offered_as_batches_and_comes_out(server, token, tmp_path):
    (tmp_path / "endpoints.json").write_text(json.dumps({"url": server.url, "token": token}))

    def load(*words):
        content = table(row(1), row(2, running="true"), row(3, boot_mac="nonsense"))
        # An installation that is named on the command line wins.
        return run(
            "import", "-", "--site", "ams", "--data-dir", tmp_path, *words, content=content, URL="http://[::1]:1"
        )

    planned, refused = load("--dry-run"), load("--json")
    assert planned.exit_code == refused.exit_code == 1 and not Host.objects.exists()
    assert "to create: web-1" in planned.stdout and json.loads(refused.stdout)["problems"]

    assert "1 host can be enrolled: run this again with --enroll" in load("--skip-errors").stdout
    assert not Batch.objects.exists()
    assert load("--skip-errors", "--enroll", "--adopt").exit_code == 0
    asked = {batch.kind: batch.items.get().subject_name for batch in Batch.objects.all()}
    assert asked == {"enroll": "web-1", "adopt": "web-2"}

    run("export", "-o", tmp_path / "hosts.yaml", URL=server.url, TOKEN=token)
    assert "kind: BareMetalHost" in (tmp_path / "hosts.yaml").read_text()
    assert "0 changed, 2 unchanged" in run("import", tmp_path / "hosts.yaml", "--data-dir", tmp_path).stdout
    chosen = run("export", "--selector", "name=web-2", "--data-dir", tmp_path).stdout
    assert "web-2" in chosen and "web-1" not in chosen


def test_each_failure_is_one_line(server, token):
    for words, variables, cause in [
        ((), {}, "No installation is running"),
        ((), {"URL": server.url}, "Set IRONYARD_TOKEN"),
        ((), {"URL": server.url, "TOKEN": "wrong"}, "token is unknown"),
        ((), {"URL": "ironyard", "TOKEN": token}, "not a usable URL"),
        ((), {"URL": "http://127.0.0.1:1", "TOKEN": token}, "did not answer"),
        ((), {"URL": f"{server.url}/hosts", "TOKEN": token}, "Check the URL"),
        (("--site", "nowhere"), {"URL": server.url, "TOKEN": token}, "no site named nowhere"),
    ]:
        failed = run("export", *words, **variables)
        assert (failed.exit_code, failed.stdout, failed.stderr.count("\n")) == (1, "", 1)
        assert cause in failed.stderr


def test_only_those_who_may_import_get_room_for_a_large_file(server, token, settings):
    def post(route, token):
        files = {"file": b"\0" * (settings.DATA_UPLOAD_MAX_MEMORY_SIZE + 1)}
        headers = {"Authorization": f"Bearer {token}"}
        return requests.post(f"{server.url}/api/v1/{route}/", {"site": "ams"}, files=files, headers=headers).json()

    assert post("imports", token)["code"] == "import_refused"
    assert post("hosts", token)["code"] == "too_large"
    assert post("imports", "wrong")["code"] == "not_authenticated"
    assert post("imports", token_for("vera", "viewer"))["code"] == "forbidden"
