"""Reaching Temporal, and how operations appear in it."""

from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import Operation
from workflows.temporal_connection import TemporalUnusable, explained, open_client

SEARCH_ATTRIBUTES = ("Site", "Ironic", "Host", "Kind")
KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
RPC_TIMEOUT = timedelta(seconds=5)
NOT_PERMITTED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.UNIMPLEMENTED)


async def connect() -> Client:
    """A client that can start operations, or TemporalUnusable. It registers the search attributes that are lacking."""
    client = await open_client()
    await check(client)
    try:
        await _ensure_search_attributes(client)
    except RPCError as error:
        raise explained(error) from None
    return client


async def check(client: Client) -> None:
    """Not gRPC's health check, which passes with a revoked key or a deleted namespace."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
    except RPCError as error:
        raise explained(error) from None


async def _ensure_search_attributes(client: Client) -> None:
    try:
        await _register(client)
    except RPCError as error:
        if error.status not in NOT_PERMITTED:
            raise
        if missing := [name for name in SEARCH_ATTRIBUTES if not await _is_searchable(client, name)]:
            own = " ".join(f"--name {name} --type Keyword" for name in missing)
            cloud = " ".join(f"--search-attribute {name}=Keyword" for name in missing)
            raise TemporalUnusable(
                f"The Temporal namespace {client.namespace} lacks search attributes that Ironyard may not add. As its "
                f"administrator, run `temporal operator search-attribute create --namespace {client.namespace} {own}`, "
                f"or on Temporal Cloud `tcld namespace search-attributes add --namespace {client.namespace} {cloud}`."
            ) from None


async def _register(client: Client) -> None:
    service, namespace = client.operator_service, client.namespace
    listed = await service.list_search_attributes(ListSearchAttributesRequest(namespace=namespace), timeout=RPC_TIMEOUT)
    known = listed.custom_attributes
    if unfit := [name for name in SEARCH_ATTRIBUTES if known.get(name, KEYWORD) != KEYWORD]:
        raise TemporalUnusable(
            f"The search attribute {unfit[0]} of the Temporal namespace {namespace} is not a Keyword. "
            "Remove it, or give Ironyard a namespace of its own."
        )
    if missing := {name: KEYWORD for name in SEARCH_ATTRIBUTES if name not in known}:
        request = AddSearchAttributesRequest(namespace=namespace, search_attributes=missing)
        try:
            # With Elasticsearch this waits for a change of the index.
            await service.add_search_attributes(request, timeout=6 * RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.ALREADY_EXISTS:
                raise


async def _is_searchable(client: Client, name: str) -> bool:
    """For credentials that may not list the attributes: a query that names an unknown one is refused."""
    try:
        await client.count_workflows(f"{name} = 'ironyard'", rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        return False
    return True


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
