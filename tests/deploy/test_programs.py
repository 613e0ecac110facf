"""Choosing between the programs on PATH and fetched ones. The download itself is replaced, to stay off the network."""

import os
import shutil
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from deploy.embedded import programs
from deploy.errors import SetupError

pytestmark = pytest.mark.usefixtures("subprocesses")


@pytest.fixture
def place(monkeypatch):
    # Not tmp_path: as root, PostgreSQL's account has to be able to run what is here.
    directory = Path(tempfile.mkdtemp(dir="/tmp")).resolve()
    directory.chmod(0o755)
    earlier_umask = os.umask(0o022)
    (directory / "path").mkdir()
    monkeypatch.setenv("PATH", str(directory / "path"))
    monkeypatch.setenv("IRONYARD_PROGRAMS_DIR", str(directory / "fetched"))
    yield directory
    os.umask(earlier_umask)
    shutil.rmtree(directory)


@pytest.fixture
def downloads(monkeypatch):
    specs = []

    def install(title, spec, prefix, lock):
        specs.append(spec)
        make_postgres(prefix, title.split()[-1])

    monkeypatch.setattr(programs, "_install", install)
    return specs


def make_program(path, says):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)


def make_postgres(prefix, major):
    for name in ("postgres", "initdb", "psql"):
        make_program(prefix / "bin" / name, f"{name} (PostgreSQL) {major}.2")
    (prefix / "share/extension").mkdir(parents=True)
    (prefix / "share/extension/pg_trgm.control").touch()


def put_postgres_on_path(place, major):
    make_postgres(place / "system", major)
    (place / "path/postgres").symlink_to(place / "system/bin/postgres")


def test_a_complete_postgres_on_path_is_used_through_its_link(place, downloads):
    put_postgres_on_path(place, 16)
    assert programs.postgres_bin_dir() == place / "system/bin"
    assert downloads == []


@pytest.mark.parametrize("missing", ["bin/initdb", "bin/psql", "share/extension/pg_trgm.control"])
def test_an_incomplete_postgres_is_passed_over(place, downloads, missing):
    put_postgres_on_path(place, 16)
    (place / "system" / missing).unlink()
    assert programs.postgres_bin_dir() == place / "fetched/postgresql-18/bin"


def test_a_postgres_too_old_for_django_is_passed_over(place, downloads):
    put_postgres_on_path(place, 13)
    assert programs.postgres_bin_dir() == place / "fetched/postgresql-18/bin"


def test_an_existing_database_gets_the_major_version_that_made_it(place, downloads):
    put_postgres_on_path(place, 17)
    assert programs.postgres_bin_dir(15) == place / "fetched/postgresql-15/bin"
    assert downloads == ["postgresql 15.*"]


@pytest.mark.parametrize(("server", "suitable"), [("1.31.0", True), ("1.22.4", False)])
def test_temporal_on_path_is_judged_by_the_server_inside_it(place, downloads, server, suitable):
    make_program(place / "path/temporal", f"temporal version 0.0.0-DEV (Server {server}, UI 2.49.1)")
    assert (programs.temporal_program() == place / "path/temporal") == suitable


def test_several_starts_at_once_fetch_once(place, downloads):
    together = threading.Barrier(4)

    def fetch(_):
        together.wait()
        return programs.temporal_program()

    with ThreadPoolExecutor(4) as threads:
        assert len(set(threads.map(fetch, range(4)))) == 1
    assert len(downloads) == 1


def test_a_failed_download_gives_its_cause_and_is_tried_again_next_time(place, monkeypatch):
    def offline(command, **arguments):
        Path(command[-2]).mkdir()
        return subprocess.CompletedProcess(command, 1, stdout="dns error\n")

    monkeypatch.setattr(subprocess, "run", offline)
    for _ in range(2):
        with pytest.raises(SetupError, match=r"Cannot fetch Temporal .*\(dns error\).*put it on PATH"):
            programs.temporal_program()
