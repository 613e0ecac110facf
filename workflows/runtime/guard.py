"""This module keeps a background loop alive through a bug or an outage of the database."""

import logging
from collections.abc import Callable
from typing import Any

from django.db import InterfaceError, OperationalError

from inventory.base.connections import borrowed_connection

logger = logging.getLogger(__name__)


def run_guarded(job: str, work: Callable[..., None], *arguments: Any) -> None:
    """Call `work` with a database connection, and log its failure as that of the job, such as "Sending webhooks"."""
    try:
        with borrowed_connection():
            work(*arguments)
    except (OperationalError, InterfaceError) as error:
        logger.warning("%s waits for the database: %s", job, str(error).partition("\n")[0])
    except Exception:
        logger.exception("%s broke, and will be tried again", job)
