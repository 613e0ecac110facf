"""What the dispatcher and a workflow would do, done by hand."""

from concurrent.futures import ThreadPoolExecutor

from inventory.base.connections import borrowed_connection
from inventory.models import Operation
from inventory.services.operations import progress
from inventory.services.scheduling.admission import admit_queued
from inventory.services.scheduling.batch_feed import feed_batches


def dispatch():
    """Rounds, as each new operation would wake the dispatcher, until one creates none."""
    count = None
    while count != (count := Operation.objects.count()):
        feed_batches()
        admit_queued()


def fresh(row):
    return type(row).objects.get(pk=row.pk)


def open_operations():
    """Their states, by the name of their host."""
    rows = Operation.objects.filter(finished_at=None, subject_type="host")
    return dict(rows.values_list("subject_name", "state"))


def open_operation(name):
    return Operation.objects.get(finished_at=None, subject_name=name)


def run_steps(operation, until=None):
    """The step named `until` is left running."""
    for step in operation.steps.filter(undo=False):
        if progress.begin_attempt(operation.pk, step.name):
            if step.name == until:
                break
            progress.finish_step(operation.pk, step.name, "", {})


def succeed(*names):
    for name in names:
        run_steps(open_operation(name))
    dispatch()


def fail(*names):
    for name in names:
        progress.end_operation(open_operation(name).pk, "ironic_refused", "The BMC refused.")
    dispatch()


def side_by_side(work, count=8):
    with ThreadPoolExecutor(count) as pool:
        jobs = [pool.submit(borrowed_connection()(work)) for _ in range(count)]
    return [job.exception() or job.result() for job in jobs]
