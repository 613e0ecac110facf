"""Every refusal and failure in one form: problem+json for programs, a page for people."""

import logging
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from inventory.errors import Conflict, Forbidden, InvalidInput, IronyardError, NotFound

logger = logging.getLogger(__name__)

CONTENT_TYPE = "application/problem+json"
DATABASE_ERRORS = (OperationalError, InterfaceError)
_STATUSES = {InvalidInput: 400, Forbidden: 403, NotFound: 404, Conflict: 409}


@dataclass(frozen=True)
class Problem:
    status: int
    code: str
    detail: str
    errors: dict[str, list[str]] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return HTTPStatus(self.status).phrase

    def as_json(self) -> HttpResponse:
        body: dict[str, Any] = {"status": self.status, "title": self.title, "code": self.code, "detail": self.detail}
        if self.errors:
            body["errors"] = self.errors
        return JsonResponse(body, status=self.status, content_type=CONTENT_TYPE, headers=self.headers)

    def as_page(self) -> HttpResponse:
        # Rendered without the request, so that it needs neither the session nor the database.
        page = render_to_string("console/problem.html", {"problem": self})
        return HttpResponse(page, status=self.status, headers=self.headers)

    def answer(self, request: HttpRequest) -> HttpResponse:
        return self.as_json() if request.path_info.startswith("/api/") else self.as_page()


def problem_of(error: Exception) -> Problem | None:
    """None for an error that nobody foresaw, which is a bug."""
    if isinstance(error, IronyardError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        return Problem(status, error.code, error.detail, getattr(error, "errors", {}))
    if isinstance(error, DATABASE_ERRORS):
        logger.warning("The database did not answer: %s", str(error).partition("\n")[0])
        detail = "Ironyard's database did not answer. Try again in a moment; if this lasts, check PostgreSQL."
        return Problem(503, "database_unavailable", detail, headers={"Retry-After": "5"})
    if isinstance(error, RequestDataTooBig):
        return too_large()
    if isinstance(error, TooManyFieldsSent):
        return Problem(400, "bad_request", "The request has too many parameters. Send fewer.")
    if isinstance(error, TooManyFilesSent):
        return Problem(400, "bad_request", "The request has too many files. Send fewer.")
    return None


def too_large() -> Problem:
    mebibytes = (settings.DATA_UPLOAD_MAX_MEMORY_SIZE or 0) // 2**20
    return Problem(413, "too_large", f"The request is larger than {mebibytes} MiB. Send less. Nothing was changed.")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    unreadable = Problem(400, "bad_request", "The request could not be read. Check its address, headers and body.")
    return (problem_of(exception) or unreadable).answer(request)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return Problem(403, "forbidden", "You may not do this. Ask an administrator.").answer(request)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return Problem(404, "not_found", "There is nothing at this address. Check it for a mistake.").answer(request)


def server_error(request: HttpRequest) -> HttpResponse:
    detail = "Ironyard has a fault and could not finish this request. The web server's log has the cause."
    return Problem(500, "internal_error", detail).answer(request)


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    detail = f"The form is out of date or came from another site, so nothing was changed. Reload the page. ({reason})"
    return Problem(403, "csrf_failed", detail).answer(request)
