"""The turn of a resource that is detached, or is being deleted."""

from inventory.metal3 import lifecycle, links
from inventory.metal3.intents import Wish
from inventory.metal3.lifecycle import Verdict
from inventory.metal3.pursuit import Turn, pursue, take_retry, watch_over
from inventory.metal3.resource import DETACHED
from inventory.models import Host, HostState
from inventory.reasons import because
from inventory.services.operations import request_operation


def _forget(turn: Turn, host: Host) -> None:
    """Someone else's node stays listed, and a discovered machine is not published again."""
    if host.watched:
        links.let_go(turn.actor, turn.link, host)
    else:
        with because(f"The BareMetalHost {turn.link.namespace}/{turn.link.name} has given the host up."):
            request_operation(turn.actor, {"kind": "forget", "host": str(host.pk)})


def detach(turn: Turn, host: Host | None) -> None:
    options = turn.resource.options_of(DETACHED)
    if host:
        links.withdraw(turn.actor, turn.link, host)
        host.refresh_from_db()
    if host and host.operation and options.get("force") is not True:
        turn.outcome.state = turn.link.state
        turn.outcome.remarks.append(f"{DETACHED}: It waits for the open {host.operation.kind} operation.")
        return
    if host:
        _follow_deprovision(turn, host)
        _forget(turn, host)
    state = turn.link.state if host else turn.resource.known_state
    turn.outcome.state, turn.outcome.detached = _settled(turn, state, host) or turn.outcome.state, True
    turn.outcome.finished = turn.resource.deleting and options.get("deleteAction") != "delay"


def _follow_deprovision(turn: Turn, host: Host) -> None:
    if not host.operation_id and not lifecycle.holds_data(host) and not host.marked_running and host.managed:
        turn.link.deployed = None


def _settled(turn: Turn, state: str, host: Host | None) -> str:
    """Its last operation may have ended since the state was reported."""
    if host and host.running and not host.operation_id:
        return "provisioned" if turn.link.deployed or state == "provisioned" else "externally provisioned"
    if host is None or host.operation_id or state not in ("provisioning", "deprovisioning"):
        return state
    return "available" if host.state == HostState.AVAILABLE else state


def delete(turn: Turn, host: Host | None) -> None:
    link, resource, outcome = turn.link, turn.resource, turn.outcome
    if host is None or (host.state == HostState.DISCOVERED and not host.operation_id):
        if host:
            _forget(turn, host)
        outcome.finished = True
        return
    unasked = (host.running and not link.deployed) or (host.state != HostState.NEW and not link.seen.get("met"))
    if host.protected or host.watched or unasked or resource.external or not resource.has_bmc:
        outcome.warnings.append(("LeftAsItIs", f"{host} stays in Ironyard as it is, and its machine is not touched."))
        outcome.finished = True
        return
    take_retry(turn, host)
    _follow_deprovision(turn, host)
    if link.deployed and (lifecycle.holds_data(host) or host.operation_id):
        verdict = lifecycle.deprovisioning(link, resource, host)
    else:
        off = Wish("last power", "power", None, {"action": "off"})
        needless = host.power != "on" or host.stale or host.maintenance or resource.spec.get("disablePowerOff")
        verdict = Verdict("powering off before delete", None if needless or host.running else off)
    if host.operation:
        watch_over(turn, host, host.operation, verdict.wish)
    elif verdict.wish and not (verdict.wish.kind == "power" and turn.intents.has(verdict.wish)):
        pursue(turn, verdict.wish, host)
    outcome.state = verdict.state
    host.refresh_from_db()
    if not host.operation_id and verdict.state != "deprovisioning":
        _forget(turn, host)
        outcome.finished = True
