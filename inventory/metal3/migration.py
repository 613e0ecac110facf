"""Migrates a host when the label that names its Ironic changes."""

from inventory.base.errors import IronyardError
from inventory.metal3.context import PROBLEM_SECONDS, ReconcileContext, error_message
from inventory.metal3.intents import DesiredOperation
from inventory.metal3.resource import IRONIC_LABEL
from inventory.models import Host, Ironic, OperationState
from inventory.policy.routing import unavailable


def migrate(context: ReconcileContext, host: Host) -> bool:
    """Request the migration that the label calls for, and return whether one was requested.

    A change of the label counts once, and only while the host stays on the Ironic that it was on.
    """
    seen, label = context.link.seen, context.resource.labels.get(IRONIC_LABEL, "")
    if label != seen.ironic_label:
        seen.ironic_label, seen.migrating_from = label, host.ironic_id
        context.intents.forget("migrate")
    if (
        not label
        or not host.ironic
        or not host.managed
        or host.ironic.name == label
        or seen.migrating_from != host.ironic_id
    ):
        seen.migrating_from = None
        failed = context.intents.operation("migrate")
        if failed and failed.state != OperationState.SUCCEEDED and str(host.ironic) != label:
            context.outcome.remarks.append(f"label {IRONIC_LABEL}: The migration failed. {failed.error_detail}")
        return False
    target = Ironic.objects.filter(name=label).first()
    # Queued, it would keep everything else from the host.
    waits = [f"{each} {why}" for each in (host.ironic, target) if each and (why := unavailable(each))]
    if target is None or waits:
        cause = f"The migration waits: {waits[0]}" if target else f"There is no Ironic named {label}"
        context.outcome.remarks.append(f"label {IRONIC_LABEL}: {cause}.")
        context.outcome.requeue_after = PROBLEM_SECONDS
        return False
    try:
        context.intents.ensure_requested(DesiredOperation("migrate", "migrate", label, {"target": label}), host)
    except IronyardError as refused:
        context.outcome.remarks.append(f"label {IRONIC_LABEL}: {error_message(refused)}")
        return False
    seen.migrating_from = None
    return True
