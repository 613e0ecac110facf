"""These probes serve supervisors and load balancers. They need no sign-in, so they tell no more than they must."""

from functools import cache

import psycopg
from django.contrib.auth.decorators import login_not_required
from django.db.migrations.loader import MigrationLoader
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.http import require_safe

from console.problems import Problem
from inventory.base.connections import direct_connection_params

_NOT_MIGRATED = Problem(503, "not_migrated", "The database lacks migrations. Run `ironyard manage migrate`.")
_NO_DATABASE = Problem(503, "database_unavailable", "The database does not answer. Check PostgreSQL.")


@login_not_required
@require_safe
def health(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"status": "ok"})


@login_not_required
@require_safe
def readiness(request: HttpRequest) -> HttpResponse:
    """Report whether the database answers and is migrated.

    Temporal is not checked, since requests queue while it is down.
    """
    try:
        with psycopg.connect(**direct_connection_params(), autocommit=True) as database:
            applied = set(database.execute("SELECT app, name FROM django_migrations"))
    except psycopg.errors.UndefinedTable:
        applied = set()
    except psycopg.OperationalError:
        return _NO_DATABASE.as_json()
    return JsonResponse({"status": "ok"}) if _newest_migrations() <= applied else _NOT_MIGRATED.as_json()


@cache
def _newest_migrations() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).graph.leaf_nodes())
