"""These classes adapt the console's filters and paging to the REST framework and its schema generator."""

from typing import Any

from django.db.models import QuerySet
from django_filters.rest_framework import DjangoFilterBackend
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param

from console.countable_hosts import countable_hosts
from console.filters import HostFilters, filtered
from console.paging import DEFAULT_LIMIT, MAX_LIMIT, page_of
from inventory.base.errors import InvalidInput
from inventory.policy.access import Actor
from inventory.services.hosts.host_counts import CountableHosts


def _refuse_empty_selector(request: Request) -> None:
    # A script whose variable was unset must not get every host.
    if "" in request.query_params.getlist("selector"):
        raise InvalidInput({"selector": ["The selector is empty. Give at least one term, or leave it out."]})


def hosts_to_count(actor: Actor, request: Request) -> CountableHosts:
    _refuse_empty_selector(request)
    return countable_hosts(actor, request.query_params)


class FilterBackend(DjangoFilterBackend):
    def filter_queryset(self, request: Request, queryset: QuerySet[Any], view: Any) -> QuerySet[Any]:
        if view.filterset_class is HostFilters:
            _refuse_empty_selector(request)
        if not view.filterset_class:
            return queryset
        return filtered(view.filterset_class, request.query_params, queryset, actor=view.actor)


class KeysetPagination(BasePagination):
    next: str | None = None

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        page = page_of(queryset, view.order, request.query_params)
        if page.next:
            self.next = replace_query_param(request.build_absolute_uri(), "cursor", page.next)
        return page.rows

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"next": self.next, "results": data})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        next_page = {"type": "string", "format": "uri", "nullable": True, "description": "Null on the last page."}
        return {"type": "object", "required": ["next", "results"], "properties": {"next": next_page, "results": schema}}

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        limit = {"type": "integer", "minimum": 1, "maximum": MAX_LIMIT, "default": DEFAULT_LIMIT}
        return [
            {"name": "cursor", "in": "query", "description": "As `next` gives it.", "schema": {"type": "string"}},
            {"name": "limit", "in": "query", "description": "Results on each page.", "schema": limit},
        ]


class OnePage(KeysetPagination):
    """This paginator gives the usual shape of a list to one that always fits on one page."""

    def get_schema_operation_parameters(self, view: Any) -> list[dict[str, Any]]:
        return []
