"""A tethered child process does not outlive the lab, however the lab ends."""

import os
from collections.abc import Mapping, Sequence

from deploy.embedded.child import Child
from deploy.lab import loopback

# The shell becomes the server, and leaves behind a reader of a pipe that only we hold open. However we end, the
# pipe closes and the reader kills its own process group.
TETHER = '(read _ <"/dev/fd/$0"; kill -s KILL 0) >/dev/null 2>&1 & exec "$@"'


class TetheredServer(Child):
    """This server ends when the present process does. It inherits no environment variables."""

    def __init__(self, name: str, command: Sequence[str], ports: list[int], env: Mapping[str, str]) -> None:
        super().__init__(name, command, env=dict(env))
        self._ports = ports
        self._tether: int | None = None

    def start(self) -> None:
        self.kill()
        for port in self._ports:
            loopback.listen(loopback.IPV4, port).close()  # a busy port gets a plain message
        far_end, self._tether = os.pipe()
        try:
            command = ["/bin/sh", "-c", TETHER, str(far_end), *self._command]
            self._spawn(command, env=self._env, pass_fds=[far_end], umask=0o077)
        finally:
            os.close(far_end)

    def kill(self) -> None:
        super().kill()
        if self._tether is not None:
            os.close(self._tether)
            self._tether = None
