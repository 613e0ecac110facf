"""The workflow that a drill's Temporal schedule starts. It asks for the drill, which has a workflow of its own."""

from datetime import timedelta

from temporalio import workflow

from workflows.contracts import REQUEST_DRILL, SCHEDULED_DRILL

REQUEST_TIMEOUT = timedelta(seconds=20)
# The request is retried for this long while the database or the workers are down.
RETRY_TIMEOUT = timedelta(minutes=30)


@workflow.defn(name=SCHEDULED_DRILL)
class ScheduledDrill:
    @workflow.run
    async def run(self, ironic_name: str) -> str:
        """Return the id of the drill, which is also the id of its workflow."""
        return await workflow.execute_activity(
            REQUEST_DRILL,
            ironic_name,
            result_type=str,
            start_to_close_timeout=REQUEST_TIMEOUT,
            schedule_to_close_timeout=RETRY_TIMEOUT,
        )
