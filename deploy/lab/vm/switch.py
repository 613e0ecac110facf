"""The switch is an Ethernet segment that joins the second NICs of the virtual machines, and leads nowhere else."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LARGEST_FRAME = 65536


class Switch:
    def __init__(self) -> None:
        self._ports: set[socket.socket] = set()

    @contextmanager
    def port(self) -> Iterator[socket.socket]:
        """Yield a socket on which each datagram is one frame. Every other port gets the frames sent to it."""
        ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        with ours, theirs:
            self._ports.add(ours)
            flooding = threading.Thread(target=self._flood, args=[ours], daemon=True)
            flooding.start()
            try:
                yield theirs
            finally:
                self._ports.discard(ours)
                ours.shutdown(socket.SHUT_RDWR)
                flooding.join()

    def _flood(self, source: socket.socket) -> None:
        while frame := source.recv(LARGEST_FRAME):
            for port in self._ports - {source}:
                # A guest that does not read loses frames, as on a real switch.
                with suppress(OSError):
                    port.send(frame, socket.MSG_DONTWAIT)
