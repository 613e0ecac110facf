"""Reaching Temporal, and how operations appear in it."""

from django.conf import settings
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import Operation

SEARCH_ATTRIBUTES = ("Site", "Ironic", "Host", "Kind")


async def connect() -> Client:
    """Also registers the search attributes that the namespace lacks."""
    client = await Client.connect(settings.TEMPORAL_ADDRESS, namespace=settings.TEMPORAL_NAMESPACE)
    known = await client.operator_service.list_search_attributes(
        ListSearchAttributesRequest(namespace=client.namespace)
    )
    keyword = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
    if missing := {name: keyword for name in SEARCH_ATTRIBUTES if name not in known.custom_attributes}:
        try:
            request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=missing)
            await client.operator_service.add_search_attributes(request)
        except RPCError as error:
            if error.status != RPCStatusCode.ALREADY_EXISTS:
                raise
    return client


def search_attributes(operation: Operation) -> TypedSearchAttributes:
    host = operation.subject_name if operation.subject_type == "host" else None
    values = zip(SEARCH_ATTRIBUTES, (operation.site, operation.ironic, host, operation.kind), strict=True)
    return TypedSearchAttributes(
        [SearchAttributePair(SearchAttributeKey.for_keyword(name), str(value)) for name, value in values if value]
    )


def summary(operation: Operation) -> str:
    detail = operation.params.get("image") or operation.params.get("action")
    if operation.target and operation.target != operation.ironic:
        detail = f"to {operation.target}"
    where = f" on {operation.ironic}" if operation.ironic else ""
    return f"{operation}{f' ({detail})' if detail else ''}{where}, for {operation.actor}"[:200]
