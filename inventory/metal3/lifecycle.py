"""Decides a resource's next operation and the state to report. It reads the host, and requests nothing."""

from dataclasses import dataclass, field, replace
from typing import Any

from inventory.metal3.intents import DesiredOperation
from inventory.metal3.prior_status import known_status
from inventory.metal3.resource import (
    BUSY_STATES,
    INSPECT,
    IRONIC_LABEL,
    REBOOT,
    RETRY,
    RUNNING_STATES,
    BareMetalHost,
    Json,
    same_deployment,
)
from inventory.models import Host, HostState, Resource
from inventory.policy.actions import ACTIONS

_HOLDS_DATA = (HostState.PROVISIONED, HostState.FAILED)
MAY_HAVE_BEEN_FREE = (
    "Its status was found in the middle of a preparation, so its host may be one that was available before, and is "
    "left alone. To keep its data, pause the resource and clean the host in Ironyard with erase off. To prepare it as "
    f"a new host, which erases its disks, annotate the resource with {RETRY}."
)


@dataclass
class Decision:
    """The state to report for a resource, and the operation that it desires next."""

    state: str
    desired: DesiredOperation | None = None
    problem: str = ""
    remarks: list[str] = field(default_factory=list)


def desired_provision(resource: BareMetalHost) -> DesiredOperation:
    return DesiredOperation("provision", "provision", resource.deployment)


def unregistered_state(link: Resource, resource: BareMetalHost, host: Host | None) -> str:
    """Return the state to report until the host is registered.

    It repeats what the status said, because the status outlives the link, as when the resource is moved. Besides,
    Cluster API takes a host that falls back to `registering` for one that it may give away.
    """
    if (state := known_status(link, resource).state) in (*RUNNING_STATES, *BUSY_STATES):
        return state
    if link.deployed or not resource.has_bmc:
        return "provisioned" if link.deployed else "unmanaged"
    in_use = host and (host.running or (host.operation and not ACTIONS[host.operation.kind].onboards))
    return "available" if reported_available(link, resource) and not in_use else "registering"


def reported_available(link: Resource, resource: BareMetalHost) -> bool:
    """Return whether the status calls this machine available.

    Its node need not be the same, since an operator's Ironic often loses its nodes.
    """
    return known_status(link, resource).state == "available" and not link.seen.machine_replaced


def trusted_deployment(link: Resource, resource: BareMetalHost) -> Json | None:
    """Return what the status says is on the disks, if it spoke of this machine."""
    return known_status(link, resource).deployment if link.seen.status_trusted else None


def registration(link: Resource, resource: BareMetalHost, host: Host) -> DesiredOperation | None:
    """Return the adoption or enrolment that gives the host a managed node, or None if it needs neither."""
    named = resource.labels.get(IRONIC_LABEL) if not host.ironic_id else None
    params: dict[str, Any] = {"ironic": named} if named else {}
    # The password's ciphertext would change with the encryption key too.
    cause: list[Any] = [resource.labels.get(IRONIC_LABEL), host.bmc_address, link.seen.credential_changes]
    cause += [host.bmc_verify_tls, host.boot_mac, host.conductor_group]
    if host.watched or host.marked_running:
        # Cluster API must still be able to release what it has provisioned.
        its_own = link.seen.status_trusted and known_status(link, resource).state in ("provisioned", *BUSY_STATES)
        protect = resource.external or not its_own
        return DesiredOperation("register", "adopt", cause, params | {"take": True, "protect": protect}, harmless=True)
    if host.state in (HostState.NEW, HostState.DISCOVERED):
        return DesiredOperation("register", "enroll", cause, params, harmless=True)
    return None


def decide(link: Resource, resource: BareMetalHost, host: Host) -> Decision:
    """Decide the state and the next operation of a resource whose host is registered."""
    if resource.external:
        return _at_rest("externally provisioned", link, resource, host)
    if link.deployed and not same_deployment(link.deployed, resource.deployment):
        return deprovisioning(link, resource, host)
    if host.state == HostState.PROVISIONED:
        if link.deployed:
            return _at_rest("provisioned", link, resource, host)
        return _unknown_system(link, resource, host)
    if link.deployed:
        return Decision("provisioning", desired_provision(resource))
    return _preparing(link, resource, host) or _free(link, resource, host)


def _unknown_system(link: Resource, resource: BareMetalHost, host: Host) -> Decision:
    """Decide for a host that runs a system which is not known to be this resource's."""
    # The state `provisioned` beside this node's ID would tell the next link that the system is the resource's own.
    known = trusted_deployment(link, resource)
    alone = "It runs a system that this resource is not known to have put there, so it is left alone."
    if resource.deployment:
        way_out = f"To take that for its image, so that clearing the image erases it, annotate it with {RETRY}."
    elif known:
        way_out = f"Its image was cleared while Ironyard was not reconciling it. To erase it, annotate it with {RETRY}."
    else:
        way_out = (
            "Unlike a baremetal-operator, Ironyard does not take a lack of spec.externallyProvisioned for a request to "
            "erase. To keep the system, set that field. To erase it, pause the resource, "
            f"{'unprotect and ' if host.protected else ''}deprovision the host in Ironyard, and unpause."
        )
    state = "provisioned" if known else "externally provisioned"
    return Decision(state, problem=f"{alone} {way_out}")


