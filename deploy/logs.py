"""Logging: everything to stderr, and nothing secret."""

import logging
import re
from typing import Any

SIGN_IN_CODE = re.compile(r"((?:/|%2F)sign-in(?:/|%2F))[\w.~:=-]+", re.IGNORECASE)
# At debug level these log whole requests and replies, passwords included.
LOGGERS_OF_BODIES = ("openstack", "keystoneauth", "keystoneauth1", "urllib3", "websockets", "django.db.backends")
# At info level this logs each use of a connection.
CHATTY_LOGGERS = ("psycopg",)


class RedactingFormatter(logging.Formatter):
    """Works on the finished text, because a path can turn up in a message, its arguments or a traceback."""

    def format(self, record: logging.LogRecord) -> str:
        return SIGN_IN_CODE.sub(r"\1[hidden]", super().format(record))


def logging_config(level: str, *, access_log: bool) -> dict[str, Any]:
    at_least_warning = "ERROR" if level == "ERROR" else "WARNING"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"plain": {"()": RedactingFormatter, "fmt": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
        "root": {"handlers": ["stderr"], "level": level},
        "loggers": {
            # Naming Django's loggers drops its own handlers, which do not redact.
            "django": {"level": "INFO" if level == "DEBUG" else level},
            "django.server": {"propagate": True},
            "django.request": {"level": "WARNING" if access_log else "ERROR"},
            "uvicorn.access": {"level": "INFO" if access_log else "WARNING"},
            # At info it announces every websocket; at debug it logs their headers and frames.
            "uvicorn.error": {"level": "INFO" if access_log else at_least_warning},
            **{name: {"level": at_least_warning} for name in LOGGERS_OF_BODIES + CHATTY_LOGGERS},
        },
    }
