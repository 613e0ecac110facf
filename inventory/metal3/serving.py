"""The turn of a resource that has a host and is staying."""

from inventory.errors import IronyardError
from inventory.metal3 import lifecycle
from inventory.metal3.intents import Wish
from inventory.metal3.lifecycle import Verdict
from inventory.metal3.migration import migrate
from inventory.metal3.pursuit import ONE_SHOTS, Turn, pursue, soft_off_failed, take_retry, watch_over
from inventory.metal3.resource import REBOOT, same_deployment
from inventory.models import Host, HostState, OperationState
from inventory.services.hosts import BMC_FAILED, EDIT_REFUSED, apply_edit, save_host


def serve(turn: Turn, host: Host, obstacle: IronyardError | None) -> None:
    link, resource, outcome = turn.link, turn.resource, turn.outcome
    retrying = take_retry(turn, host)
    _settle_one_shots(turn, host)
    if wish := lifecycle.registration(link, resource, host):
        verdict = Verdict(outcome.state, wish)
    elif not link.seen.get("met") and (problem := _meet(turn, host, retrying)) is not None:
        verdict = Verdict(outcome.state, problem=problem)
    else:
        _follow_host(turn, host, retrying)
        verdict = lifecycle.verdict_for(link, resource, host)
    outcome.state, outcome.problem = verdict.state, verdict.problem
    outcome.remarks += verdict.remarks
    if host.operation:
        watch_over(turn, host, host.operation, verdict.wish)
    elif not obstacle and not migrate(turn, host) and verdict.wish:
        pursue(turn, verdict.wish, host)
    elif not verdict.wish:
        turn.intents.forget("power")
    edit_failed = host.error_detail if host.error_code in (BMC_FAILED, EDIT_REFUSED) and not wish else ""
    outcome.problem = outcome.problem or turn.inputs.credentials_problem or edit_failed


def _settle_one_shots(turn: Turn, host: Host) -> None:
    annotations = turn.resource.annotations
    for slot, (annotation, receipt) in ONE_SHOTS.items():
        if not (operation := turn.intents.operation(slot)) or operation.is_open:
            continue
        if annotations.get(receipt) == str(operation.pk) or annotation not in annotations:
            turn.intents.forget(slot)
        elif soft_off_failed(operation) and not host.operation_id:
            turn.intents.forget(slot)
            pursue(turn, Wish(slot, "power", None, {"action": "off"}), host)
            host.refresh_from_db()
        else:
            keeps = annotations[annotation] == "disabled"
            turn.outcome.annotations |= {receipt: str(operation.pk)} | ({} if keeps else {annotation: None})
            if operation.state != OperationState.SUCCEEDED:
                turn.outcome.warnings.append((f"{slot.capitalize()}Failed", operation.error_detail))
    in_use = turn.link.deployed or turn.resource.external
    if REBOOT in annotations and REBOOT not in turn.resource.reboots(running=bool(in_use) or host.running):
        # Left there, it would reboot the system that is provisioned next.
        turn.outcome.annotations[REBOOT] = None
        turn.outcome.warnings.append(("RebootIgnored", 'It is not provisioned. To reboot it, add {"force": true}.'))


def _meet(turn: Turn, host: Host, retrying: bool) -> str | None:
    """Take the host as it is found. Returns why that cannot be done yet, or None."""
    link, resource = turn.link, turn.resource
    if host.operation_id:
        return ""
    if not retrying and (problem := lifecycle.mismatch(resource, host)):
        return problem
    link.seen["met"] = True
    if not lifecycle.holds_data(host):
        link.deployed = None
    elif resource.deployment and not link.deployed and not resource.external:
        link.deployed = resource.deployment
    if lifecycle.holds_data(host):
        turn.intents.take_as_done(lifecycle.provision_wish(resource))
    return None


def _follow_host(turn: Turn, host: Host, retrying: bool) -> None:
    link, resource = turn.link, turn.resource
    erased = (done := turn.intents.operation("deprovision")) and done.state == OperationState.SUCCEEDED
    unwanted = not same_deployment(link.deployed, resource.deployment)
    if link.deployed and not host.operation_id and (erased or (unwanted and not lifecycle.holds_data(host))):
        link.deployed = None
        turn.intents.forget("provision", "deprovision", "power")
    if host.state == HostState.FAILED and "clean" not in link.intents and not retrying:
        # Whatever failed was not ours, and may have left data that someone wants.
        turn.intents.take_as_done(lifecycle.preparation_wish(resource))
    if resource.external and not link.seen.get("external"):
        # Something else installs it now, so nothing here may erase it.
        if changes := apply_edit(host, {"protected": True}, host.site).changes():
            save_host(turn.actor, host, "edited", changes)
    elif link.seen.get("external") and not resource.external and host.running:
        link.deployed = resource.deployment
        turn.intents.take_as_done(lifecycle.provision_wish(resource))
    link.seen |= {"external": resource.external, "protected": host.protected}
