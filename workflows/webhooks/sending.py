"""Makes one attempt at a delivery, signed as Standard Webhooks specifies."""

import base64
import hmac
import queue
import threading
import time
from typing import NamedTuple

import requests

from inventory.base.errors import WrongKey
from inventory.models import Delivery
from inventory.services.webhooks.endpoints import SECRET_PREFIX
from workflows.ironic.errors import error_of_transport

_NAME = "the receiver"


class SendResult(NamedTuple):
    succeeded: bool
    # It holds neither the URL nor anything that the receiver wrote.
    detail: str


def signature(secret: str, message_id: str, timestamp: str, body: bytes) -> str:
    key = base64.b64decode(secret.removeprefix(SECRET_PREFIX))
    return "v1," + base64.b64encode(hmac.digest(key, f"{message_id}.{timestamp}.".encode() + body, "sha256")).decode()


def send(delivery: Delivery, timeout: float) -> SendResult:
    try:
        url, secret = delivery.webhook.url, delivery.webhook.secret
    except WrongKey as error:
        return SendResult(False, error.detail)
    message_id, timestamp, body = str(delivery.pk), str(int(time.time())), delivery.body.encode()
    headers = {
        "Content-Type": "application/json",
        "User-Agent": "ironyard",
        "webhook-id": message_id,
        "webhook-timestamp": timestamp,
        "webhook-signature": signature(secret, message_id, timestamp, body),
    }
    # The timeout of requests is for each read, so a receiver that trickles its answer would never reach it.
    outcomes: queue.SimpleQueue[SendResult] = queue.SimpleQueue()
    threading.Thread(
        target=lambda: outcomes.put(_post(url, body, headers, timeout)), name="webhook-call", daemon=True
    ).start()
    try:
        return outcomes.get(timeout=timeout)
    except queue.Empty:
        return SendResult(False, f"The receiver did not answer within {timeout:g} s.")


def _post(url: str, body: bytes, headers: dict[str, str], timeout: float) -> SendResult:
    try:
        with requests.post(url, body, headers=headers, timeout=timeout, allow_redirects=False, stream=True) as reply:
            status = reply.status_code
    except requests.exceptions.SSLError:
        return SendResult(False, "TLS failed. Check the URL's scheme; for a private CA, set REQUESTS_CA_BUNDLE.")
    except Exception as error:  # a malformed host or answer raises all kinds, and their words quote the URL
        words = str(error_of_transport(_NAME, error, timeout))
        return SendResult(False, words[0].upper() + words[1:])
    if 300 <= status < 400:
        return SendResult(
            False, f"The receiver answered HTTP {status}. Redirects are not followed: give the final URL."
        )
    return SendResult(200 <= status < 300, f"The receiver answered HTTP {status}.")
