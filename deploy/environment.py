"""Read and check the IRONYARD_* variables. An empty variable counts as unset."""

import os
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


def text(name: str, default: str = "") -> str:
    return os.environ.get(f"IRONYARD_{name}", "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def number(name: str, default: int, *, least: int = 1) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < least:
        raise SetupError(f"IRONYARD_{name} is {value!r}. Set it to a whole number, {least} or more.")
    return int(value)


def choice(name: str, default: str, allowed: list[str]) -> str:
    value = text(name, default)
    if value.lower() not in allowed:
        raise SetupError(f"IRONYARD_{name} is {value!r}. Set it to one of: {', '.join(allowed)}.")
    return value.lower()


def flag(name: str) -> bool:
    return choice(name, "false", ["true", "false", "1", "0"]) in ("true", "1")


def origin(url: str) -> str:
    """Return the URL as browsers send it in `Origin`: in lower case, with no default port and no closing slash."""
    problem = SetupError("The public URL must look like https://ironyard.example.com[:PORT], with no path or user.")
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise problem from None
    extras = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in parts.netloc or extras:
        raise problem
    default_port = 443 if parts.scheme == "https" else 80
    return f"{parts.scheme}://{bracketed(parts.hostname)}" + ("" if port in (None, default_port) else f":{port}")


def bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def database(data: DataDir) -> dict[str, Any]:
    """Return Django's settings for IRONYARD_DATABASE_URL, or else for the data directory's private PostgreSQL."""
    parts: dict[str, Any]
    if url := text("DATABASE_URL"):
        try:
            parts = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            parts = {}  # libpq's message would quote the password
        if not parts.get("dbname"):
            raise SetupError("IRONYARD_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST:PORT/DATABASE.")
    else:
        parts = {"host": str(data.postgres_socket_dir), "port": "5432", "user": "ironyard", "dbname": "ironyard"}
    entry: dict[str, Any] = {
        "ENGINE": "deploy.database",
        "NAME": parts.pop("dbname"),
        **{name.upper(): parts.pop(name, "") for name in ("user", "password", "host", "port")},
        "OPTIONS": {"connect_timeout": 5, **parts},
    }
    if size := number("DATABASE_POOL_SIZE", 20, least=0):
        # The pool doubles its pauses until reconnect_timeout, so a long one would outlast the outage.
        entry["OPTIONS"]["pool"] = {"min_size": min(2, size), "max_size": size, "timeout": 10, "reconnect_timeout": 5}
    return entry
