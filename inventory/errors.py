"""Refusals and failures: a stable code, and words that give the cause and the next step."""


class IronyardError(Exception):
    code = "error"

    def __init__(self, detail: str, *, code: str | None = None) -> None:
        super().__init__(detail)
        self.detail = detail
        if code:
            self.code = code


class InvalidInput(IronyardError):
    """Bad input. `errors` maps a field, dotted where nested, to its messages."""

    code = "invalid"

    def __init__(self, errors: dict[str, list[str]], *, code: str | None = None) -> None:
        causes = " ".join(f"{field}: {' '.join(messages)}" for field, messages in errors.items())
        super().__init__(f"{causes} Nothing was changed.", code=code)
        self.errors = errors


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
