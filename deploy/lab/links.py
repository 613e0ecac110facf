"""Each site of the lab has a link, which is an HTTP CONNECT proxy on loopback that can be cut or delayed."""

import select
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

from deploy.lab import loopback
from deploy.lab.delays import Delays

CHUNK_BYTES = 65536
# A delayed link reads no more while it holds this many chunks in one direction.
CHUNKS_IN_FLIGHT = 256


@dataclass(frozen=True)
class Tunnel:
    site: str
    port: int
    client: socket.socket


class Links:
    def __init__(self, delays: Delays | None = None) -> None:
        self.delays = delays or Delays()
        self.cut_sites: set[str] = set()
        self.blocked_ports: set[int] = set()
        self._tunnels: set[Tunnel] = set()
        self._lock = threading.Lock()

    def serve(self, site: str, port: int) -> None:
        threading.Thread(target=self._accept, args=(site, loopback.listen(loopback.IPV4, port)), daemon=True).start()

    def set_cut(self, site: str, is_cut: bool) -> None:
        """Cut the site's link, which breaks its open tunnels, or restore it."""
        (self.cut_sites.add if is_cut else self.cut_sites.discard)(site)
        self._break_tunnels()

    def set_blocked(self, port: int, is_blocked: bool) -> None:
        """Make one destination unreachable through every link, or reachable again."""
        (self.blocked_ports.add if is_blocked else self.blocked_ports.discard)(port)
        self._break_tunnels()

    def allows(self, tunnel: Tunnel) -> bool:
        return tunnel.site not in self.cut_sites and tunnel.port not in self.blocked_ports

    @contextmanager
    def tracking(self, tunnel: Tunnel) -> Iterator[None]:
        with self._lock:
            self._tunnels.add(tunnel)
        try:
            yield
        finally:
            with self._lock:
                self._tunnels.remove(tunnel)

    def _break_tunnels(self) -> None:
        with self._lock:
            for tunnel in self._tunnels:
                if not self.allows(tunnel):
                    _shut_down(tunnel.client, socket.SHUT_RDWR)

    def _accept(self, site: str, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._answer, args=(site, listener.accept()[0]), daemon=True).start()

    def _answer(self, site: str, client: socket.socket) -> None:
        with client, suppress(OSError):
            if site not in self.cut_sites:
                _ProxyRequest(self, site, client)


class _ProxyRequest(BaseHTTPRequestHandler):
    """This handler answers one request, and any method but CONNECT with 501."""

    rbufsize = 0  # what follows the request belongs to the tunnel
    disable_nagle_algorithm = True

    def __init__(self, links: Links, site: str, client: socket.socket) -> None:
        self._links, self._site = links, site
        super().__init__(client, client.getpeername(), None)  # type: ignore[arg-type]

    def do_CONNECT(self) -> None:
        try:
            destination = urlsplit(f"//{self.path}")
            host, port = destination.hostname or "", destination.port or 0
        except ValueError:
            return self.send_error(HTTPStatus.BAD_REQUEST)
        if not loopback.is_loopback(host):
            return self.send_error(HTTPStatus.FORBIDDEN, "The lab reaches loopback addresses only")
        tunnel, delays = Tunnel(self._site, port, self.connection), self._links.delays
        time.sleep(delays.link_ms / 1000)
        with self._links.tracking(tunnel):
            if not (self._links.allows(tunnel) and (server := _connect(host, port))):
                return None if self._site in self._links.cut_sites else self.send_error(HTTPStatus.BAD_GATEWAY)
            with server:
                self.send_response_only(HTTPStatus.OK)
                self.end_headers()
                replies = threading.Thread(target=_copy, args=(server, self.connection, delays), daemon=True)
                replies.start()
                _copy(self.connection, server, delays)
                replies.join()

    def log_message(self, format: str, *args: object) -> None:
        pass


def _connect(host: str, port: int) -> socket.socket | None:
    try:
        server = socket.create_connection((host, port))
    except OSError:
        return None
    server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server


def _copy(source: socket.socket, target: socket.socket, delays: Delays) -> None:
    with suppress(OSError):
        for data in _delayed_chunks(source, delays):
            target.sendall(data)
    _shut_down(target, socket.SHUT_WR)


def _delayed_chunks(source: socket.socket, delays: Delays) -> Iterator[bytes]:
    """Yield each chunk half a round trip after it came. Reading goes on meanwhile, so the delays do not add up."""
    in_flight: deque[tuple[float, bytes]] = deque()
    readable = select.poll()
    readable.register(source, select.POLLIN)
    is_open = True
    while is_open or in_flight:
        if in_flight:
            wait = max(in_flight[0][0] - time.monotonic(), 0)
            if not (wait and is_open and len(in_flight) < CHUNKS_IN_FLIGHT):
                if wait:
                    time.sleep(wait)
                yield in_flight.popleft()[1]
                continue
            if not readable.poll(1000 * wait):
                continue
        if data := _receive(source):
            in_flight.append((time.monotonic() + delays.link_ms / 2000, data))
        else:
            is_open = False


def _receive(source: socket.socket) -> bytes:
    """Take a reset for the end, so that what came before it is still delivered."""
    try:
        return source.recv(CHUNK_BYTES)
    except OSError:
        return b""


def _shut_down(connection: socket.socket, how: int) -> None:
    with suppress(OSError):
        connection.shutdown(how)
