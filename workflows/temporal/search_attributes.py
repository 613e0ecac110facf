"""This module registers the search attributes by which workflows are found, and gives an operation's values."""

from collections.abc import Mapping, Sequence
from datetime import timedelta

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, ListSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import Batch, Operation
from workflows.temporal.connection import TemporalUnusable, explained

REQUIRED = ("Site", "Ironic", "Host", "Kind")
# A namespace that was set up for an earlier release lacks these, and that must not stop a failover.
OPTIONAL = ("Batch", "Parent")
KEYWORD = IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD
RPC_TIMEOUT = timedelta(seconds=5)
NOT_PERMITTED = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.UNIMPLEMENTED)


def values_of(operation: Operation, batch: Batch | None) -> TypedSearchAttributes:
    """Return the operation's search attributes. The optional ones come from its batch."""
    values = {
        "Site": operation.site,
        "Ironic": operation.ironic,
        "Host": operation.subject_name if operation.subject_type == "host" else None,
        "Kind": operation.kind,
        "Batch": batch and batch.pk,
        "Parent": batch and (batch.wave.rollout_id if batch.wave else batch.works_for_id),
    }
    return keywords(values)


def keywords(values: Mapping[str, object]) -> TypedSearchAttributes:
    """Return the values that are set as search attributes."""
    return TypedSearchAttributes(
        [SearchAttributePair(SearchAttributeKey.for_keyword(name), str(each)) for name, each in values.items() if each]
    )


async def register(client: Client) -> str:
    """Register the attributes that the namespace lacks, or raise TemporalUnusable if a required one stays lacking.

    If only optional ones stay lacking, return the cause and the next step in one line.
    """
    try:
        lacking, problem = await _register(client)
    except RPCError as error:
        raise explained(error) from None
    if set(lacking) & set(REQUIRED):
        raise TemporalUnusable(problem)
    return problem if lacking else ""


async def _register(client: Client) -> tuple[Sequence[str], str]:
    """Return the attributes that stay lacking, and why."""
    namespace, names = client.namespace, REQUIRED + OPTIONAL
    try:
        request = ListSearchAttributesRequest(namespace=namespace)
        known = (await client.operator_service.list_search_attributes(request, timeout=RPC_TIMEOUT)).custom_attributes
        await _add(client, [name for name in REQUIRED if name not in known])
        if unfit := [name for name in names if known.get(name, KEYWORD) != KEYWORD]:
            return unfit, (
                f"The search attribute {unfit[0]} of the Temporal namespace {namespace} is not a Keyword. "
                "Remove it, or give Ironyard a namespace of its own."
            )
        missing = [name for name in OPTIONAL if name not in known]
        try:
            await _add(client, missing)
        except RPCError as error:
            if error.status != RPCStatusCode.INVALID_ARGUMENT:
                raise
            return missing, (
                f"The Temporal namespace {namespace} has no room for the search attributes {' and '.join(missing)}. "
                "Remove some of its Keyword attributes, or give Ironyard a namespace of its own."
            )
    except RPCError as error:
        if error.status not in NOT_PERMITTED:
            raise
        missing = [name for name in names if not await _is_searchable(client, name)]
        return missing, _ask_an_administrator(namespace, missing)
    return (), ""


async def _add(client: Client, names: list[str]) -> None:
    if not names:
        return
    request = AddSearchAttributesRequest(namespace=client.namespace, search_attributes=dict.fromkeys(names, KEYWORD))
    try:
        # With Elasticsearch this waits for a change of the index.
        await client.operator_service.add_search_attributes(request, timeout=6 * RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.ALREADY_EXISTS:
            raise


async def _is_searchable(client: Client, name: str) -> bool:
    """Test an attribute with a query, for credentials that may not list them. An unknown name is refused."""
    try:
        await client.count_workflows(f"{name} = 'ironyard'", rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        return False
    return True


def _ask_an_administrator(namespace: str, missing: list[str]) -> str:
    own = " ".join(f"--name {name} --type Keyword" for name in missing)
    cloud = " ".join(f"--search-attribute {name}=Keyword" for name in missing)
    return (
        f"The Temporal namespace {namespace} lacks search attributes that Ironyard may not add. As its "
        f"administrator, run `temporal operator search-attribute create --namespace {namespace} {own}`, "
        f"or on Temporal Cloud `tcld namespace search-attributes add --namespace {namespace} {cloud}`."
    )
