"""This module reads and creates the keys that encrypt stored secrets, and derives the signing keys from them."""

import base64
import hashlib
import hmac
import os
import re

from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError

VARIABLE = "IRONYARD_ENCRYPTION_KEYS"
FERNET_KEY = re.compile(r"[A-Za-z0-9_+/-]{43}=")


def read_keys(data: DataDir) -> list[str]:
    """Return the encryption keys, of which the first encrypts. The list is empty before the first start."""
    source, text = VARIABLE, os.environ.get(VARIABLE, "").strip()
    if not text:
        source = str(data.encryption_keys)
        try:
            text = data.encryption_keys.read_text(errors="replace")
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise SetupError(f"Cannot read {source}: {error.strerror}. Run Ironyard as the file's owner.") from error
    keys = text.replace(",", " ").split()
    if not keys or not all(FERNET_KEY.fullmatch(key) for key in keys):
        raise SetupError(
            f"{source} does not hold Fernet keys (44 characters of base64 each, separated by commas or lines). "
            "Put back the keys that this installation was using."
        )
    return keys


def ensure_keys(data: DataDir) -> None:
    """Create the first encryption key if there is none. Call this before the database is created."""
    if read_keys(data):
        return
    if data.postgres_data.exists():
        raise SetupError(
            f"{data.root} has a database but no encryption key, and a new key could not read its secrets. "
            f"Put {data.encryption_keys.name} back, or set {VARIABLE}."
        )
    write_private(data.encryption_keys, f"{new_key()}\n")


def new_key() -> str:
    return base64.urlsafe_b64encode(os.urandom(32)).decode()


def signing_key(encryption_key: str) -> str:
    """Derive a signing key from an encryption key, so that an operator has only one secret to keep and to rotate."""
    return hmac.new(encryption_key.encode(), b"ironyard signing key", hashlib.sha256).hexdigest()
