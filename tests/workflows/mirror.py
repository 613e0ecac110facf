"""A web server on loopback that stands in for a site's mirror."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Answer = Callable[[BaseHTTPRequestHandler], None]


class _Handler(BaseHTTPRequestHandler):
    server: "Mirror"

    def do_GET(self) -> None:
        self.server.asked.append(self.path)
        # A client that has read enough hangs up.
        with suppress(ConnectionError):
            self.server.answers.get(self.path.partition("?")[0], lambda request: request.send_error(404))(self)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


class Mirror(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers: dict[str, Answer] = {}
        self.asked: list[str] = []
        self.closing = threading.Event()

    def url(self, name: str) -> str:
        return f"http://127.0.0.1:{self.server_port}/{name}"

    def answer(self, name: str, answer: Answer) -> str:
        self.answers[f"/{name}"] = answer
        return self.url(name)

    def put(self, name: str, content: bytes = b"", status: int = 200, headers: dict[str, str] | None = None) -> str:
        def send(request: BaseHTTPRequestHandler) -> None:
            request.send_response(status)
            for header, value in ({"Content-Length": str(len(content))} | (headers or {})).items():
                request.send_header(header, value)
            request.end_headers()
            if request.command == "GET":
                request.wfile.write(content)

        return self.answer(name, send)


@contextmanager
def running_mirror() -> Iterator[Mirror]:
    with Mirror() as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield mirror
        finally:
            mirror.closing.set()
            mirror.shutdown()
