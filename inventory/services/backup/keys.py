"""Checks that the encryption keys fit the database, and re-encrypts its secrets with the newest key."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import Model

from inventory.base.encryption import is_under_first_key, seal, unseal
from inventory.base.errors import WrongKey
from inventory.models import KeyCheck

_SUFFIX = "_sealed"


class RotationResult(NamedTuple):
    moved: int
    # Table and column of each secret that no key opens.
    unreadable: list[str]


def _sealed_values() -> Iterator[tuple[type[Model], str, Any, str]]:
    for model in apps.get_app_config("inventory").get_models():
        for column in (field.name for field in model._meta.fields if field.name.endswith(_SUFFIX)):
            for pk, ciphertext in model._default_manager.exclude(**{column: ""}).values_list("pk", column).iterator():
                yield model, column, pk, ciphertext


def require_right_key() -> None:
    """Raise WrongKey unless the keys open this database's secrets.

    The first process to ask decides, so that no two ever store secrets with keys that the other lacks.
    """
    check = KeyCheck.objects.first()
    sample = check.value_sealed if check else next((ciphertext for *_, ciphertext in _sealed_values()), None)
    try:
        if sample:
            unseal(sample)
        unseal(
            (check or KeyCheck.objects.get_or_create(pk=1, defaults={"value_sealed": seal("ironyard")})[0]).value_sealed
        )
    except WrongKey:
        raise WrongKey(
            "The encryption key is not the one that this database's secrets were stored with. Put that one back, in "
            "IRONYARD_ENCRYPTION_KEYS or the data directory's encryption.keys."
        ) from None


def unreadable_secrets() -> Iterator[str]:
    """Yield the table and column of each secret that no key opens."""
    for model, column, _, ciphertext in _sealed_values():
        try:
            unseal(ciphertext)
        except WrongKey:
            yield f"{model._meta.db_table}.{column.removesuffix(_SUFFIX)}"


def move_to_first_key() -> RotationResult:
    """Re-encrypt every secret with the first key. It can run beside other processes, and again if interrupted."""
    moved, unreadable = 0, []
    for model, column, pk, ciphertext in _sealed_values():
        if is_under_first_key(ciphertext):
            continue
        try:
            fresh = seal(unseal(ciphertext))
        except WrongKey:
            unreadable.append(f"{model._meta.db_table}.{column.removesuffix(_SUFFIX)}")
        else:
            moved += model._default_manager.filter(pk=pk, **{column: ciphertext}).update(**{column: fresh})
    return RotationResult(moved, unreadable)
