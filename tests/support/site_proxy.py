"""Proxies on loopback for a site: one in the test's process, which can misbehave, and the real tinyproxy."""

import base64
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress

from deploy.lab.loopback import choose_port
from tests.support.dialout import require_programs
from tests.support.waiting import wait_for

USER, PASSWORD = "centre", "Pr0xy-s3cret"
# Only `SiteProxy` resolves this name.
SITE_NAME = "server.site.invalid"


class SiteProxy(socketserver.ThreadingTCPServer):
    """It speaks SOCKS5 or HTTP CONNECT, and connects only to loopback. `asked` has each (host, port).

    `fault` is None, "closed" or "silent" for a cut link, "unanswered" for a destination that never answers, or a
    number with which it refuses each tunnel. With `only_connect`, it hangs up on any other HTTP method.
    """

    daemon_threads = True
    only_connect = False

    def __init__(self, scheme, *, password=None, certificate=None):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.scheme, self.password, self.asked, self.fault, self.tls = scheme, password, [], None, None
        self.url = f"{scheme}://{f'{USER}:{password}@' if password else ''}127.0.0.1:{self.server_address[1]}"
        if certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(certificate)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with suppress(OSError, ValueError):
            near = proxy.tls.wrap_socket(self.request, server_side=True) if proxy.tls else self.request
            with near, near.makefile("rwb", buffering=0) as self.stream:
                if proxy.fault == "silent":
                    self.stream.read()
                elif proxy.fault != "closed" and (far := self.socks() if "socks" in proxy.scheme else self.http()):
                    with far:
                        self.relay(near, far)

    def socks(self):
        read, write = self.stream.read, self.stream.write
        _, methods = read(2)
        read(methods)
        write(b"\x05\x02" if self.server.password else b"\x05\x00")
        if self.server.password:
            _, length = read(2)
            wrong = (read(length).decode(), read(ord(read(1))).decode()) != (USER, self.server.password)
            write(bytes([1, wrong]))
            if wrong:
                return None
        _, _, _, kind = read(4)
        host = read(ord(read(1))).decode() if kind == 3 else socket.inet_ntoa(read(4))
        far = self.reach(host, int.from_bytes(read(2)))
        write(bytes([5, 0 if far else self.server.fault or 5, 0, 1, 0, 0, 0, 0, 0, 0]))
        return far

    def http(self):
        method, target, _ = self.stream.readline().decode().split()
        headers, far = [], None
        while line := self.stream.readline().strip():
            headers.append(line)
        if self.server.only_connect and method != "CONNECT":
            return None
        credentials = b"Proxy-Authorization: Basic " + base64.b64encode(f"{USER}:{self.server.password}".encode())
        if self.server.password and credentials not in headers:
            status = 407
        elif method != "CONNECT":
            status = 405
        else:
            host, port = target.rsplit(":", 1)
            far = self.reach(host, int(port))
            status = 200 if far else self.server.fault or 502
        self.stream.write(f"HTTP/1.1 {status} Proxy\r\n".encode())
        self.stream.write(b"Via: site\r\n\r\n")
        return far

    def reach(self, host, port):
        self.server.asked.append((host, port))
        if self.server.fault == "unanswered":
            self.stream.read()
        if host in (SITE_NAME, "127.0.0.1") and not self.server.fault:
            with suppress(OSError):
                return socket.create_connection(("127.0.0.1", port))
        return None

    def relay(self, near, far):
        while True:
            for source in select.select([near, far], [], [])[0]:
                if not (data := source.recv(65536)) or self.server.fault not in (None, "silent"):
                    return
                if not self.server.fault:
                    (far if source is near else near).sendall(data)


@contextmanager
def tinyproxy(directory, *ports):
    """Run tinyproxy with a password, allowing tunnels to these ports, and yield its URL."""
    require_programs("tinyproxy")
    port = choose_port(())
    settings = [f"Port {port}", "Listen 127.0.0.1", f"BasicAuth {USER} {PASSWORD}", "LogLevel Critical"]
    (file := directory / "tinyproxy.conf").write_text("\n".join([*settings, *(f"ConnectPort {n}" for n in ports), ""]))
    with subprocess.Popen(["tinyproxy", "-d", "-c", file]) as process:
        try:
            wait_for(lambda: _listens(port), "tinyproxy to listen", hurry=False)
            yield f"http://{USER}:{PASSWORD}@127.0.0.1:{port}"
        finally:
            process.kill()


def _listens(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0
