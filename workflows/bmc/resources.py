"""Reads the properties of Redfish resources. A property that is missing or malformed gives an empty string."""

from typing import Any

ROOT = "/redfish/v1"
NOT_OFFERED = (404, 405, 501)


def text_of(body: Any, key: str) -> str:
    value = body.get(key) if isinstance(body, dict) else None
    return value if isinstance(value, str) else ""


def path_of(reference: Any) -> str:
    return text_of(reference, "@odata.id")


def link_of(body: Any, name: str) -> str:
    return path_of(body.get(name)) if isinstance(body, dict) else ""
