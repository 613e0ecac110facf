"""This middleware applies to every request, whichever view answers it."""

from collections.abc import Callable
from typing import Any

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.contrib.auth.middleware import LoginRequiredMiddleware
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.middleware.common import CommonMiddleware
from django.utils.deprecation import MiddlewareMixin
from servestatic.middleware import ServeStaticMiddleware

from console.problems import DATABASE_ERRORS, Problem, problem_of

CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
PROBES = ("/healthz", "/readyz", "/metrics")


class StaticFilesMiddleware:
    """ServeStatic runs only in the event loop, and only a request for a file should have to go there."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response, self._files = get_response, ServeStaticMiddleware(sync_to_async(get_response))

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith(settings.STATIC_URL):
            return async_to_sync(self._files.__call__)(request)
        return self._get_response(request)


class BrowserPolicyMiddleware(MiddlewareMixin):
    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "no-store")
        return response


class AddressMiddleware(CommonMiddleware):
    """This middleware checks the request's host name, path and query."""

    def process_request(self, request: HttpRequest) -> Any:
        # An orchestrator probes by whatever address it gave the process.
        if request.path_info in PROBES:
            return None
        try:
            request.get_host()
        except DisallowedHost:
            detail = "Ironyard does not answer to this host name. Use its public URL, or set IRONYARD_ALLOWED_HOSTS."
            return Problem(400, "unknown_host", detail).answer(request)
        # PostgreSQL can neither store a NUL nor search for one.
        fields = [name for name, values in request.GET.lists() if "\0" in "".join([name, *values])]
        if fields or "\0" in request.path_info:
            errors = {name: ["This holds a NUL."] for name in fields}
            return Problem(400, "invalid", "The address holds a NUL. Take it out.", errors).answer(request)
        return super().process_request(request)

    def should_redirect_with_slash(self, request: HttpRequest) -> bool:
        # A redirect would turn any other method into a GET, which then seems to succeed.
        return request.method in ("GET", "HEAD") and super().should_redirect_with_slash(request)


class SignInMiddleware(LoginRequiredMiddleware):
    """This middleware requires a signed-in user for every page whose view does not opt out.

    The API has its own check.
    """

    def process_view(
        self, request: HttpRequest, view_func: Callable[..., Any], view_args: Any, view_kwargs: Any
    ) -> Any:
        try:
            return super().process_view(request, view_func, view_args, view_kwargs)
        except DATABASE_ERRORS as error:
            return _answer(request, error)

    def handle_no_permission(self, request: HttpRequest, view_func: Callable[..., Any]) -> Any:
        # A script would follow a redirect, and put the sign-in page inside the page that asked.
        if request.headers.get("HX-Request") or request.headers.get("Ironyard-Refresh"):
            return HttpResponse(status=401, headers={"HX-Refresh": "true"})
        return super().handle_no_permission(request, view_func)


class RefusalMiddleware(MiddlewareMixin):
    # As the innermost, this makes Django run all middleware on one thread, and not change threads for each hook.
    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return _answer(request, error)


def _answer(request: HttpRequest, error: Exception) -> HttpResponse | None:
    problem = problem_of(error)
    return problem.answer(request) if problem else None
