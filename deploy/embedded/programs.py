"""Find PostgreSQL and Temporal on PATH, or else fetch them once. The lab's Kubernetes and helm are always fetched.

`python -m deploy.embedded.programs` gets all that the tests need.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from deploy.embedded.account import as_postgres_account
from deploy.embedded.paths import programs_dir
from deploy.errors import SetupError

FETCHED_POSTGRES_MAJOR = 18
OLDEST_POSTGRES_MAJOR = 14
FETCHED_TEMPORAL = "temporalio-cli >=1.7,<2"
# The version of the server inside the CLI: some builds of the CLI call themselves 0.0.0.
OLDEST_TEMPORAL_SERVER = (1, 29)
# Never taken from PATH: their flags and their data change from one minor version to the next.
FETCHED_ETCD = "3.4"
FETCHED_KUBERNETES = "1.34"
FETCHED_HELM = "4"
FETCHED_REDIS = "8"


def postgres_bin_dir(major: int | None = None) -> Path:
    """Return the directory of `postgres`, `initdb` and `psql`.

    An existing database needs the major version that made it.
    """
    for directory in _postgres_dirs_on_path():
        found = _postgres_major(directory)
        if found and found >= OLDEST_POSTGRES_MAJOR and major in (None, found) and _is_complete(directory, found):
            return directory
    major = major or FETCHED_POSTGRES_MAJOR
    directory = _fetched(f"PostgreSQL {major}", f"postgresql {major}.*", f"postgresql-{major}") / "bin"
    if _postgres_major(directory) != major:
        raise SetupError(
            f"The PostgreSQL in {directory.parent} does not run. Delete that directory to fetch it again; "
            "as root, IRONYARD_PROGRAMS_DIR must be a place that other users can enter."
        )
    return directory


def temporal_program() -> Path:
    if on_path := shutil.which("temporal"):
        version = re.search(r"Server (\d+)\.(\d+)", _output([on_path, "--version"]), re.IGNORECASE)
        if version and (int(version[1]), int(version[2])) >= OLDEST_TEMPORAL_SERVER:
            return Path(on_path).absolute()
    return _fetched("Temporal", FETCHED_TEMPORAL, "temporal-1") / "bin/temporal"


def etcd_program() -> Path:
    return _fetched_program("etcd", "etcd", FETCHED_ETCD)


def kube_apiserver_program() -> Path:
    return _fetched_program("kube-apiserver", "kubernetes-server", FETCHED_KUBERNETES)


def kubectl_program() -> Path:
    return _fetched_program("kubectl", "kubernetes-client", FETCHED_KUBERNETES)


def kubelet_program() -> Path:
    return _fetched_program("kubelet", "kubernetes-node", FETCHED_KUBERNETES)


def helm_program() -> Path:
    return _fetched_program("helm", "kubernetes-helm", FETCHED_HELM)


def redis_program() -> Path:
    return _fetched_program("redis-server", "redis-server", FETCHED_REDIS)


def python_program(version: str) -> Path:
    """Return a Python of this minor version, such as "3.11": the running one, or else a fetched one."""
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        return Path(sys.executable)
    return _fetched(f"Python {version}", f"python {version}.*", f"python-{version}") / "bin/python"


def _fetched_program(name: str, package: str, version: str) -> Path:
    return _fetched(name, f"{package} {version}.*", f"{package}-{version}") / "bin" / name


def _postgres_dirs_on_path() -> Iterator[Path]:
    for entry in os.get_exec_path():
        if program := shutil.which("postgres", path=entry):
            # Often a link, with only some of its siblings linked beside it.
            yield Path(program).resolve().parent


def _postgres_major(directory: Path) -> int | None:
    output = _output([str(directory / "postgres"), "--version"], **as_postgres_account())
    version = re.search(r"\(PostgreSQL\) (\d+)", output)
    return int(version[1]) if version else None


def _is_complete(directory: Path, major: int) -> bool:
    """Return whether the directory has all of PostgreSQL.

    Distributions package the client and the extensions separately.
    """
    if not all(os.access(directory / name, os.X_OK) for name in ("initdb", "psql")):
        return False
    shares = [directory.parent / name for name in ("share", "share/postgresql", "share/pgsql")]
    shares.append(directory.parent / f"../../../share/postgresql/{major}")
    if reported := _output([str(directory / "pg_config"), "--sharedir"]).strip():
        shares.append(Path(reported))
    return any((share / "extension/pg_trgm.control").exists() for share in shares)


def _output(command: list[str], **arguments: Any) -> str:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", timeout=20, **arguments
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout if done.returncode == 0 else ""


def _fetched(title: str, spec: str, name: str) -> Path:
    prefix = programs_dir() / name
    return installed_once(title, prefix, lambda lock: _install(title, spec, prefix, lock))


def installed_once(title: str, prefix: Path, install: Callable[[int], None]) -> Path:
    """Call `install` unless it has filled `prefix` before. It gets the descriptor that keeps other processes out."""
    marker = prefix / ".complete"
    if marker.exists():
        return prefix
    try:
        _make_enterable_directory(prefix.parent)
        with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print(f"Waiting for another process that is fetching {title}", file=sys.stderr, flush=True)
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not marker.exists():
                install(lock.fileno())
                marker.write_text(f"{title}\n")
    except OSError as error:
        raise SetupError(
            f"Cannot install {title} in {prefix.parent}: {error.strerror}. "
            "Set IRONYARD_PROGRAMS_DIR to a directory that you can write to."
        ) from error
    return prefix


def _make_enterable_directory(path: Path) -> None:
    """Create the directory and its parents. Under root, let PostgreSQL's account enter them whatever the umask."""
    for directory in reversed([path, *path.parents]):
        if not directory.exists():
            directory.mkdir(exist_ok=True)
            if os.geteuid() == 0:
                directory.chmod(0o755)


def _install(title: str, spec: str, prefix: Path, lock: int) -> None:
    print(f"Fetching {title} from conda-forge into {prefix} (once)", file=sys.stderr, flush=True)
    # Installed in place, because the prefix is written into the programs. The cache is our own, because files
    # linked from a shared one would keep the modes of whoever filled it.
    cache = prefix.with_name(f"{prefix.name}.download")
    for leftover in (prefix, cache):
        shutil.rmtree(leftover, ignore_errors=True)
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", "deploy.embedded.conda", spec, str(prefix), str(cache)],
            stdout=subprocess.PIPE,
            text=True,
            umask=0o022,
            pass_fds=[lock],  # if we are killed, the lock lasts as long as the download
        )
    finally:
        shutil.rmtree(cache, ignore_errors=True)
    if done.returncode != 0:
        cause = done.stdout.strip()[:300] or f"exit status {done.returncode}"
        found_on_path = title.startswith(("PostgreSQL", "Temporal"))
        or_else = f", or install {title} yourself and put it on PATH" if found_on_path else ""
        raise SetupError(
            f"Cannot fetch {title} from conda-forge ({cause}). Check the network and HTTPS_PROXY{or_else}."
        )


if __name__ == "__main__":
    try:
        print(f"PostgreSQL: {postgres_bin_dir()}\nTemporal: {temporal_program()}")
        print(f"etcd: {etcd_program()}\nkube-apiserver: {kube_apiserver_program()}\nhelm: {helm_program()}")
    except SetupError as problem:
        sys.exit(str(problem))
