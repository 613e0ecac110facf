"""A proxy in front of a real Ironic, which records every call and can spoil chosen ones."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from deploy.lab.loopback import direct_session

HTML = b"<html><body><h1>Gateway</h1></body></html>"


@dataclass
class Call:
    method: str
    path: str
    body: object

    @property
    def verb(self):
        """What a state change asks for."""
        return self.body.get("target") if isinstance(self.body, dict) else None


class Proxy:
    """`meddle(call)` returns None to pass the call on, or a fault:

    "lose_reply" (Ironic acts, the connection drops), "swallow" (Ironic never sees it), or `(status, body)`.
    """

    def __init__(self, upstream, ca_file=True):
        self.upstream, self.ca_file = upstream, ca_file
        self.calls = []
        self.meddle = lambda call: None
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self._server.daemon_threads = True
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def spoil(self, fault, when, times=1):
        left = [times]

        def meddle(call):
            if left[0] > 0 and when(call):
                left[0] -= 1
                return fault
            return None

        self.meddle = meddle

    def writes(self):
        return [call for call in self.calls if call.method != "GET"]

    def verbs(self):
        return [call.verb for call in self.calls if call.verb]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def ironic_error(status, words):
    return status, json.dumps({"error_message": json.dumps({"faultstring": words})}).encode()


def _handler(proxy):
    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length") or 0))
            call = Call(self.command, self.path, json.loads(sent) if sent else None)
            proxy.calls.append(call)
            fault = proxy.meddle(call)
            if fault == "swallow":
                return
            if isinstance(fault, tuple):
                status, body = fault
            else:
                headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
                with direct_session() as session:
                    reply = session.request(
                        self.command, proxy.upstream + self.path, data=sent, headers=headers, verify=proxy.ca_file
                    )
                if fault == "lose_reply":
                    return
                status, body = reply.status_code, reply.content
            self.send_response(status)
            self.send_header("Content-Type", "text/html" if body.startswith(b"<") else "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = do_POST = do_PATCH = do_DELETE = relay

        def log_message(self, *arguments):
            pass

    return Handler


@pytest.fixture
def proxy(fleet):
    """Ironyard reaches ams-1 through it."""
    running = Proxy(fleet.lab.ironics["ams-1"].url)
    fleet.ironic("ams-1", url=running.url)
    yield running
    fleet.worker.stop()
    running.close()


@pytest.fixture
def standby_proxy(fleet, tmp_path):
    """A proxy in front of ams-2, which the test registers under the proxy's URL."""
    real, ca_file = fleet.lab.ironics["ams-2"], tmp_path / "ca.pem"
    ca_file.write_text(real.ca_certificate)
    running = Proxy(real.url, str(ca_file))
    yield running
    fleet.worker.stop()
    running.close()
