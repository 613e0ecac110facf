"""Secrets at rest. A column holds ciphertext, which is opened only when code asks for the secret."""

import json
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Generic, TypeVar

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from inventory.base.errors import WrongKey

MASK = "******"
# The query of a signed URL, such as a firmware file's, is a credential.
_URL_QUERY = re.compile(r"""(https?://[^\s'"?]{1,2000})\?[^\s'"]+""")
# Ironic quotes the URL of a call to the agent that failed, and whoever has this token can command that agent.
_AGENT_TOKEN = re.compile(r"(?<=agent_token=)[\w-]+")
SECRET_KEY_WORDS = (
    "password",
    "secret",
    "token",
    "passphrase",
    "private_key",
    "kg_key",
    "community",
    "priv_key",
    "auth_key",
)
# A URL with a password or a query, which may be a signature.
_SECRET_URL = re.compile(r"://[^/]*@|://.*\?")

T = TypeVar("T")


@cache
def _cipher(keys: tuple[str, ...]) -> MultiFernet:
    if not keys:
        raise WrongKey("There is no encryption key. Set IRONYARD_ENCRYPTION_KEYS, or start with `ironyard up`.")
    return MultiFernet([Fernet(key) for key in keys])


def seal(value: object) -> str:
    return _cipher(tuple(settings.ENCRYPTION_KEYS)).encrypt(json.dumps(value).encode()).decode()


def unseal(ciphertext: str) -> Any:
    try:
        return json.loads(_cipher(tuple(settings.ENCRYPTION_KEYS)).decrypt(ciphertext))
    except InvalidToken:
        raise WrongKey(
            "A stored secret does not open with this installation's encryption key. "
            "Put back the key that it was stored with, or set the secret again."
        ) from None


def is_under_first_key(ciphertext: str) -> bool:
    try:
        _cipher(tuple(settings.ENCRYPTION_KEYS[:1])).decrypt(ciphertext)
    except InvalidToken:
        return False
    return True


class Sealed(Generic[T]):
    """A model attribute `x` whose value is stored encrypted in the text column `x_sealed`."""

    def __init__(self, empty: Callable[[], T]) -> None:
        self.empty = empty

    def __set_name__(self, owner: type, name: str) -> None:
        self.column = f"{name}_sealed"

    def __get__(self, instance: object, owner: type | None = None) -> T:
        ciphertext = getattr(instance, self.column) if instance is not None else ""
        return unseal(ciphertext) if ciphertext else self.empty()

    def __set__(self, instance: object, value: T) -> None:
        setattr(instance, self.column, seal(value) if value else "")


def is_secret_key(key: str) -> bool:
    return any(word in key.lower() for word in SECRET_KEY_WORDS)


def has_mask(value: Any) -> bool:
    """Return whether the mask is anywhere in the value, however deep."""
    return MASK in str(value)


def masked(values: dict[str, Any]) -> dict[str, Any]:
    return {
        key: MASK if is_secret_key(key) or _SECRET_URL.search(str(value)) else value for key, value in values.items()
    }


def without_queries(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_queries(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_queries(each) for each in value]
    return f"{value.partition('?')[0]}?{MASK}" if isinstance(value, str) and "?" in value else value


def redact(text: str, secrets: Iterable[str]) -> str:
    """Hide secrets that another system echoed, as they are or escaped."""
    for secret in sorted(secrets, key=len, reverse=True):
        # Hiding a very short one would garble the text and give the secret away.
        if len(secret) > 3:
            for spelling in (secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]):
                text = text.replace(spelling, MASK)
    return _URL_QUERY.sub(rf"\1?{MASK}", _AGENT_TOKEN.sub(MASK, text))
