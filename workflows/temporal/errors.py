"""This module makes the errors that activities give to Temporal."""

from datetime import timedelta

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory


def expected_error(code: str, detail: str, *, retry_in: float | None = None) -> ApplicationError:
    """Return an error that Temporal logs with no traceback. The step's row has the cause."""
    return ApplicationError(
        detail,
        type=code,
        non_retryable=retry_in is None,
        next_retry_delay=timedelta(seconds=retry_in) if retry_in else None,
        category=ApplicationErrorCategory.BENIGN,
    )