def deprovisioning(link: Resource, resource: BareMetalHost, host: Host) -> Decision:
    if host.protected:
        state = "provisioned" if host.state == HostState.PROVISIONED else "provisioning"
        return Decision(
            state, problem=f"{host} is protected in Ironyard, so it is not deprovisioned. Unprotect it there."
        )
    return Decision(
        "deprovisioning", DesiredOperation("deprovision", "deprovision", link.deployed, {"erase": resource.cleans})
    )


def holds_data(host: Host) -> bool:
    return host.state in _HOLDS_DATA


def first_inspection(resource: BareMetalHost) -> DesiredOperation:
    return DesiredOperation("inspect", "inspect", resource.spec.get("inspectionMode"))


def _inspection(resource: BareMetalHost, host: Host) -> DesiredOperation:
    """Return the inspection to request, by the agent if it can.

    Only the agent reports the interface names and addresses that Cluster API's templates look up.
    """
    desired = (
        DesiredOperation("reinspect", "inspect") if INSPECT in resource.annotations else first_inspection(resource)
    )
    mode = resource.spec.get("inspectionMode")
    has_agent = (
        host.ironic and host.bmc and {"agent", "inspector"} & {*host.ironic.offers(host.bmc.needs.driver, "inspect")}
    )
    return replace(desired, params={"method": "redfish" if mode == "fast" else "agent"} if mode or has_agent else {})


def _preparing(link: Resource, resource: BareMetalHost, host: Host) -> Decision | None:
    if host.state == HostState.ENROLLED:
        if link.seen.was_available:
            return Decision("available", desired_preparation(link, resource), why_not_offered(host))
        if link.seen.status_overwritten:
            return Decision("preparing", problem=MAY_HAVE_BEEN_FREE)
        if resource.inspects and not host.hardware:
            return Decision("inspecting", _inspection(resource, host))
    if host.state in (HostState.ENROLLED, HostState.FAILED):
        return Decision("preparing", desired_preparation(link, resource))
    return None


def desired_preparation(link: Resource, resource: BareMetalHost) -> DesiredOperation:
    """Return the cleaning that makes the host available.

    A baremetal-operator may leave the node of a free host manageable. Such a host is not erased.
    """
    return DesiredOperation("clean", "clean", None, {"erase": resource.cleans and not link.seen.was_available})


def _free(link: Resource, resource: BareMetalHost, host: Host) -> Decision:
    if resource.inspects and INSPECT in resource.annotations:
        return Decision("inspecting", _inspection(resource, host))
    if resource.deployment and resource.online:
        if "customDeploy" in resource.deployment:
            return Decision("available", problem="Ironyard cannot provision by spec.customDeploy. Remove it.")
        return Decision("provisioning", desired_provision(resource))
    decision = _at_rest("available", link, resource, host)
    decision.problem = why_not_offered(host)
    return decision


def why_not_offered(host: Host) -> str:
    """Return why Cluster API should not choose this host, or "". Any error in the status keeps it from doing so."""
    if host.stale:
        return f"Its Ironic, {host.ironic}, does not answer."
    if host.maintenance:
        return f"It is in maintenance ({host.maintenance_reason or 'no reason given'})."
    if host.protected:
        return "It is protected in Ironyard."
    if drift := host.drift.exclude(kind__in=("discovered", "name_clash")).first():
        return drift.detail
    return " ".join(problem["detail"] for problem in host.health_problems)


def _at_rest(state: str, link: Resource, resource: BareMetalHost, host: Host) -> Decision:
    """Decide for a host whose disks are as the spec wants, so that only its power can need a change."""
    running = state != "available"
    reboots = resource.reboots(running=running)
    hard = not running or any(options.get("mode") == "hard" for options in reboots.values())
    if resource.spec.get("disablePowerOff"):
        if REBOOT in reboots:
            return Decision(state, DesiredOperation("reboot", "power", None, {"action": "reboot"}))
        reboots = {}
    if REBOOT in reboots:
        return Decision(state, DesiredOperation("reboot", "power", None, {"action": "off" if hard else "soft_off"}))
    on = resource.online and not reboots
    if host.power in (None, "on" if on else "off") or (not on and resource.spec.get("disablePowerOff")):
        return Decision(state)
    if not on and not reboots and running and not link.seen.was_online:
        remark = "spec.online: The host was found running, so it stays on until this has been true once."
        return Decision(state, remarks=[remark])
    action = "on" if on else "off" if hard else "soft_off"
    return Decision(state, DesiredOperation("power", "power", action, {"action": action}, harmless=True))
