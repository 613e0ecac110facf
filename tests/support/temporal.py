"""A real Temporal server for one run of the tests."""

from unittest import mock

import pytest

from deploy.embedded.ports import free_port
from deploy.embedded.temporal import DYNAMIC_CONFIG, Temporal

# Otherwise no timer, such as the pause before a step's next attempt, is shorter than a second.
SHORT_TIMERS = {"history.timerProcessorMaxTimeShift": '"20ms"'}


class TemporalServer:
    """Keeps its address and its workflows across `kill()` and `start()`."""

    def __init__(self, directory):
        self._server = Temporal(directory, free_port(), ui_port=None, durable=False)
        self.address = self._server.address

    def start(self):
        if not self._server.is_running():
            with mock.patch.dict(DYNAMIC_CONFIG, SHORT_TIMERS):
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
