"""A webhook receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Message(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """It answers with each of `statuses`, then with 204. Under /hang and /trickle it never ends its answer."""

    def __init__(self):
        self.messages, self.statuses, closing = [], [], threading.Event()
        self._closing, receiver = closing, self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                receiver.messages.append(Message(self.path, dict(self.headers), body))
                if self.path.startswith("/hang"):
                    closing.wait()
                elif self.path.startswith("/trickle"):
                    while not closing.wait(0.02):
                        self.wfile.write(b"H")
                else:
                    self.send_response(receiver.statuses.pop(0) if receiver.statuses else 204)
                    self.send_header("Location", "/elsewhere")
                    self.end_headers()

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def hang_up(self):
        self._closing.set()

    def __exit__(self, *_):
        self.hang_up()
        self._server.shutdown()
        self._server.server_close()
