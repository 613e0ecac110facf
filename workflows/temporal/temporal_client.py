"""This module connects a worker to Temporal, and starts an operation's workflow there."""

import logging
from datetime import timedelta

from django.conf import settings
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import Batch, Operation
from workflows.contracts import Plan
from workflows.temporal import search_attributes
from workflows.temporal.connection import explained, open_client

logger = logging.getLogger(__name__)

RPC_TIMEOUT = timedelta(seconds=5)


async def connect() -> Client:
    """Return a client that can start operations, or raise TemporalUnusable."""
    client, advice = await connect_with_advice()
    if advice:
        logger.warning("Workflows cannot be found by Batch or Parent. %s", advice)
    return client


async def connect_with_advice() -> tuple[Client, str]:
    """Connect and register the search attributes. The advice is empty unless an optional one is lacking."""
    client = await open_client()
    await check(client)
    return client, await search_attributes.register(client)


async def check(client: Client) -> None:
    """Describe the namespace, because gRPC's health check passes with a revoked key or a deleted namespace."""
    request = DescribeNamespaceRequest(namespace=client.namespace)
    try:
        await client.workflow_service.describe_namespace(request, timeout=RPC_TIMEOUT)
    except RPCError as error:
        raise explained(error) from None


def workflow_id(operation_id: str, *, rollback: bool = False) -> str:
    """Return the id of the operation's workflow, or of the one that rolls it back after a termination."""
    return f"{operation_id}-wind-down" if rollback else operation_id


async def start_workflow(client: Client, operation: Operation, batch: Batch | None, plan: Plan) -> None:
    """Start the workflow unless it is running. If it has ended, raise WorkflowAlreadyStartedError."""
    try:
        await client.start_workflow(
            operation.kind,
            plan,
            id=workflow_id(plan.operation_id, rollback=plan.ending is not None),
            task_queue=settings.TEMPORAL_TASK_QUEUE,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            search_attributes=search_attributes.values_of(operation, batch),
            static_summary=summary(operation),
            rpc_timeout=RPC_TIMEOUT,
            request_eager_start=True,
        )
    except RPCError as error:
        if batch is None or error.status != RPCStatusCode.INVALID_ARGUMENT:
            raise
        # The namespace lacks the optional search attributes, of which `connect` has warned.
        await start_workflow(client, operation, None, plan)


def summary(operation: Operation) -> str:
    detail = operation.params.get("image") or operation.params.get("action")
    if operation.target and operation.target != operation.ironic:
        detail = f"to {operation.target}"
    where = f" on {operation.ironic}" if operation.ironic else ""
    return f"{operation}{f' ({detail})' if detail else ''}{where}, for {operation.actor}"[:200]
