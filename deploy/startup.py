"""Bring Django up inside one of our commands."""

import logging
import os
import time

import django
from django.conf import settings
from django.db import OperationalError, connections
from django.db.migrations.executor import MigrationExecutor

from deploy.errors import SetupError

logger = logging.getLogger(__name__)

# Under `up` a short wait for the database is normal, and not worth a line.
QUIET_SECONDS = 15
REMINDER_SECONDS = 60
LACKS_MIGRATIONS = "it lacks migrations. Run `ironyard manage migrate`."


def set_up_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "deploy.settings"
    if not settings.ENCRYPTION_KEYS:
        raise SetupError(
            "There is no encryption key. Set IRONYARD_ENCRYPTION_KEYS, "
            "or set IRONYARD_DATA_DIR to a directory that `ironyard up` has made."
        )
    django.setup()


def wait_for_database() -> None:
    """Return once the database answers and has the tables that this version expects."""
    speak_at = time.monotonic() + (0 if os.environ.get("IRONYARD_DATABASE_URL") else QUIET_SECONDS)
    while obstacle := database_obstacle():
        if time.monotonic() >= speak_at:
            logger.warning("Waiting for the database: %s", obstacle)
            speak_at = time.monotonic() + REMINDER_SECONDS
        time.sleep(0.3)
    check_key()


def check_key() -> None:
    from inventory.base.errors import WrongKey
    from inventory.services.backup.keys import require_right_key

    try:
        require_right_key()
    except WrongKey as error:
        raise SetupError(error.detail) from None
    finally:
        connections.close_all()


def database_obstacle() -> str | None:
    # Outside the pool, which would wait and retry, and hide the cause behind a timeout.
    connection = connections["default"].copy()
    connection.settings_dict["OPTIONS"].pop("pool", None)
    try:
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            return LACKS_MIGRATIONS
    except OperationalError as error:
        return " ".join(str(error).split())
    finally:
        connection.close()
        connections.close_all()  # Django reads the applied migrations through its usual connection
    return None
