"""Stands in for many Ironics by replaying what one real Ironic answers, with each site's names in place of its own.

`/site07/v1/nodes` is site 7's listing. Each distinct request reaches the real Ironic once, and only GET is served.
"""

import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from tests.bench.site_names import renamed, site_name, site_number

RECORDED_SITE = 0
VERSION = "X-OpenStack-Ironic-API-Version"


class Replay(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, real_url):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._real_url = real_url
        self._pool = urllib3.PoolManager(retries=False, timeout=120)
        self.recorded = cache(self._ask)

    def _ask(self, path, version):
        headers = {VERSION: version} if version else {}
        reply = self._pool.request("GET", self._real_url + path, headers=headers, redirect=False)
        if reply.status >= 500:
            raise RuntimeError(f"The real Ironic answered {path} with HTTP {reply.status}, which is not recorded.")
        return reply.status, reply.data.decode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if not (match := re.fullmatch(r"/(site\d\d)(/v1/.*)", self.path)):
            return self.send_error(404)
        site = site_number(match[1])
        status, text = self.server.recorded(renamed(match[2], site, RECORDED_SITE), self.headers[VERSION])
        body = renamed(text, RECORDED_SITE, site).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def replaying(real_url):
    """Serve from a process of its own, and yield a function that gives a site's URL."""
    command = [sys.executable, "-m", "tests.bench.replay", real_url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        port = int(server.stdout.readline())
        yield lambda site: f"http://127.0.0.1:{port}/{site_name(site)}"


if __name__ == "__main__":
    replay = Replay(sys.argv[1])
    threading.Thread(target=replay.serve_forever, daemon=True).start()
    print(replay.server_port, flush=True)
    # It ends with its input, and so with the benchmark.
    sys.stdin.read()
