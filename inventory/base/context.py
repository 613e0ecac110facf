"""Which request and which operation the running code serves, for logs and the audit log."""

from contextvars import ContextVar
from uuid import UUID

request_id: ContextVar[str] = ContextVar("request_id", default="")
# Set it with `inventory.base.reasons.with_reason`.
reason: ContextVar[str] = ContextVar("reason", default="")
operation_id: ContextVar[str] = ContextVar("operation_id", default="")
# This holds the id and the name of the API token that the request came with.
token: ContextVar[tuple[UUID | None, str]] = ContextVar("token", default=(None, ""))
