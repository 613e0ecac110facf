"""An upload is kept from its preview to its result, encrypted, in a session row of its own that soon expires."""

import secrets
import zlib
from base64 import b64decode, b64encode
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from typing import Any

from django.contrib.sessions.models import Session
from django.utils import timezone

from inventory.base.encryption import seal, unseal
from inventory.base.errors import NotFound
from inventory.base.locks import lock_timeout
from inventory.policy.access import Actor

LIFETIME = timedelta(hours=1)
IMPORT_WAIT_SECONDS = 900
# No key that Django makes has a '-'.
_PREFIX = "upload-"


@dataclass
class StoredUpload:
    user_id: int | None
    file_name: str
    site: str | None
    key: str = field(default_factory=lambda: secrets.token_hex(16))
    # Dropped as soon as it is imported, or known to be of no use.
    packed_file: str = ""
    # What its page shows.
    summary: dict[str, Any] = field(default_factory=dict)
    # Each has a `kind` of operation, and the ids of as many `hosts` as one batch takes.
    offers: list[dict[str, Any]] = field(default_factory=list)

    @property
    def content(self) -> bytes:
        return zlib.decompress(b64decode(self.packed_file))

    def keep(self, content: bytes) -> None:
        self.packed_file = b64encode(zlib.compress(content, 1)).decode()

    def offered(self, number: str) -> list[str]:
        return next((offer["hosts"] for place, offer in enumerate(self.offers) if str(place) == number), [])

    def save(self) -> None:
        now = timezone.now()
        Session.objects.filter(session_key__startswith=_PREFIX, expire_date__lt=now).delete()
        Session(_PREFIX + self.key, seal(asdict(self)), now + LIFETIME).save()


def load_upload(actor: Actor, key: str, *, lock: bool = False) -> StoredUpload:
    rows = Session.objects.filter(session_key=_PREFIX + key, expire_date__gt=timezone.now())
    # The second click of a double click waits for the whole import.
    with lock_timeout(IMPORT_WAIT_SECONDS) if lock else nullcontext():
        row = (rows.select_for_update() if lock else rows).first()
    if row and (upload := StoredUpload(**unseal(row.session_data))).user_id == actor.user_id:
        return upload
    raise NotFound("An upload is kept for an hour, for whoever made it, and this one is gone. Upload the file again.")
