"""An Ironic with separate conductors keeps its database in this MariaDB server."""

import os
import shutil
import subprocess
from contextlib import closing
from typing import Any

import pymysql

from deploy.lab import loopback
from deploy.lab.errors import LabError
from deploy.lab.manifest import Manifest
from deploy.lab.mariadb_programs import find_program
from deploy.lab.tethered import TetheredServer

# The database and its user have this name.
NAME = "ironic"


class MariaDB(TetheredServer):
    stop_seconds = 3.0

    def __init__(self, manifest: Manifest, ironic: str) -> None:
        self.directory = manifest.ironic_directory(ironic) / "mariadb"
        self._port, self._password = manifest.database_port(ironic), manifest.secret
        self.url = f"mysql+pymysql://{NAME}:{self._password}@{loopback.IPV4}:{self._port}/{NAME}?charset=utf8mb4"
        self._storage = [
            "--no-defaults",
            f"--datadir={self.directory}",
            *(["--user=root"] if os.geteuid() == 0 else []),
            "--skip-name-resolve",
            "--innodb-log-file-size=8M",
            "--innodb-buffer-pool-size=32M",
            # A commit survives the server's death, though not the machine's.
            "--innodb-flush-log-at-trx-commit=2",
        ]
        # The socket's path is relative to the data directory, whose whole path may be too long for a socket.
        serving = [f"--bind-address={loopback.IPV4}", f"--port={self._port}", "--socket=./mariadb.sock"]
        command = [find_program("mariadbd"), *self._storage, *serving, f"--init-file={self.directory / 'init.sql'}"]
        super().__init__(f"MariaDB of {ironic}", command, [self._port], {})

    def create(self) -> None:
        """Replace whatever the directory holds with an empty database."""
        shutil.rmtree(self.directory, ignore_errors=True)
        self.directory.mkdir(mode=0o700, parents=True)
        command = [find_program("mariadb-install-db"), *self._storage, "--skip-test-db"]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
        if done.returncode:
            raise LabError(f"{self.name} could not be created:\n{(done.stderr or done.stdout)[-1000:]}")
        user = f"'{NAME}'@'{loopback.IPV4}'"
        (self.directory / "init.sql").write_text(
            f"CREATE DATABASE IF NOT EXISTS {NAME} CHARACTER SET utf8mb4;\n"
            f"CREATE USER IF NOT EXISTS {user} IDENTIFIED BY '{self._password}';\n"
            f"GRANT ALL ON {NAME}.* TO {user};\n"
            # The installation gives root an account on loopback too.
            f"DROP USER IF EXISTS 'root'@'{loopback.IPV4}', 'root'@'{loopback.IPV6}';\n"
        )

    def is_ready(self) -> bool:
        try:
            return self.first_row("SELECT 1") is not None
        except pymysql.OperationalError:
            return False

    def first_row(self, query: str, *values: str) -> Any:
        connection = pymysql.connect(
            host=loopback.IPV4, port=self._port, user=NAME, password=self._password, database=NAME, read_timeout=30
        )
        with closing(connection), connection.cursor() as cursor:
            cursor.execute(query, values)
            return cursor.fetchone()
