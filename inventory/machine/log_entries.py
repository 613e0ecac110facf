"""The entries of Ironic's and a BMC's logs, in one form."""

from datetime import UTC, datetime
from typing import NamedTuple

SEVERITIES = ("info", "warning", "critical")
_SEVERITY_OF = {"warning": "warning", "error": "critical", "critical": "critical"}


class Entry(NamedTuple):
    time: datetime | None
    severity: str
    message: str
    # The Ironic, or the BMC's log service.
    origin: str


def reported_entry(time: object, severity: object, message: object, origin: str) -> Entry:
    """Build an entry from whatever another system reported. A time that cannot be read is None."""
    try:
        given = datetime.fromisoformat(str(time))
        moment = given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        moment = None
    return Entry(moment, _SEVERITY_OF.get(str(severity).lower(), "info"), str(message or ""), origin)
