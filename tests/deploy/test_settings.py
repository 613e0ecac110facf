"""Settings, as a fresh process reads them."""

import json
import logging
import subprocess
import sys

import pytest
from cryptography.fernet import Fernet

from deploy import environment, keys
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError
from deploy.listener import Listener
from deploy.logs import RedactingFormatter
from tests.support.installation import user_environment

PRINT_SETTINGS = """
import json
from deploy import settings
print(json.dumps({name: value for name, value in vars(settings).items() if name.isupper()}, default=str))
"""


@pytest.fixture
def read_settings(subprocesses, tmp_path):
    def read(**variables):
        env = user_environment(IRONYARD_DATA_DIR=str(tmp_path / "data"), **variables)
        return json.loads(subprocess.check_output([sys.executable, "-c", PRINT_SETTINGS], env=env))

    return read


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.delenv("IRONYARD_ENCRYPTION_KEYS")
    return DataDir(tmp_path)


def test_reading_settings_creates_nothing_and_the_defaults_are_safe(read_settings, tmp_path):
    settings = read_settings()
    assert list(tmp_path.iterdir()) == []
    assert settings["DEBUG"] is False
    assert settings["ENCRYPTION_KEYS"] == []
    assert set(settings["ALLOWED_HOSTS"]) == {"localhost", "127.0.0.1", "[::1]"}


def test_hosts_origins_and_cookies_follow_the_public_url(read_settings):
    settings = read_settings(IRONYARD_PUBLIC_URL="https://Metal.example.com:443/")
    assert "metal.example.com" in settings["ALLOWED_HOSTS"]
    assert settings["CSRF_TRUSTED_ORIGINS"] == [settings["PUBLIC_URL"]] == ["https://metal.example.com"]
    assert settings["SESSION_COOKIE_SECURE"] and settings["CSRF_COOKIE_SECURE"]


def test_adding_a_key_keeps_people_signed_in(read_settings):
    old, new = Fernet.generate_key().decode(), Fernet.generate_key().decode()
    before = read_settings(IRONYARD_ENCRYPTION_KEYS=old)
    after = read_settings(IRONYARD_ENCRYPTION_KEYS=f"{new},{old}")
    assert after["ENCRYPTION_KEYS"] == [new, old]
    assert after["SECRET_KEY_FALLBACKS"] == [before["SECRET_KEY"]]


def test_debug_logging_leaves_off_the_loggers_that_show_bodies(read_settings):
    loggers = read_settings(IRONYARD_LOG_LEVEL="debug")["LOGGING"]["loggers"]
    assert {loggers[name]["level"] for name in ("openstack", "keystoneauth", "urllib3")} == {"WARNING"}


@pytest.mark.parametrize("path", ["/sign-in/s3cr3t-C0de_x/", "/sign-in/s3cr3t-C0de_x", "/?next=%2Fsign-in%2Fs3cr3t%2F"])
def test_a_sign_in_code_never_reaches_a_log(path):
    record = logging.makeLogRecord({"msg": '"GET %s HTTP/1.1" %d', "args": (path, 302)})
    assert "s3cr3t" not in RedactingFormatter().format(record)


def test_the_first_key_is_private_and_is_kept(data):
    keys.ensure_keys(data)
    [key] = keys.read_keys(data)
    Fernet(key)
    keys.ensure_keys(data)
    assert keys.read_keys(data) == [key]
    assert data.encryption_keys.stat().st_mode & 0o777 == 0o600


def test_no_new_key_is_made_beside_an_existing_database(data):
    data.postgres_data.mkdir(parents=True)
    with pytest.raises(SetupError, match="has a database but no encryption key"):
        keys.ensure_keys(data)
    assert not data.encryption_keys.exists()


@pytest.mark.parametrize("text", ["", "hunter2"])
def test_a_damaged_key_is_refused_without_being_shown_or_replaced(data, text):
    data.encryption_keys.write_text(text)
    with pytest.raises(SetupError, match="does not hold Fernet keys") as refusal:
        keys.ensure_keys(data)
    assert "hunter2" not in str(refusal.value)
    assert data.encryption_keys.read_text() == text


def test_a_database_url_is_read_as_libpq_reads_it(data, monkeypatch):
    monkeypatch.setenv("IRONYARD_DATABASE_URL", "postgres://me:p%40ss@[::1]:6432/fleet?sslmode=verify-full")
    entry = environment.database(data)
    assert [entry[name] for name in ("USER", "PASSWORD", "HOST", "PORT")] == ["me", "p@ss", "::1", "6432"]
    assert (entry["NAME"], entry["OPTIONS"]["sslmode"]) == ("fleet", "verify-full")


@pytest.mark.parametrize("url", ["mysql://me:hunter2@localhost/fleet", "postgresql://me:hunter2@localhost"])
def test_a_bad_database_url_is_refused_without_showing_its_password(data, monkeypatch, url):
    monkeypatch.setenv("IRONYARD_DATABASE_URL", url)
    with pytest.raises(SetupError, match="IRONYARD_DATABASE_URL must look like") as refusal:
        environment.database(data)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "url", ["example.com", "ftp://example.com", "https://example.com/metal", "http://a:b", "http://["]
)
def test_a_public_url_must_be_a_plain_origin(url):
    with pytest.raises(SetupError, match="public URL must look like"):
        environment.origin(url)


def test_the_public_url_defaults_to_where_the_server_listens(tmp_path):
    assert Listener("::1", 8000).public_url == "http://[::1]:8000"
    assert Listener("127.0.0.1", 443, tmp_path / "cert", tmp_path / "key").public_url == "https://127.0.0.1"


def test_only_plain_http_beyond_loopback_counts_as_exposed():
    assert Listener("0.0.0.0", 8000).is_exposed_in_clear
    assert not Listener("127.0.0.1", 8000).is_exposed_in_clear
    assert not Listener("0.0.0.0", 8000, given_public_url="https://metal.example.com").is_exposed_in_clear
