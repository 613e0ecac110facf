"""This module decides what `ironyard up` starts on one machine, and in which order."""

import contextlib
import json
import logging
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from logging.handlers import RotatingFileHandler

from django.conf import settings
from django.core.management import call_command
from django.db import Error as DatabaseError
from django.db import connections

from deploy import environment, temporal_cluster
from deploy.embedded.addresses import Addresses
from deploy.embedded.child import Child
from deploy.embedded.files import make_private_directory, write_private
from deploy.embedded.lock import exclusive_use
from deploy.embedded.paths import DataDir
from deploy.embedded.ports import require_free
from deploy.embedded.postgres import Postgres
from deploy.embedded.processes import recorded_processes, stop_orphans
from deploy.embedded.supervisor import Supervisor, say
from deploy.embedded.temporal import NAMESPACE, Temporal
from deploy.errors import SetupError
from deploy.keys import ensure_keys
from deploy.listener import Listener
from deploy.logs import relayed
from deploy.sign_in import administrator_token, first_sign_in_url
from deploy.startup import check_key, set_up_django

LOG_FILE_BYTES = 10_000_000


@dataclass(frozen=True)
class Endpoints:
    url: str
    token: str
    sign_in_url: str
    temporal: str


class Installation:
    def __init__(self, data: DataDir, listener: Listener, supervisor: Supervisor) -> None:
        self._data = data
        self._listener = listener
        self._supervisor = supervisor
        self._addresses = Addresses.choose(data, listener.public_url, listener.port)
        self._addresses.save(data)
        self._configure()
        self._postgres = Postgres(data)
        self._postgres.claim_directories()  # before any child looks for the socket
        self._temporal = Temporal(data.temporal, self._addresses.temporal_port, self._addresses.temporal_ui_port)
        say(f"Starting Ironyard in {data.root}")

    def start_command(self, name: str, arguments: list[str], probe: Callable[[], bool]) -> None:
        """Supervise `ironyard ARGUMENTS`."""
        # -P, or a directory named "deploy" in the current one would be taken for ours.
        child = Child(name, [sys.executable, "-P", "-u", "-m", "deploy.cli", *arguments], probe=probe)
        child.on_line = lambda line: say(relayed(name, line))
        self._supervisor.start(child)

    def start(self) -> None:
        """Start every process and migrate. Web and worker load their code meanwhile, then wait for the database."""
        self.start_command("worker", ["worker"], self._worker_is_polling)
        self.start_command("web", ["web"], self._listener.is_ready)
        for server in (self._temporal, self._postgres):
            server.on_line = self._log_file_of(server)
            self._supervisor.start(server)
        set_up_django()
        self._supervisor.wait_until_ready(self._postgres)
        self._postgres.create_database()
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
        check_key()

    def announce_when_ready(self) -> Endpoints:
        self._supervisor.wait_until_ready()
        token = administrator_token(self._data)
        endpoints = Endpoints(self._listener.public_url, token, first_sign_in_url(), self._addresses.temporal)
        connections.close_all()
        write_private(self._data.endpoints, json.dumps(asdict(endpoints), indent=2) + "\n")
        print(
            f"\nIronyard is ready at {endpoints.url}\n"
            f"  Sign in (works once): {endpoints.sign_in_url}\n"
            f"  Temporal's UI:        {self._addresses.temporal_ui_url}\n"
            f"  API token:            in {self._data.endpoints}\n"
            "Ctrl-C stops it.\n",
            flush=True,
        )
        return endpoints

    def pid_of(self, name: str) -> int | None:
        record = recorded_processes(self._data).get(name)
        return record.pid if record else None

    def run_until_stopped(self) -> None:
        self._supervisor.run_until_stopped()

    def _worker_is_polling(self) -> bool:
        return self._temporal.has_worker(settings.TEMPORAL_TASK_QUEUE, self.pid_of("worker"))

    def _configure(self) -> None:
        """Put the settings into the environment, from which this process and its children read them."""
        os.environ.update(
            self._listener.as_environment(),
            DJANGO_SETTINGS_MODULE="deploy.settings",
            IRONYARD_DATA_DIR=str(self._data.root),
            IRONYARD_TEMPORAL_ADDRESS=self._addresses.temporal,
            IRONYARD_TEMPORAL_NAMESPACE=NAMESPACE,
        )
        # Read now, so that a bad variable is reported once and before anything starts.
        database = settings.DATABASES["default"]
        # This process uses the database briefly, and should not keep connections to it.
        database["OPTIONS"].pop("pool", None)

    def _log_file_of(self, server: Child) -> Callable[[str], None]:
        make_private_directory(self._data.logs)
        file = RotatingFileHandler(
            self._data.logs / f"{server.name}.log", maxBytes=LOG_FILE_BYTES, backupCount=1, encoding="utf-8"
        )
        return lambda line: file.emit(logging.makeLogRecord({"msg": line}))


@contextlib.contextmanager
def open_installation(data: DataDir, listener: Listener, purpose: str) -> Iterator[Installation]:
    """Take the data directory over from whatever ran there before. Leaving the block stops every child."""
    for variable in ("DATABASE_URL", "TEMPORAL_ADDRESS", *temporal_cluster.VARIABLES):
        if environment.text(variable):
            raise SetupError(
                f"IRONYARD_{variable} is set, but `{purpose}` runs its own PostgreSQL and Temporal. "
                "Unset it, or run `ironyard web` and `ironyard worker`."
            )
    with exclusive_use(data, purpose):
        if data.restoring.exists():
            raise SetupError(f"A restore into {data.root} was cut short. Run it again.")
        data.endpoints.unlink(missing_ok=True)
        if orphans := stop_orphans(data):
            say(f"Stopped what the last run left behind: {', '.join(orphans)}")
        require_free(listener.address, listener.port)
        ensure_keys(data)
        if listener.is_exposed_in_clear:
            say("Warning: passwords and tokens will cross the network unencrypted. Give --tls-cert and --tls-key.")
        try:
            with Supervisor(data) as supervisor:
                yield Installation(data, listener, supervisor)
        except DatabaseError as error:
            cause = " ".join(str(error).split())
            raise SetupError(f"Cannot prepare the database: {cause} (see {data.logs / 'postgres.log'}).") from error
        finally:
            data.endpoints.unlink(missing_ok=True)
