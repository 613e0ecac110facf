"""Records whether a rescue or a one-time boot has left a machine in something other than its own system."""

from inventory.models import Host, Operation, OperationState, StepState

# A host's `booted_once` when the disk is its boot device again, and the machine has yet to be started from it.
DISK = "disk"


def settle_boot(host: Host, operation: Operation, *, erased: bool, interrupted: bool) -> None:
    """Update the host for an operation that is ending. The caller holds the host's lock, and saves it."""
    steps = {step.name: step for step in operation.timeline}
    sent = {name for name, step in steps.items() if step.intents}
    done = {name for name, step in steps.items() if step.state == StepState.SUCCEEDED}
    if erased or done & {"rescue", "unrescue"}:
        host.left_in_rescue = False
    elif interrupted and sent & {"rescue", "unrescue"}:
        host.left_in_rescue = True
    if erased or ("rescue" in sent - done) or "unrescue" in sent:
        host.rescue_address = ""

    if "boot_once" in steps:
        if sent & {"attach_iso", "boot_once"} and "undo_boot_once" not in done:
            host.booted_once = operation.params["device"]
        elif "reboot" in steps["boot_once"].intents:
            host.booted_once = DISK
    elif host.booted_once == DISK and "prepare" in done and (erased or operation.state == OperationState.SUCCEEDED):
        host.booted_once = ""
