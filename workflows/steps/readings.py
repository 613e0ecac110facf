"""Takes a host's reading on the way, in steps that are about something else."""

import logging

from inventory.base.errors import NotFound
from inventory.nodes.node_fields import Node
from workflows.ironic.errors import IronicError
from workflows.ironic.readings import take_reading
from workflows.steps.step_run import StepRun

logger = logging.getLogger(__name__)


def try_reading(run: StepRun, node: Node) -> None:
    """Read the host's firmware, BIOS settings and RAID. A failure fails no step, since the observer reads it later."""
    try:
        take_reading(run.client, run.host, node)
    except (IronicError, NotFound) as error:
        logger.info("%s could not be read. %s", run.host, error)
