"""Commands on a data directory where nothing is running."""

import subprocess
import sys
from pathlib import Path

import pytest

from deploy.embedded.paths import DataDir
from deploy.embedded.ports import free_port
from deploy.embedded.processes import recorded_processes
from tests.support.installation import run_ironyard, user_environment

pytestmark = pytest.mark.usefixtures("subprocesses")
MANAGE = Path(__file__).parents[2] / "manage.py"


@pytest.fixture
def data(tmp_path):
    return DataDir(tmp_path / "data")


def manage(data, *arguments):
    env = user_environment(IRONYARD_DATA_DIR=str(data.root))
    done = subprocess.run([sys.executable, MANAGE, *arguments], env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("command", ["check", "makemigrations --dry-run"])
def test_checks_need_no_database_and_create_nothing(data, command):
    manage(data, *command.split())
    assert not data.root.exists()


def test_other_commands_start_the_private_database_and_stop_it_again(data):
    manage(data, "migrate")
    manage(data, "createsuperuser", "--no-input", "--username", "ada", "--email", "")
    assert "ada" in manage(data, "dbshell", "--", "-c", "SELECT username FROM auth_user")
    assert "/sign-in/" in run_ironyard("sign-in", "--data-dir", data.root, "ada").stdout
    assert not recorded_processes(data)["postgres"].is_alive()


def test_the_demo_refuses_a_data_directory_with_a_real_fleet(data):
    manage(data, "migrate")
    manage(data, "shell", "--command", "from inventory.models import Site; Site.objects.create(name='ams')")
    done = run_ironyard("demo", "--data-dir", data.root, "--port", free_port())
    assert done.returncode == 1
    assert "holds a fleet that is not the demo's" in done.stderr
    assert not (data.root / "lab").exists()
