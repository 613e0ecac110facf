"""Whom PostgreSQL runs as. It refuses to run as root."""

import os
import pwd
from typing import Any

from deploy.errors import SetupError


def postgres_account() -> pwd.struct_passwd | None:
    """The account to switch to, or None where we are not root and stay ourselves."""
    if os.geteuid() != 0:
        return None
    name = os.environ.get("IRONYARD_POSTGRES_USER") or "nobody"
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        account = None
    if account is None or account.pw_uid == 0:
        raise SetupError(
            f"PostgreSQL cannot run as root, and {name!r} is not an ordinary user here. "
            "Name one in IRONYARD_POSTGRES_USER."
        )
    return account


def as_postgres_account() -> dict[str, Any]:
    """Arguments for `subprocess` that run one of PostgreSQL's programs, clear of our secrets and any PG* variable."""
    arguments: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}}
    if account := postgres_account():
        arguments |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    return arguments
