"""One cheap HTTP client for both sides of every comparison, so that neither is charged for its client."""

import json
from urllib.parse import urlencode

import urllib3


class Refusal(Exception):
    def __init__(self, status, text):
        super().__init__(f"HTTP {status}: {text[:500]}")
        self.status = status


class Http:
    def __init__(self, base, headers):
        self.base, self.headers = base, headers
        self._pool = urllib3.PoolManager(maxsize=32, retries=False, timeout=120)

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
