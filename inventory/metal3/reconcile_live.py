"""Reconciles a resource that has a host, and is neither detached nor being deleted."""

from inventory.base.errors import IronyardError
from inventory.metal3 import configuration, first_sync, lifecycle
from inventory.metal3.context import (
    ONE_SHOTS,
    ReconcileContext,
    request_desired,
    soft_off_failed,
    supervise_operation,
    take_retry,
)
from inventory.metal3.host_sync import OTHER_MACHINE
from inventory.metal3.intents import DesiredOperation
from inventory.metal3.lifecycle import Decision
from inventory.metal3.migration import migrate
from inventory.metal3.resource import REBOOT, same_deployment
from inventory.models import Host, HostState, OperationState
from inventory.services.hosts.host_records import BMC_FAILED, EDIT_REFUSED, apply_edit, save_host


def reconcile_live(context: ReconcileContext, host: Host, obstacle: IronyardError | None) -> None:
    link, resource, outcome = context.link, context.resource, context.outcome
    configuration.record_outcome(context, host)
    if retrying := take_retry(context, host):
        link.seen.servicing_error = ""
    _settle_one_shots(context, host)
    pending, servicing = configuration.find_pending(context, host), None
    if desired := lifecycle.registration(link, resource, host):
        decision = Decision(
            outcome.state, desired, lifecycle.why_not_offered(host) if outcome.state == "available" else ""
        )
    elif not link.seen.first_sync_done and (problem := first_sync.complete(context, host, retrying)) is not None:
        decision = Decision(outcome.state, problem=problem)
    else:
        _follow_host(context, host, retrying)
        decision = lifecycle.decide(link, resource, host)
        if decision.state != "inspecting":
            decision = configuration.preparation(context, host, pending) or decision
        # A mistake in the spec holds back everything but power.
        servicing = None if obstacle else configuration.servicing(context, host, pending, decision)
    outcome.state, outcome.problem = decision.state, decision.problem
    outcome.remarks += decision.remarks
    # Remediation must not wait for a mistake in the spec to be fixed, unless it may point at another machine.
    only_power = obstacle and obstacle.code != OTHER_MACHINE and decision.desired and decision.desired.action.power_only
    if host.operation:
        wanted = None if obstacle and obstacle.code == OTHER_MACHINE else servicing or decision.desired
        supervise_operation(context, host, host.operation, wanted)
    elif (only_power or (not obstacle and not migrate(context, host))) and decision.desired:
        if not (servicing and configuration.request_servicing(context, servicing, host)):
            request_desired(context, decision.desired, host)
    elif not decision.desired:
        context.intents.forget("power")
    configuration.report_progress(context, host)
    edit_failed = host.error_detail if host.error_code in (BMC_FAILED, EDIT_REFUSED) and not desired else ""
    outcome.problem = outcome.problem or context.inputs.credentials_problem or edit_failed
    outcome.problem = outcome.problem or context.inputs.agent_network_problem


def _settle_one_shots(context: ReconcileContext, host: Host) -> None:
    annotations = context.resource.annotations
    for slot, (annotation, receipt) in ONE_SHOTS.items():
        if not (operation := context.intents.operation(slot)) or operation.is_open:
            continue
        if annotations.get(receipt) == str(operation.pk) or annotation not in annotations:
            context.intents.forget(slot)
        elif soft_off_failed(operation) and not host.operation_id:
            context.intents.forget(slot)
            request_desired(context, DesiredOperation(slot, "power", None, {"action": "off"}), host)
            host.refresh_from_db()
        else:
            keeps = annotations[annotation] == "disabled"
            context.outcome.annotations |= {receipt: str(operation.pk)} | ({} if keeps else {annotation: None})
            if operation.state != OperationState.SUCCEEDED:
                context.outcome.warnings.append((f"{slot.capitalize()}Failed", operation.error_detail))
            if slot == "reinspect":
                context.intents.take_as_done(lifecycle.first_inspection(context.resource))
    in_use = context.link.deployed or context.resource.external
    if REBOOT in annotations and REBOOT not in context.resource.reboots(running=bool(in_use) or host.running):
        # Left there, it would reboot the system that is provisioned next.
        context.outcome.annotations[REBOOT] = None
        context.outcome.warnings.append(("RebootIgnored", 'It is not provisioned. To reboot it, add {"force": true}.'))


def _follow_host(context: ReconcileContext, host: Host, retrying: bool) -> None:
    link, resource = context.link, context.resource
    if retrying:
        first_sync.take_as_its_own(context, host)
    # A retry that answers another error, such as a failed adoption, is no consent to an erasure.
    consented = retrying and link.problem == lifecycle.MAY_HAVE_BEEN_FREE
    if consented or host.state in (HostState.AVAILABLE, HostState.PROVISIONED):
        link.seen.status_overwritten = False
    erased = (done := context.intents.operation("deprovision")) and done.state == OperationState.SUCCEEDED
    unwanted = not same_deployment(link.deployed, resource.deployment)
    if link.deployed and not host.operation_id and (erased or (unwanted and not lifecycle.holds_data(host))):
        link.deployed = None
        context.intents.forget("provision", "deprovision", "power")
    if host.state == HostState.FAILED and "clean" not in link.intents and not retrying:
        # Whatever failed was not ours, and may have left data that someone wants.
        context.intents.take_as_done(lifecycle.desired_preparation(link, resource))
    if resource.external and not link.seen.externally_provisioned:
        # Something else installs it now, so nothing here may erase it.
        if changes := apply_edit(host, {"protected": True}, host.site).changes():
            save_host(context.actor, host, "edited", changes)
    elif link.seen.externally_provisioned and not resource.external and host.running and resource.deployment:
        link.deployed = resource.deployment
        context.intents.take_as_done(lifecycle.desired_provision(resource))
    link.seen.externally_provisioned = resource.external
