"""Migrating a host when the label that names its Ironic changes."""

from inventory.errors import IronyardError
from inventory.metal3.intents import Wish
from inventory.metal3.pursuit import PROBLEM_SECONDS, Turn, words_of
from inventory.metal3.resource import IRONIC_LABEL
from inventory.models import Host, Ironic, OperationState
from inventory.routing import unavailable


def migrate(turn: Turn, host: Host) -> bool:
    """Whether a migration was asked for. A change of the label counts once, and only while the host stays put."""
    seen, label = turn.link.seen, turn.resource.labels.get(IRONIC_LABEL, "")
    if label != seen.get(IRONIC_LABEL, ""):
        seen[IRONIC_LABEL], seen["leaving"] = label, host.ironic_id
        turn.intents.forget("migrate")
    if (
        not label
        or not host.ironic
        or not host.managed
        or host.ironic.name == label
        or seen.get("leaving") != host.ironic_id
    ):
        seen.pop("leaving", None)
        failed = turn.intents.operation("migrate")
        if failed and failed.state != OperationState.SUCCEEDED and str(host.ironic) != label:
            turn.outcome.remarks.append(f"label {IRONIC_LABEL}: The migration failed. {failed.error_detail}")
        return False
    target = Ironic.objects.filter(name=label).first()
    # Queued, it would keep everything else from the host.
    waits = [f"{each} {why}" for each in (host.ironic, target) if each and (why := unavailable(each))]
    if target is None or waits:
        cause = f"The migration waits: {waits[0]}" if target else f"There is no Ironic named {label}"
        turn.outcome.remarks.append(f"label {IRONIC_LABEL}: {cause}.")
        turn.outcome.again_in = PROBLEM_SECONDS
        return False
    try:
        turn.intents.pursue(Wish("migrate", "migrate", label, {"target": label}), host)
    except IronyardError as refused:
        turn.outcome.remarks.append(f"label {IRONIC_LABEL}: {words_of(refused)}")
        return False
    del seen["leaving"]
    return True
