"""The exceptions for refusals and failures. Each has a stable code, and a message with the cause and the next step."""

from itertools import islice

MAX_CAUSES = 50
MAX_CAUSE_LENGTH = 1000
MAX_FIELD_LENGTH = 400
MAX_DETAIL_LENGTH = 4000


def shortened(text: str, limit: int = MAX_CAUSE_LENGTH) -> str:
    """Cut the middle out of a long message, which keeps the cause at its start and the next step at its end."""
    kept = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:kept]}…{text[-kept:]}"


class IronyardError(Exception):
    code = "error"

    def __init__(self, detail: str, *, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        if code:
            self.code = code


class InvalidInput(IronyardError):
    """The input is invalid. `errors` maps a field, dotted where nested, to its messages, up to `MAX_CAUSES` in all."""

    code = "invalid"

    def __init__(self, errors: dict[str, list[str]], *, code: str | None = None) -> None:
        self.errors: dict[str, list[str]] = {}
        for field, message in islice(((name, each) for name in errors for each in errors[name]), MAX_CAUSES):
            self.errors.setdefault(shortened(field, MAX_FIELD_LENGTH), []).append(shortened(message))
        causes = " ".join(f"{field}: {' '.join(messages)}" for field, messages in self.errors.items())
        if (count := sum(map(len, errors.values()))) > MAX_CAUSES:
            causes += f" The first {MAX_CAUSES} of {count:,} causes are listed."
        super().__init__(f"{causes} Nothing was changed.", code=code)


class Forbidden(IronyardError):
    code = "forbidden"


class NotFound(IronyardError):
    code = "not_found"


class Conflict(IronyardError):
    """The present state forbids the request."""

    code = "conflict"


class OperationFailed(IronyardError):
    """A step cannot succeed, and trying again would not help."""

    code = "failed"


class OperationOver(IronyardError):
    """The operation was cancelled or superseded, so its step must write nothing more."""

    code = "operation_over"


class WrongKey(IronyardError):
    code = "wrong_key"
