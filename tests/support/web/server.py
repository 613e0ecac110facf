"""The real web server, in a process of its own, on the tests' database."""

import os
import subprocess
import sys

import requests

from deploy.embedded.ports import free_port
from tests.support.waiting import wait_for


class Server:
    """It fails whoever closes it if its log holds a traceback."""

    def __init__(self, log, **environment):
        self.port = free_port()
        self.log = log
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {f"IRONYARD_{name}": value for name, value in environment.items()}

    def start(self):
        command = [sys.executable, "-m", "deploy.cli", "web", "--port", str(self.port)]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=os.environ | self.environment, stdout=log, stderr=log)
        wait_for(self._is_ready, "the web server")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def _is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return requests.get(f"{self.url}/readyz", timeout=5).ok
        except (requests.ConnectionError, requests.Timeout):
            return False

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
