"""Many websocket clients in one process, which only note when each frame arrives.

A websocket library takes a whole core for 10,000 frames a second, and that would be charged to the server.
"""

import json
import selectors
import socket
import struct
import time
from urllib.parse import urlsplit

TEXT, PING = 0x81, 0x89
MASKED_PONG = b"\x8a%c\0\0\0\0%s"
STRAGGLER_SECONDS = 20


class Client:
    def __init__(self, url, headers):
        where = urlsplit(url)
        self.socket = socket.create_connection((where.hostname, where.port), STRAGGLER_SECONDS)
        headers = headers | {"Host": where.netloc, "Upgrade": "websocket", "Connection": "Upgrade"}
        headers |= {"Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==", "Sec-WebSocket-Version": "13"}
        lines = [f"GET {where.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        self.socket.sendall("\r\n".join(lines).encode())
        answer, _, self._unread = self.socket.recv(4096).partition(b"\r\n\r\n")
        assert answer.startswith(b"HTTP/1.1 101"), answer
        self.socket.settimeout(None)
        # When each frame came, and the changes in it.
        self.arrivals = []

    def frames(self, buffer):
        size = self.socket.recv_into(buffer)
        assert size, "The server closed a websocket."
        data = self._unread + buffer[:size]
        while len(data) >= 2:
            start, form = {126: (4, "!H"), 127: (10, "!Q")}.get(data[1], (2, None))
            if len(data) < start:
                break
            end = start + (struct.unpack_from(form, data, 2)[0] if form else data[1])
            if len(data) < end:
                break
            kind, payload, data = data[0], data[start:end], data[end:]
            if kind == PING:
                self.socket.sendall(MASKED_PONG % (0x80 | len(payload), payload))
            elif kind == TEXT:
                yield payload
        self._unread = data


def listen(url, headers, clients, changes, pipe):
    """Says when all are connected. Then sends each client's arrivals, once it has had every change or time is up."""
    everyone, selector = [Client(url, headers) for _ in range(clients)], selectors.DefaultSelector()
    for client in everyone:
        selector.register(client.socket, selectors.EVENT_READ, client)
    pipe.send("connected")
    # All get the same frames, so each is parsed once.
    parsed, buffer, due, heard_at = {}, memoryview(bytearray(1 << 20)), clients * changes, time.monotonic()
    while due > 0 and time.monotonic() - heard_at < STRAGGLER_SECONDS:
        for key, _ in selector.select(1):
            for frame in key.data.frames(buffer):
                now, (known, numbers) = time.monotonic(), parsed.get(frame[:200], (None, None))
                if known != frame:
                    numbers = [
                        event["changes"]["number"]
                        for event in json.loads(frame)["events"]
                        if "number" in event["changes"]
                    ]
                    parsed[frame[:200]] = frame, numbers
                if numbers:
                    key.data.arrivals.append((now, numbers))
                    due, heard_at = due - len(numbers), now
    pipe.send([client.arrivals for client in everyone])
