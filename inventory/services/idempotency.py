"""Recognises a repeated request by its idempotency key."""

import json
from typing import Any, TypeVar

from django.conf import settings
from django.utils.crypto import salted_hmac

from inventory.base.errors import Conflict, InvalidInput
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Batch, Cluster, Operation, Rollout
from inventory.policy.access import Actor

Request = TypeVar("Request", Operation, Batch, Cluster, Rollout)


def earlier_request(
    model: type[Request], actor: Actor, key: str | None, request: dict[str, Any]
) -> tuple[Request | None, dict[str, Any]]:
    """Return what this key requested before, if anything, and the fields that identify a new row by the key."""
    if not key:
        return None, {}
    if len(key) > 255 or not key.isprintable():
        raise InvalidInput({"Idempotency-Key": ["Use at most 255 printable characters."]})
    hold_until_commit(Lock.IDEMPOTENCY_KEY, key)
    text, signing_keys = json.dumps(request, sort_keys=True, default=str), [None, *settings.SECRET_KEY_FALLBACKS]
    digest, *older = (salted_hmac("request", text, each, algorithm="sha256").hexdigest() for each in signing_keys)
    earlier = model._default_manager.filter(actor=actor.name, idempotency_key=key).first()
    if earlier and earlier.request_digest not in (digest, *older):
        raise Conflict(
            f"This idempotency key was used for another request, {earlier.pk}. Use a new key.", code="key_reused"
        )
    return earlier, {"idempotency_key": key, "request_digest": digest}
