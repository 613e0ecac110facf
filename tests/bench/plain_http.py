"""One cheap HTTP client for both sides of every comparison, so that neither is charged for its client."""

import json
from urllib.parse import urlencode, urlsplit

import urllib3
from urllib3.connection import HTTPConnection


class Refusal(Exception):
    def __init__(self, status, text):
        super().__init__(f"HTTP {status}: {text[:500]}")
        self.status = status


def _tunnelling_pool(proxy):
    """urllib3 asks a proxy for a tunnel only for HTTPS, and the lab's links do nothing else."""

    class Connection(HTTPConnection):
        def __init__(self, host, port, **options):
            super().__init__(proxy.hostname, proxy.port, **options)
            self._destination = host, port

        def connect(self):
            self.set_tunnel(*self._destination)
            super().connect()

    class Pool(urllib3.HTTPConnectionPool):
        ConnectionCls = Connection

    return Pool


class Http:
    def __init__(self, base, headers, proxy=None):
        self.base, self.headers = base, headers
        self._pool = urllib3.PoolManager(maxsize=32, retries=False, timeout=120)
        if proxy:
            self._pool.pool_classes_by_scheme = {"http": _tunnelling_pool(urlsplit(proxy))}

    def send(self, method, path, body=None):
        reply = self._pool.request(method, self.base + path, json=body, headers=self.headers, redirect=False)
        if reply.status >= 400:
            raise Refusal(reply.status, reply.data.decode(errors="replace"))
        return reply

    def call(self, method, path, body=None):
        data = self.send(method, path, body).data
        return json.loads(data) if data else None

    def get(self, path, **query):
        return self.call("GET", f"{path}?{urlencode(query)}" if query else path)
