"""Which request and which operation the running code serves, for logs and the audit log."""

from contextvars import ContextVar

request_id: ContextVar[str] = ContextVar("request_id", default="")
# Set it with `inventory.reasons.because`.
reason: ContextVar[str] = ContextVar("reason", default="")
operation_id: ContextVar[str] = ContextVar("operation_id", default="")
