"""What a resource is owed next, and the state to report for it. It reads the host, and asks for nothing."""

from dataclasses import dataclass, field, replace
from typing import Any

from inventory.metal3.intents import Wish
from inventory.metal3.resource import (
    INSPECT,
    IRONIC_LABEL,
    REBOOT,
    RETRY,
    RUNNING_STATES,
    BareMetalHost,
    same_deployment,
)
from inventory.models import Host, HostState, Resource

_HOLDS_DATA = (HostState.PROVISIONED, HostState.FAILED)


@dataclass
class Verdict:
    state: str
    wish: Wish | None = None
    problem: str = ""
    remarks: list[str] = field(default_factory=list)


def provision_wish(resource: BareMetalHost) -> Wish:
    return Wish("provision", "provision", resource.deployment)


def unregistered_state(link: Resource, resource: BareMetalHost) -> str:
    """Cluster API takes a host that falls back to `registering` for one that it may give away."""
    if resource.known_state in (*RUNNING_STATES, "provisioning", "deprovisioning"):
        return resource.known_state
    return "provisioned" if link.deployed else "registering" if resource.has_bmc else "unmanaged"


def registration(link: Resource, resource: BareMetalHost, host: Host) -> Wish | None:
    """What gives the host a node of ours."""
    named = resource.labels.get(IRONIC_LABEL) if not host.ironic_id else None
    params: dict[str, Any] = {"ironic": named} if named else {}
    # The password's ciphertext would change with the encryption key too.
    cause: list[Any] = [resource.labels.get(IRONIC_LABEL), host.bmc_address, link.seen.get("credentials_changed")]
    cause += [host.bmc_verify_tls, host.boot_mac, host.conductor_group]
    if host.watched or host.marked_running:
        # Cluster API must still be able to release what it has provisioned.
        its_own = link.seen.get("vouched") and resource.known_state in ("provisioned", "provisioning", "deprovisioning")
        protect = resource.external or not its_own
        return Wish("register", "adopt", cause, params | {"take": True, "protect": protect}, harmless=True)
    if host.state in (HostState.NEW, HostState.DISCOVERED):
        return Wish("register", "enroll", cause, params, harmless=True)
    return None


def verdict_for(link: Resource, resource: BareMetalHost, host: Host) -> Verdict:
    """For a host that is registered."""
    if resource.external:
        return _at_rest("externally provisioned", link, resource, host)
    if link.deployed and not same_deployment(link.deployed, resource.deployment):
        return deprovisioning(link, resource, host)
    if host.state == HostState.PROVISIONED:
        if link.deployed:
            return _at_rest("provisioned", link, resource, host)
        return _stranger(resource)
    if link.deployed:
        return Verdict("provisioning", provision_wish(resource))
    return _preparing(link, resource, host) or _free(link, resource, host)


def _stranger(resource: BareMetalHost) -> Verdict:
    """The host runs a system that is not known to be this resource's."""
    alone = "It runs a system that this resource is not known to have put there, so it is left alone."
    if resource.deployment:
        way_out = f"To take that for its image, so that clearing the image erases it, annotate it with {RETRY}."
    elif resource.known_deployment:
        way_out = f"Its image was cleared while Ironyard was not looking. To erase it, annotate it with {RETRY}."
    else:
        way_out = "Set spec.externallyProvisioned; or pause the resource, and deprovision the host in Ironyard."
    state = "provisioned" if resource.known_deployment else "externally provisioned"
    return Verdict(state, problem=f"{alone} {way_out}")


def deprovisioning(link: Resource, resource: BareMetalHost, host: Host) -> Verdict:
    if host.protected:
        state = "provisioned" if host.state == HostState.PROVISIONED else "provisioning"
        return Verdict(
            state, problem=f"{host} is protected in Ironyard, so it is not deprovisioned. Unprotect it there."
        )
    return Verdict("deprovisioning", Wish("deprovision", "deprovision", link.deployed, {"erase": resource.cleans}))


def holds_data(host: Host) -> bool:
    return host.state in _HOLDS_DATA


def first_inspection(resource: BareMetalHost) -> Wish:
    return Wish("inspect", "inspect", resource.spec.get("inspectionMode"))


def _inspection(resource: BareMetalHost, host: Host) -> Wish:
    """Only the agent reports the interface names and addresses that Cluster API's templates look up."""
    wish = Wish("reinspect", "inspect") if INSPECT in resource.annotations else first_inspection(resource)
    mode = resource.spec.get("inspectionMode")
    has_agent = (
        host.ironic and host.bmc and {"agent", "inspector"} & {*host.ironic.offers(host.bmc.needs.driver, "inspect")}
    )
    return replace(wish, params={"method": "redfish" if mode == "fast" else "agent"} if mode or has_agent else {})


def _preparing(link: Resource, resource: BareMetalHost, host: Host) -> Verdict | None:
    if resource.inspects and not host.hardware and host.state == HostState.ENROLLED and not link.seen.get("was free"):
        return Verdict("inspecting", _inspection(resource, host))
    if host.state in (HostState.ENROLLED, HostState.FAILED):
        return Verdict("preparing", preparation_wish(link, resource))
    return None


def preparation_wish(link: Resource, resource: BareMetalHost) -> Wish:
    """A baremetal-operator may leave the node of a free host manageable. It is taken as it is."""
    return Wish("clean", "clean", None, {"erase": resource.cleans and not link.seen.get("was free")})


def _free(link: Resource, resource: BareMetalHost, host: Host) -> Verdict:
    if resource.inspects and INSPECT in resource.annotations:
        return Verdict("inspecting", _inspection(resource, host))
    if resource.deployment and resource.online:
        if "customDeploy" in resource.deployment:
            return Verdict("available", problem="Ironyard cannot provision by spec.customDeploy. Remove it.")
        return Verdict("provisioning", provision_wish(resource))
    verdict = _at_rest("available", link, resource, host)
    verdict.problem = _why_not_offered(host)
    return verdict


def _why_not_offered(host: Host) -> str:
    """Any error keeps Cluster API from choosing the host."""
    if host.stale:
        return f"Its Ironic, {host.ironic}, does not answer."
    if host.maintenance:
        return f"It is in maintenance ({host.maintenance_reason or 'no reason given'})."
    if host.protected:
        return "It is protected in Ironyard."
    if drift := host.drift.exclude(kind__in=("discovered", "name_clash")).first():
        return drift.detail
    return " ".join(problem["detail"] for problem in host.health_problems)


def _at_rest(state: str, link: Resource, resource: BareMetalHost, host: Host) -> Verdict:
    """Only its power is left to see to."""
    running = state != "available"
    reboots = resource.reboots(running=running)
    hard = not running or any(options.get("mode") == "hard" for options in reboots.values())
    if resource.spec.get("disablePowerOff"):
        if REBOOT in reboots:
            return Verdict(state, Wish("reboot", "power", None, {"action": "reboot"}))
        reboots = {}
    if REBOOT in reboots:
        return Verdict(state, Wish("reboot", "power", None, {"action": "off" if hard else "soft_off"}))
    on = resource.online and not reboots
    if host.power in (None, "on" if on else "off") or (not on and resource.spec.get("disablePowerOff")):
        return Verdict(state)
    if not on and not reboots and running and not link.seen.get("online"):
        remark = "spec.online: The host was found running, so it stays on until this has been true once."
        return Verdict(state, remarks=[remark])
    action = "on" if on else "off" if hard else "soft_off"
    return Verdict(state, Wish("power", "power", action, {"action": action}, harmless=True))
