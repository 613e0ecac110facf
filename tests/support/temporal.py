"""A real Temporal server for one run of the tests."""

import pytest

from deploy.embedded.ports import free_port
from deploy.embedded.temporal import Temporal


class TemporalServer:
    """Keeps its address and its workflows across `kill()` and `start()`."""

    def __init__(self, directory):
        self._server = Temporal(directory, free_port(), ui_port=None, durable=False)
        self.address = self._server.address

    def start(self):
        if not self._server.is_running():
            self._server.start()
            self._server.wait_until_ready()

    def kill(self):
        self._server.kill()


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    server = TemporalServer(tmp_path_factory.mktemp("temporal"))
    try:
        server.start()
        yield server
    finally:
        server.kill()
