"""A stand-in for Neutron on loopback, with as much as Ironic's `flat` interface asks of one network and one port."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

NETWORK = "6f0b1c52-0000-4000-8000-00000000000a"
VIF = "6f0b1c52-0000-4000-8000-00000000000b"


class Neutron(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.port = {"id": VIF, "network_id": NETWORK, "binding:host_id": "", "fixed_ips": [], "status": "ACTIVE"}
        self.has_network = True

    @property
    def ironic_options(self):
        """Make `flat` the default, as it is in an Ironic that OpenStack installs."""
        return {
            "DEFAULT": {"enabled_network_interfaces": "flat,noop", "default_network_interface": "flat"},
            "neutron": {"auth_type": "none", "endpoint_override": self.url, "cleaning_network": NETWORK},
        }

    def answer(self, path, sent):
        if path == "/":
            return {"versions": [{"id": "v2.0", "status": "CURRENT", "links": [{"rel": "self", "href": "/v2.0/"}]}]}
        if path.endswith(f"/ports/{VIF}"):
            self.port |= sent.get("port", {})
            return {"port": self.port}
        if path.endswith(f"/networks/{NETWORK}"):
            return {"network": {"id": NETWORK}} if self.has_network else None
        collection = path.rpartition("/")[2]
        return {collection: []} if collection in ("networks", "ports") else None


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
        answer = self.server.answer(self.path.partition("?")[0], sent)
        body = json.dumps(answer or {}).encode()
        self.send_response(200 if answer else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = respond

    def log_message(self, *arguments):
        pass


@pytest.fixture
def neutron():
    with Neutron() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
