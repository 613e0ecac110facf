"""This middleware reads the reason that a request gives in its header."""

from contextlib import suppress

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.deprecation import MiddlewareMixin

from console.problems import Problem
from inventory.base import context
from inventory.base.errors import InvalidInput
from inventory.base.reasons import validate_reason

HEADER = "Ironyard-Reason"


class ReasonMiddleware(MiddlewareMixin):
    def process_request(self, request: HttpRequest) -> HttpResponse | None:
        text = request.headers.get(HEADER, "")
        # Headers arrive as Latin-1, and most clients send UTF-8.
        with suppress(UnicodeError):
            text = text.encode("latin-1").decode()
        try:
            context.reason.set(validate_reason(text, HEADER))
        except InvalidInput as refused:
            return Problem(400, refused.code, refused.detail, refused.errors).answer(request)
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        context.reason.set("")
        context.token.set((None, ""))
        return response
