"""This module converts any error that an API view raises into a problem response."""

from typing import Any

from django.http import HttpResponse
from rest_framework import exceptions

from console.api.authentication import CHALLENGE
from console.problems import Problem, problem_of


def as_problem(error: Exception, context: dict[str, Any]) -> HttpResponse | None:
    problem = _framework_problem(error, context) if isinstance(error, exceptions.APIException) else problem_of(error)
    return problem.as_json() if problem else None


def _framework_problem(error: exceptions.APIException, context: dict[str, Any]) -> Problem:
    request, view = context["request"], context["view"]
    match error:
        case exceptions.NotAuthenticated():
            detail = "Send a token as `Authorization: Bearer TOKEN`, or sign in."
            return Problem(401, "not_authenticated", detail, headers={"WWW-Authenticate": CHALLENGE})
        case exceptions.AuthenticationFailed():
            challenge = f'{CHALLENGE}, error="invalid_token"'
            return Problem(401, "invalid_token", str(error.detail), headers={"WWW-Authenticate": challenge})
        case exceptions.PermissionDenied():
            # Roles are checked by the services, so the framework itself refuses for this one cause.
            return Problem(403, "csrf_failed", f"{error.detail} With a session, send X-CSRFToken; or use a token.")
        case exceptions.ParseError():
            return Problem(400, "malformed_json", str(error.detail))
        case exceptions.UnsupportedMediaType():
            return Problem(415, "unsupported_media_type", "Send JSON, with `Content-Type: application/json`.")
        case exceptions.MethodNotAllowed():
            advice = getattr(view, "instead", {}).get(request.method) or f"Use {', '.join(view.allowed_methods)}."
            return Problem(405, "method_not_allowed", f"{request.method} is not allowed here. {advice}")
        case exceptions.NotAcceptable():
            return Problem(406, "not_acceptable", "The API answers in JSON. Send `Accept: application/json`.")
    return Problem(error.status_code, error.default_code, str(error.detail))
