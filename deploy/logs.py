"""All logs go to stderr, as text or as JSON lines, and hold no secret."""

import json
import logging
import re
from datetime import UTC, datetime
from typing import Any

from inventory.base import context

# Group 1 of each is kept.
SECRETS = (
    re.compile(r"((?:/|%2F)sign-in(?:/|%2F))[\w.~:=-]+", re.IGNORECASE),
    re.compile(r"(/sso/callback/?\?)[^\s\"']+"),
    re.compile(r"(\bBearer )[\w.~+/=-]{16,}", re.IGNORECASE),
    re.compile(r"(\bwhsec_)[\w+/=]+"),
)
# At debug level these log whole requests and replies, passwords included.
LOGGERS_OF_BODIES = ("openstack", "keystoneauth", "keystoneauth1", "urllib3", "websockets", "django.db.backends")
# At info level this logs each use of a connection.
CHATTY_LOGGERS = ("psycopg",)


def _redacted(text: str) -> str:
    for secret in SECRETS:
        text = secret.sub(r"\1[hidden]", text)
    return text


def _ids() -> dict[str, str]:
    """Return the current request's and operation's ids. A handler formats in the thread and task that logged."""
    return {each.name: each.get() for each in (context.request_id, context.operation_id) if each.get()}


class RedactingFormatter(logging.Formatter):
    """This formatter redacts the finished text, since a path can be in a message, its arguments or a traceback."""

    def format(self, record: logging.LogRecord) -> str:
        record.ids = "".join(f" {name}={value}" for name, value in _ids().items())
        return _redacted(super().format(record))


class JsonFormatter(logging.Formatter):
    """This formatter writes JSON lines. It leaves out a record's extras, since Django puts the whole request there."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _redacted(record.getMessage()),
            **_ids(),
        }
        if record.exc_info:
            line["exception"] = _redacted(self.formatException(record.exc_info))
        return json.dumps(line)


def relayed(process: str, line: str) -> str:
    """Return a child's log line as `up` passes it on: with the child's name, and still JSON if it was."""
    if line.startswith('{"time": '):
        return f'{{"process": {json.dumps(process)}, {line[1:]}'
    return f"{process}: {line}"


def logging_config(level: str, *, access_log: bool, form: str = "text") -> dict[str, Any]:
    at_least_warning = "ERROR" if level == "ERROR" else "WARNING"
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {
            "text": {"()": RedactingFormatter, "fmt": "%(asctime)s %(levelname)s %(name)s%(ids)s: %(message)s"},
            "json": {"()": JsonFormatter},
        },
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": form}},
        "root": {"handlers": ["stderr"], "level": level},
        "loggers": {
            # Naming Django's loggers drops its own handlers, which do not redact.
            "django": {"level": "INFO" if level == "DEBUG" else level},
            "django.server": {"propagate": True},
            "django.request": {"level": "WARNING" if access_log else "ERROR"},
            "uvicorn.access": {"level": "INFO" if access_log else "WARNING"},
            # At info it announces every websocket; at debug it logs their headers and frames.
            "uvicorn.error": {"level": "INFO" if access_log else at_least_warning},
            # Its warning of a malformed answer quotes the URL, which for a webhook or a fence is a secret.
            "urllib3.connection": {"level": "ERROR"},
            **{name: {"level": at_least_warning} for name in LOGGERS_OF_BODIES + CHATTY_LOGGERS},
        },
    }
