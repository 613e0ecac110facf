"""The turn of a resource that has a host and is staying."""

from inventory.errors import IronyardError
from inventory.metal3 import lifecycle, meeting
from inventory.metal3.intents import Wish
from inventory.metal3.lifecycle import Verdict
from inventory.metal3.migration import migrate
from inventory.metal3.pursuit import ONE_SHOTS, Turn, pursue, soft_off_failed, take_retry, watch_over
from inventory.metal3.records import OTHER_MACHINE
from inventory.metal3.resource import REBOOT, same_deployment
from inventory.models import Host, HostState, OperationState
from inventory.services.hosts import BMC_FAILED, EDIT_REFUSED, apply_edit, save_host


def serve(turn: Turn, host: Host, obstacle: IronyardError | None) -> None:
    link, resource, outcome = turn.link, turn.resource, turn.outcome
    retrying = take_retry(turn, host)
    _settle_one_shots(turn, host)
    if wish := lifecycle.registration(link, resource, host):
        verdict = Verdict(outcome.state, wish)
    elif not link.seen.get("met") and (problem := meeting.meet(turn, host, retrying)) is not None:
        verdict = Verdict(outcome.state, problem=problem)
    else:
        _follow_host(turn, host, retrying)
        verdict = lifecycle.verdict_for(link, resource, host)
    outcome.state, outcome.problem = verdict.state, verdict.problem
    outcome.remarks += verdict.remarks
    # Remediation must not wait for a mistake in the spec to be mended, unless it casts doubt on which machine is meant.
    only_power = obstacle and obstacle.code != OTHER_MACHINE and verdict.wish and verdict.wish.kind == "power"
    if host.operation:
        watch_over(turn, host, host.operation, None if obstacle and obstacle.code == OTHER_MACHINE else verdict.wish)
    elif (only_power or (not obstacle and not migrate(turn, host))) and verdict.wish:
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
            if slot == "reinspect":
                turn.intents.take_as_done(lifecycle.first_inspection(turn.resource))
    in_use = turn.link.deployed or turn.resource.external
    if REBOOT in annotations and REBOOT not in turn.resource.reboots(running=bool(in_use) or host.running):
        # Left there, it would reboot the system that is provisioned next.
        turn.outcome.annotations[REBOOT] = None
        turn.outcome.warnings.append(("RebootIgnored", 'It is not provisioned. To reboot it, add {"force": true}.'))


def _follow_host(turn: Turn, host: Host, retrying: bool) -> None:
    link, resource = turn.link, turn.resource
    if retrying:
        meeting.take_as_its_own(turn, host)
    erased = (done := turn.intents.operation("deprovision")) and done.state == OperationState.SUCCEEDED
    unwanted = not same_deployment(link.deployed, resource.deployment)
    if link.deployed and not host.operation_id and (erased or (unwanted and not lifecycle.holds_data(host))):
        link.deployed = None
        turn.intents.forget("provision", "deprovision", "power")
    if host.state == HostState.FAILED and "clean" not in link.intents and not retrying:
        # Whatever failed was not ours, and may have left data that someone wants.
        turn.intents.take_as_done(lifecycle.preparation_wish(link, resource))
    if resource.external and not link.seen.get("external"):
        # Something else installs it now, so nothing here may erase it.
        if changes := apply_edit(host, {"protected": True}, host.site).changes():
            save_host(turn.actor, host, "edited", changes)
    elif link.seen.get("external") and not resource.external and host.running and resource.deployment:
        link.deployed = resource.deployment
        turn.intents.take_as_done(lifecycle.provision_wish(resource))
    link.seen["external"] = resource.external
