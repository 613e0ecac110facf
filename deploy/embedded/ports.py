"""This module chooses and checks ports."""

import errno
import random
import socket
from collections.abc import Collection

from deploy.errors import SetupError

LOOPBACK = "127.0.0.1"
# Below the ephemeral range: there, any outgoing connection could take the port while its server restarts.
CANDIDATES = range(10000, 20000)

_reservations: list[socket.socket] = []


def free_port(preferred: int | None = None, *, avoid: Collection[int] = ()) -> int:
    if preferred and preferred not in avoid and _bind_error(LOOPBACK, preferred) is None:
        reserve(preferred)
        return preferred
    for port in random.SystemRandom().sample(CANDIDATES, 200):
        if port not in avoid and _bind_error(LOOPBACK, port) is None and reserve(port):
            return port
    raise SetupError(f"Found no free port from {CANDIDATES.start} to {CANDIDATES.stop - 1}. Is the loopback up?")


def reserve(port: int) -> bool:
    """Keep Ironyard's processes from choosing the port until this one ends, and return False if one already has.

    A port that was chosen still seems free until its server starts, and whenever that server is stopped. The
    reservation is an abstract Unix socket, whose name the kernel gives to one process and frees when that ends.
    """
    reservation = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        reservation.bind(f"\0ironyard-port-{port}")
    except OSError:
        reservation.close()
        return False
    _reservations.append(reservation)
    return True


def require_free(address: str, port: int) -> None:
    error = _bind_error(address, port)
    if error is None:
        return
    if error.errno == errno.EADDRINUSE:
        raise SetupError(f"Port {port} is already in use on {address}. Stop what uses it, or choose another --port.")
    raise SetupError(f"Cannot listen on {address}, port {port}: {error.strerror}. Choose another --listen or --port.")


def accepts_connections(port: int) -> bool:
    try:
        socket.create_connection((LOOPBACK, port), timeout=1).close()
    except OSError:
        return False
    return True


def _bind_error(address: str, port: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port))
            probe.listen()
    except OSError as error:
        return error
    return None
