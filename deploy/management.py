"""This module runs Django's command line, with the private database running for the commands that need it."""

import contextlib
import os
import sys
import warnings

from django.core.management import execute_from_command_line
from django.db import OperationalError
from django.db.models import Model
from django.db.models.signals import post_save

from deploy import environment
from deploy.embedded.on_demand import private_database, put_psql_on_path
from deploy.embedded.paths import DataDir, default_data_dir
from deploy.errors import SetupError

COMMANDS_WITHOUT_DATABASE = {
    "check",
    "collectstatic",
    "compilemessages",
    "diffsettings",
    "findstatic",
    "help",
    "makemessages",
    "makemigrations",
    "optimizemigration",
    "spectacular",
    "squashmigrations",
    "startapp",
    "version",
}


def run_django_command(argv: list[str]) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "deploy.settings")
    # Without a pool, a database that is down gives its own error at once.
    os.environ["IRONYARD_DATABASE_POOL_SIZE"] = "0"
    command = argv[1] if len(argv) > 1 else "help"
    data = DataDir(default_data_dir())
    try:
        with contextlib.ExitStack() as stack:
            if environment.text("DATABASE_URL"):
                pass
            elif _needs_database(command, argv[2:]):
                stack.enter_context(private_database(data, f"manage.py {command}"))
                if command == "dbshell":
                    put_psql_on_path(data)
            else:
                # makemigrations looks at the database if there is one, and needs none.
                warnings.filterwarnings("ignore", "Got an error checking a consistent migration history")
            if command in ("createsuperuser", "changepassword"):
                post_save.connect(audit_saved_user, "auth.User")
            execute_from_command_line(argv)
    except SetupError as error:
        sys.exit(f"Error: {error}")
    except OperationalError as error:
        if "--traceback" in argv:
            raise
        sys.exit(f"Error: the database failed: {' '.join(str(error).split())}")


def audit_saved_user(instance: Model, created: bool, **_: object) -> None:
    """Record an event for a user that one of Django's own commands has saved, since those bypass our services."""
    from inventory import events
    from inventory.base.encryption import MASK
    from inventory.policy.access import SYSTEM

    changes = {} if created else {"password": {"before": MASK, "after": MASK}}
    events.record(SYSTEM, "created" if created else "edited", instance, changes)


def _needs_database(command: str, arguments: list[str]) -> bool:
    if command.startswith("-") or {"-h", "--help"} & set(arguments):
        return False
    return command not in COMMANDS_WITHOUT_DATABASE or any(word.startswith("--database") for word in arguments)
