"""What keeps a command from starting is explained in one line."""

import os
import socket
import subprocess
import sys

import pytest

from deploy.embedded.ports import free_port
from tests.support.installation import run_ironyard, user_environment

pytestmark = pytest.mark.usefixtures("subprocesses")


def refusal(done):
    assert done.returncode == 1, done.stderr
    [line] = (done.stdout + done.stderr).splitlines()
    return line


@pytest.fixture
def up(tmp_path):
    def run(*arguments, **variables):
        return run_ironyard("up", "--data-dir", tmp_path / "data", "--port", free_port(), *arguments, **variables)

    return run


def test_a_busy_port(up):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        assert f"Port {port} is already in use" in refusal(up("--port", port))


@pytest.mark.parametrize("name", ["file", "file/below"])
def test_a_file_in_place_of_the_data_directory(up, tmp_path, name):
    (tmp_path / "file").touch()
    assert f"Cannot use {tmp_path / name} as the data directory" in refusal(up("--data-dir", tmp_path / name))


def test_a_data_directory_that_is_not_ours_to_write(up, tmp_path):
    directory = tmp_path / "data"
    directory.mkdir()
    if os.geteuid() == 0:
        (directory / "ironyard.lock").touch()
        os.chown(directory / "ironyard.lock", 12345, 12345)
    else:
        directory.chmod(0o500)
    assert "another --data-dir" in refusal(up())


def test_a_database_whose_key_is_gone(up, tmp_path):
    (tmp_path / "data/postgres/data").mkdir(parents=True)
    assert "no encryption key" in refusal(up())


def test_a_variable_with_a_bad_value(up):
    assert "IRONYARD_QUEUE_EXPIRY_SECONDS is 'soon'" in refusal(up(IRONYARD_QUEUE_EXPIRY_SECONDS="soon"))


def test_an_external_database_given_to_up(up, tmp_path):
    url = f"postgresql:///fleet?host={tmp_path}"
    assert "runs its own PostgreSQL" in refusal(up(IRONYARD_DATABASE_URL=url))


def test_a_certificate_without_its_key(up):
    assert "both --tls-cert and --tls-key" in refusal(up("--tls-cert", "cert.pem"))


def test_a_certificate_that_is_not_one(up, tmp_path):
    (tmp_path / "junk").write_text("junk")
    assert "for TLS" in refusal(up("--tls-cert", tmp_path / "junk", "--tls-key", tmp_path / "junk"))


@pytest.mark.parametrize(
    ("command", "words"),
    [("sign-in", "no installation"), ("temporal workflow list", "not running"), ("worker", "no encryption key")],
)
def test_a_command_that_needs_an_installation_creates_none(tmp_path, command, words):
    assert words in refusal(run_ironyard(*command.split(), IRONYARD_DATA_DIR=str(tmp_path / "data")))
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize("command", ["lab", "demo"])
def test_the_lab_without_its_extra(tmp_path, command):
    without_ironic = "import sys; sys.modules['ironic'] = None; from deploy.cli import main; main()"
    env = user_environment(IRONYARD_DATA_DIR=str(tmp_path))
    done = subprocess.run([sys.executable, "-c", without_ironic, command], env=env, capture_output=True, text=True)
    assert "[lab]" in refusal(done)
