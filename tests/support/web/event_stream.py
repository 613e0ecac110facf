"""A client of the event websocket."""

import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect


def follow(server, headers, since="", **options):
    address = f"ws://127.0.0.1:{server.port}/ws/v1/events/?since={since}"
    return connect(address, additional_headers=headers, proxy=None, max_size=None, close_timeout=0.2, **options)


def receive_until(client, last_id):
    received = []
    while not received or received[-1]["id"] != last_id:
        received += json.loads(client.recv(timeout=30))["events"]
    return received


def refusal(server, headers, **options):
    with pytest.raises(InvalidStatus) as refused, follow(server, headers, **options):
        pass
    return refused.value.response.status_code, json.loads(refused.value.response.body)["code"]
