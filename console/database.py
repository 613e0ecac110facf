"""Connections outside Django's pool, for work that must neither wait for the pool nor hold a place in it."""

from typing import Any

from django.db import connection


def direct_connection_options() -> dict[str, Any]:
    options = connection.get_connection_params()
    for django_only in ("cursor_factory", "context"):
        options.pop(django_only, None)
    return options | {"autocommit": True}
