"""The dispatcher uses this module to tell suspended workflows that their operations' rows have changed."""

import time
from datetime import datetime
from uuid import UUID

from temporalio.client import Client, WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from inventory.models import Operation, OperationState
from inventory.services.operations import suspension
from workflows.contracts import OPERATION_CHANGED
from workflows.runtime.threads import Threads
from workflows.runtime.timings import Timings
from workflows.temporal.temporal_client import RPC_TIMEOUT, workflow_id


class SignalForwarder:
    def __init__(self, threads: Threads, timings: Timings) -> None:
        self._threads, self._timings = threads, timings
        # When each change was signalled. Each confirmation renews `expires_at`, which tells it from the one before.
        self._sent: dict[tuple[UUID, str, datetime], float] = {}

    async def forward(self, client: Client) -> None:
        """Send the signals that are due. One that fails holds up no other, and its error is raised afterwards."""
        operations = await self._threads.on_database(suspension.changed_since_suspension)
        due = {(each.pk, each.state, each.expires_at): each for each in operations}
        resend = self._timings.signal_resend
        self._sent = {change: at for change, at in self._sent.items() if time.monotonic() - at < resend}
        failure = None
        for change in due.keys() - self._sent.keys():
            try:
                await self._forward(client, due[change])
                self._sent[change] = time.monotonic()
            except RPCError as error:
                failure = error
        if failure:
            raise failure

    async def _forward(self, client: Client, operation: Operation) -> None:
        for rollback in (False, True):
            if await _signal(client.get_workflow_handle(workflow_id(str(operation.pk), rollback=rollback)), operation):
                break
        # The workflow of an open operation clears this itself when it resumes.
        if not operation.is_open:
            await self._threads.on_database(suspension.clear_suspension, operation.pk)


async def _signal(handle: WorkflowHandle, operation: Operation) -> bool:
    """Return False if the workflow is not running."""
    try:
        if operation.state == OperationState.CANCELLED:
            await handle.cancel(rpc_timeout=RPC_TIMEOUT)
        # A workflow that is rolling back ignores a cancellation, so that one needs the signal too.
        await handle.signal(OPERATION_CHANGED, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return False
    return True
