"""This check connects to Temporal as a worker would."""

import asyncio

from django.conf import settings

from deploy.doctor.findings import Finding, Status
from workflows.temporal import temporal_client

TIMEOUT = 10


def check() -> list[Finding]:
    address = settings.TEMPORAL_ADDRESS
    try:
        advice = asyncio.run(asyncio.wait_for(temporal_client.connect_with_advice(), TIMEOUT))[1]
    except TimeoutError:
        detail = f"Temporal at {address} did not answer within {TIMEOUT} s."
        return [Finding("temporal", Status.FAULT, detail, "Check that it runs, and IRONYARD_TEMPORAL_ADDRESS.")]
    except RuntimeError as error:
        # One line: the cause, then the next step.
        cause, _, remedy = str(error).partition(". ")
        return [Finding("temporal", Status.FAULT, f"{cause}.", remedy or "Check the IRONYARD_TEMPORAL_* variables.")]
    if advice:
        cause, _, remedy = advice.partition(". ")
        return [Finding("temporal", Status.ADVICE, f"Workflows cannot be found by Batch or Parent. {cause}.", remedy)]
    return [Finding("temporal", Status.OK, f"It answers at {address}, in namespace {settings.TEMPORAL_NAMESPACE}.")]
