"""This module chooses the account that PostgreSQL runs as, since it refuses to run as root."""

import os
import pwd
from typing import Any

from deploy.errors import SetupError


def postgres_account() -> pwd.struct_passwd | None:
    """Return the account to run PostgreSQL as, or None if we are not root and need not switch."""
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
    """Return `subprocess` arguments that run a PostgreSQL program as its account, with no secret or PG* variable."""
    arguments: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C"}}
    if account := postgres_account():
        arguments |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    return arguments
