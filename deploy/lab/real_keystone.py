"""This module runs OpenStack's own Keystone on SQLite, as a child process that serves one of the lab's Ironics."""

import configparser
import importlib.util
import os
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

from cryptography.fernet import Fernet

from deploy.embedded.files import write_private
from deploy.lab import loopback
from deploy.lab.errors import LabError
from deploy.lab.manifest import IRONIC_PASSWORD, IRONIC_USERNAME, Manifest


class RealKeystone:
    def __init__(self, manifest: Manifest, ironic: str) -> None:
        self.url = manifest.keystone_url_of(ironic)
        self._directory = manifest.ironic_directory(ironic) / "keystone"
        self._port = manifest.ports[f"keystone/{ironic}"]
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start Keystone, and return once its port accepts connections. Those wait until it has loaded."""
        if self._process and self._process.poll() is None:
            return
        if importlib.util.find_spec("keystone") is None:
            raise LabError("The real Keystone is not installed. Run `make install`, or `pip install keystone`.")
        environment = {**os.environ, "OS_KEYSTONE_CONFIG_DIR": str(self._directory)}
        if not (made := self._directory / "bootstrapped").exists():
            self._bootstrap()
            made.touch()
        with loopback.listen(loopback.IPV4, self._port) as listener, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment | {"LAB_LISTENER": str(listener.fileno())},
                pass_fds=[listener.fileno()],
            )

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None

    @property
    def _log(self) -> Path:
        return self._directory / "keystone.log"

    def _bootstrap(self) -> None:
        """Give the lab's user the admin role on the system, and on the project that Ironic validates tokens as."""
        keys = self._directory / "keys"
        keys.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(keys / "0", Fernet.generate_key().decode())
        settings = configparser.ConfigParser(interpolation=None)
        settings.read_dict(
            {
                "database": {"connection": f"sqlite:///{self._directory}/keystone.sqlite", "sqlite_synchronous": False},
                "identity": {"password_hash_rounds": 4},
                **{section: {"key_repository": keys} for section in ("fernet_tokens", "fernet_receipts", "credential")},
            }
        )
        with (configuration := self._directory / "keystone.conf").open("w") as file:
            settings.write(file)
        account = {"username": IRONIC_USERNAME, "password": IRONIC_PASSWORD, "project-name": "service"}
        account |= {"region-id": "lab", "public-url": self.url, "internal-url": self.url}
        manage = [sys.executable, str(Path(sysconfig.get_path("scripts")) / "keystone-manage")]
        for command in (["db_sync"], ["bootstrap", *(f"--bootstrap-{key}={value}" for key, value in account.items())]):
            with self._log.open("ab") as log:
                done = subprocess.run([*manage, "--config-file", configuration, *command], stdout=log, stderr=log)
            if done.returncode:
                raise LabError(f"`keystone-manage {command[0]}` failed. See {self._log}.")


def serve() -> None:
    """Serve on the inherited socket until the lab, which holds the other end of standard input, has gone."""
    loopback.confine_process()
    from keystone.wsgi.api import application
    from werkzeug.serving import make_server

    server = make_server(loopback.IPV4, 0, application, fd=int(os.environ["LAB_LISTENER"]))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    serve()
