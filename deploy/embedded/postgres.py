"""Each data directory has a private PostgreSQL. It listens on a socket that only the directory's owner can reach."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil
import psycopg

from deploy.embedded.account import as_postgres_account, postgres_account
from deploy.embedded.child import Child
from deploy.embedded.files import make_private_directory, sync_directory
from deploy.embedded.paths import SOCKET_NAME, DataDir
from deploy.embedded.programs import postgres_bin_dir
from deploy.errors import SetupError

NAME = "ironyard"  # of both the role and the database

SERVER_OPTIONS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_permissions": "0700",
    "log_checkpoints": "off",
    # A failed statement and its details quote the values in it.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
THROWAWAY_OPTIONS = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}


class Postgres(Child):
    """This child is the PostgreSQL server. Start it only while holding the data directory's lock."""

    stop_signal = signal.SIGINT  # on SIGTERM it would wait for every client to leave
    stops_last = True
    stop_seconds = 30.0
    start_seconds = 600.0  # crash recovery takes as long as it takes

    def __init__(self, data: DataDir, *, durable: bool = True) -> None:
        super().__init__("postgres")
        self._data = data
        self._durable = durable
        self.bin_dir = postgres_bin_dir(self._existing_major())

    def claim_directories(self) -> None:
        make_private_directory(self._data.postgres)
        make_private_directory(self._data.postgres_socket_dir.parent)

    def start(self) -> None:
        self.claim_directories()
        socket_dir = self._data.postgres_socket_dir
        if not self._data.postgres_data.exists():
            self._create_cluster()
        self._clear_previous_run()
        with _handed_over(self._data.postgres_data) as (data, data_fds), _handed_over(socket_dir) as (socket, fds):
            options = SERVER_OPTIONS | {"unix_socket_directories": '"{}"'.format(socket.replace('"', '""'))}
            if not self._durable:
                options |= THROWAWAY_OPTIONS
            command = [str(self.bin_dir / "postgres"), "-D", data]
            command += [f"--{name}={value}" for name, value in options.items()]
            self._spawn(command, pass_fds=data_fds + fds, **as_postgres_account())

    def wait_or_kill(self) -> None:
        super().wait_or_kill()
        socket_dir = self._data.postgres_socket_dir
        if not socket_dir.is_relative_to(self._data.root):
            with contextlib.suppress(OSError):  # not empty: the next start will use it
                socket_dir.rmdir()
                socket_dir.parent.rmdir()

    def is_ready(self) -> bool:
        return accepts_connections(self._data)

    def unstick(self) -> None:
        """Stop a server that got a plain `kill`.

        It refuses new clients and waits for our pools to leave, which they never do.
        """
        with contextlib.suppress(OSError):
            if (self._data.postgres_data / "postmaster.pid").read_text(errors="replace").rstrip().endswith("stopping"):
                self.ask_to_stop()

    def create_database(self) -> None:
        with _connect(self._data) as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [NAME]).rowcount:
                connection.execute(f"CREATE DATABASE {NAME}")

    def _existing_major(self) -> int | None:
        if not self._data.postgres_data.exists():
            return None
        try:
            return int((self._data.postgres_data / "PG_VERSION").read_text())
        except (OSError, ValueError) as error:
            raise SetupError(
                f"{self._data.postgres_data} is not a PostgreSQL database: its PG_VERSION cannot be read. "
                "Put it back from a backup, or choose another --data-dir."
            ) from error

    def _create_cluster(self) -> None:
        # Made under another name, so that an interrupted first start leaves nothing that looks like a database.
        for leftover in self._data.postgres.glob("new-*"):
            shutil.rmtree(leftover, ignore_errors=True)
        draft = self._data.postgres / f"new-{os.getpid()}"
        # Sorting by byte survives upgrades of the C library; the character type lets searches ignore case.
        character_type = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        with _handed_over(draft) as (path, descriptors):
            command = [str(self.bin_dir / "initdb"), "-D", path, "-U", NAME, "--auth-local=trust", "--auth-host=reject"]
            command += ["--encoding=UTF8", "--locale=C", f"--lc-ctype={character_type}"]
            command += [] if self._durable else ["--no-sync"]
            done = subprocess.run(
                command, capture_output=True, text=True, errors="replace", pass_fds=descriptors, **as_postgres_account()
            )
        if done.returncode != 0:
            cause = next(iter(done.stderr.splitlines()), f"initdb ended with status {done.returncode}")
            raise SetupError(f"Cannot create a database in {self._data.postgres}: {cause}")
        draft.rename(self._data.postgres_data)
        sync_directory(self._data.postgres)

    def _clear_previous_run(self) -> None:
        """Remove the last run's pid file.

        PostgreSQL takes a zombie or a reused pid for a running server, and will not start.
        """
        pid_file = self._data.postgres_data / "postmaster.pid"
        if pid := _live_server(pid_file):
            raise SetupError(f"A PostgreSQL is already running in {pid_file.parent} (process {pid}). Stop it first.")
        pid_file.unlink(missing_ok=True)
        (self._data.postgres_socket_dir / f"{SOCKET_NAME}.lock").unlink(missing_ok=True)


def _live_server(pid_file: Path) -> int | None:
    try:
        pid, _, started = pid_file.read_text(errors="replace").splitlines()[:3]
        process = psutil.Process(int(pid))
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        try:
            # A server works in its data directory. This tells a copy of a live directory from the original.
            is_ours = pid_file.parent.samefile(process.cwd())
        except psutil.AccessDenied:
            is_ours = abs(process.create_time() - int(started)) < 2
    except (OSError, ValueError, psutil.Error):
        return None
    return process.pid if is_ours else None


def accepts_connections(data: DataDir) -> bool:
    try:
        if data.postgres_socket_dir.parent.lstat().st_uid != os.geteuid():
            return False  # it may be in /tmp, where anybody could have made it
        _connect(data).close()
    except (OSError, psycopg.OperationalError):
        return False
    return True


def _connect(data: DataDir) -> psycopg.Connection:
    return psycopg.connect(
        host=str(data.postgres_socket_dir), port=5432, user=NAME, dbname="postgres", autocommit=True, connect_timeout=5
    )


@contextlib.contextmanager
def _handed_over(directory: Path) -> Iterator[tuple[str, list[int]]]:
    """Give a directory to PostgreSQL: yields the path that it should use and the descriptors that it must inherit.

    When we are root it runs as an account that may not enter the directories above. An open descriptor lets it in
    without loosening them.
    """
    directory.mkdir(mode=0o700, exist_ok=True)
    account = postgres_account()
    if account is None:
        yield str(directory), []
        return
    if directory.stat().st_uid != account.pw_uid:
        # The directory itself goes last, so that an interrupted change is taken up again.
        for path in [*directory.rglob("*"), directory.resolve()]:
            os.chown(path, account.pw_uid, account.pw_gid, follow_symlinks=False)
    if not Path("/proc/self/fd").is_dir():
        raise SetupError("Running as root needs Linux's /proc. Run Ironyard as an ordinary user.")
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}", [descriptor]
    finally:
        os.close(descriptor)
