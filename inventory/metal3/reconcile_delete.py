"""Reconciles a resource that is detached, or is being deleted."""

from inventory.base.reasons import with_reason
from inventory.metal3 import lifecycle, links
from inventory.metal3.context import ReconcileContext, request_desired, supervise_operation, take_retry
from inventory.metal3.intents import DesiredOperation
from inventory.metal3.lifecycle import Decision
from inventory.metal3.prior_status import known_status
from inventory.metal3.resource import BUSY_STATES, DETACHED
from inventory.models import Host, HostState
from inventory.services.operations.operation_requests import request_operation


def _forget(context: ReconcileContext, host: Host) -> None:
    """Give the host up. A watched node stays listed, and a discovered machine is not published again."""
    if host.watched:
        links.disown(context.actor, context.link, host)
    else:
        with with_reason(f"The BareMetalHost {context.link.namespace}/{context.link.name} has given the host up."):
            request_operation(context.actor, {"kind": "forget", "host": str(host.pk)})


def reconcile_detach(context: ReconcileContext, host: Host | None) -> None:
    options = context.resource.options_of(DETACHED)
    if host:
        links.withdraw(context.actor, context.link, host)
        host.refresh_from_db()
    if host and host.operation and options.get("force") is not True:
        context.outcome.state = context.link.state
        context.outcome.remarks.append(f"{DETACHED}: It waits for the open {host.operation.kind} operation.")
        return
    if host:
        _follow_deprovision(context, host)
        _forget(context, host)
    state = context.link.state if host else known_status(context.link, context.resource).state
    context.outcome.state, context.outcome.detached = _settled(context, state, host) or context.outcome.state, True
    context.outcome.finished = context.resource.deleting and options.get("deleteAction") != "delay"


def _follow_deprovision(context: ReconcileContext, host: Host) -> None:
    if not host.operation_id and not lifecycle.holds_data(host) and not host.marked_running and host.managed:
        context.link.deployed = None


def _settled(context: ReconcileContext, state: str, host: Host | None) -> str:
    """Return the state to report once detached. The last operation may have ended since `state` was reported."""
    if host and host.running and not host.operation_id:
        return "provisioned" if context.link.deployed or state == "provisioned" else "externally provisioned"
    if host is None or host.operation_id or state not in ("inspecting", "preparing", *BUSY_STATES):
        return state
    return "available" if host.state == HostState.AVAILABLE else state


def reconcile_delete(context: ReconcileContext, host: Host | None) -> None:
    link, resource, outcome = context.link, context.resource, context.outcome
    if host is None or (host.state == HostState.DISCOVERED and not host.operation_id):
        if host:
            _forget(context, host)
        outcome.finished = True
        return
    unasked = (host.running and not link.deployed) or (host.state != HostState.NEW and not link.seen.first_sync_done)
    if host.protected or host.watched or unasked or resource.external or not resource.has_bmc:
        outcome.warnings.append(("LeftAsItIs", f"{host} stays in Ironyard as it is, and its machine is not touched."))
        outcome.finished = True
        return
    take_retry(context, host)
    _follow_deprovision(context, host)
    if link.deployed and (lifecycle.holds_data(host) or host.operation_id):
        decision = lifecycle.deprovisioning(link, resource, host)
    else:
        off = DesiredOperation("last power", "power", None, {"action": "off"})
        needless = host.power != "on" or host.stale or host.maintenance or resource.spec.get("disablePowerOff")
        decision = Decision("powering off before delete", None if needless or host.running else off)
    if host.operation:
        supervise_operation(context, host, host.operation, decision.desired)
    elif decision.desired and not (decision.desired.action.power_only and context.intents.has(decision.desired)):
        request_desired(context, decision.desired, host)
    outcome.state = decision.state
    host.refresh_from_db()
    if not host.operation_id and decision.state != "deprovisioning":
        _forget(context, host)
        outcome.finished = True
