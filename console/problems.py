"""Every refusal and failure becomes a problem, which programs get as problem+json and people as a page."""

import logging
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent, TooManyFilesSent
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from inventory.base.errors import (
    MAX_DETAIL_LENGTH,
    Conflict,
    Forbidden,
    InvalidInput,
    IronyardError,
    NotFound,
    shortened,
)
from inventory.base.locks import is_lock_timeout

logger = logging.getLogger(__name__)

CONTENT_TYPE = "application/problem+json"
DATABASE_ERRORS = (OperationalError, InterfaceError)
MAX_FILE_PROBLEMS = 1000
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
    """Return the problem that describes the error, or None for an unforeseen error, which is a bug."""
    if isinstance(error, IronyardError):
        status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
        return Problem(status, error.code, shortened(error.detail, MAX_DETAIL_LENGTH), getattr(error, "errors", {}))
    if is_lock_timeout(error):
        detail = "An import or another long change has locked these records. Try again when it has ended."
        return Problem(503, "locked", f"{detail} Nothing was changed.", headers={"Retry-After": "10"})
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


def refused_file(refusal: InvalidInput, report: dict[str, Any]) -> HttpResponse:
    """Answer with the refusal and the file's report. If there are too many problems, keep errors before warnings."""
    problems = report["problems"]
    if len(problems) > MAX_FILE_PROBLEMS:
        problems = sorted(problems, key=lambda each: each["severity"] != "error")[:MAX_FILE_PROBLEMS]
    problems = [each | {part: shortened(each[part]) for part in ("where", "message")} for each in problems]
    detail = shortened(refusal.detail, MAX_DETAIL_LENGTH)
    body = {"status": 400, "title": "Bad Request", "code": refusal.code, "detail": detail, "errors": refusal.errors}
    return JsonResponse(body | report | {"problems": problems}, status=400, content_type=CONTENT_TYPE)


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
