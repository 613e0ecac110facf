"""One turn of one resource: bring the records up to date, ask for at most one operation, and say what to report."""

from dataclasses import dataclass, field, replace

from django.db import transaction

from inventory.access import Actor
from inventory.errors import Conflict, InvalidInput, IronyardError
from inventory.metal3 import lifecycle, links
from inventory.metal3.deployment import ensure_image, provision_params
from inventory.metal3.intents import NEVER_REPEATED, Intents, Wish
from inventory.metal3.lifecycle import Verdict
from inventory.metal3.records import OWN_LABEL, in_spec_terms, keep_record
from inventory.metal3.resource import (
    CLUSTER_LABEL,
    CURRENT_IRONIC,
    DETACHED,
    DOMAIN_LABEL,
    INSPECT,
    IRONIC_LABEL,
    REBOOT,
    RETRY,
    BareMetalHost,
    Inputs,
    same_deployment,
)
from inventory.models import Host, HostState, Image, Ironic, Operation, OperationState, Resource
from inventory.routing import unavailable
from inventory.services.hosts import BMC_FAILED, EDIT_REFUSED, apply_edit, save_host
from inventory.services.operations import request_operation

PROBLEM_SECONDS = 10
WAITING_SECONDS = 1
# An annotation that asks for something once. A receipt is written as it is removed, so that one which is there after
# that is known to be new, whenever a worker died.
_ONE_SHOTS = {"reboot": (REBOOT, "ironyard/last-reboot"), "reinspect": (INSPECT, "ironyard/last-inspection")}
_WORK_STATES = {
    "inspect": "inspecting",
    "clean": "preparing",
    "provision": "provisioning",
    "deprovision": "deprovisioning",
}


@dataclass
class Outcome:
    link: Resource
    host: Host | None = None
    state: str = ""
    problem: str = ""
    power_problem: bool = False
    detached: bool = False
    remarks: list[str] = field(default_factory=list)
    # For the resource's metadata. None removes.
    annotations: dict[str, str | None] = field(default_factory=dict)
    labels: dict[str, str | None] = field(default_factory=dict)
    # Reason and message of each warning that is worth a Kubernetes event.
    warnings: list[tuple[str, str]] = field(default_factory=list)
    # It is being deleted, and nothing is left to wait for.
    finished: bool = False
    again_in: float | None = None


def _words(error: IronyardError) -> str:
    return in_spec_terms(error) if isinstance(error, InvalidInput) else error.detail


def take_turn(link: Resource, resource: BareMetalHost, inputs: Inputs) -> Outcome | None:
    """None if the link has gone meanwhile."""
    actor, obstacle, image = links.actor_for(link.management_cluster), None, None
    try:
        if not resource.deleting and DETACHED not in resource.annotations:
            keep_record(actor, link, resource, inputs)
    except IronyardError as error:
        obstacle = error
    try:
        if inputs.config_drive is not None and (wanted := (resource.deployment or {}).get("image")):
            image = ensure_image(actor, wanted)
    except IronyardError as error:
        inputs = replace(inputs, config_drive=None, config_drive_problem=_words(error))
    with transaction.atomic():
        current, host = links.lock_link(link.pk)
        return _Turn(actor, current, host, resource, inputs, image).take(obstacle) if current else None


class _Turn:
    def __init__(
        self,
        actor: Actor,
        link: Resource,
        host: Host | None,
        resource: BareMetalHost,
        inputs: Inputs,
        image: Image | None,
    ) -> None:
        self.actor, self.link, self.resource, self.inputs, self.image = actor, link, resource, inputs, image
        self.intents = Intents(actor, link)
        self.outcome = Outcome(link, host, lifecycle.unregistered_state(link, resource), remarks=resource.unheeded)

    def take(self, obstacle: IronyardError | None) -> Outcome:
        link, resource, outcome = self.link, self.resource, self.outcome
        before = self._shown()
        if DETACHED in resource.annotations:
            self._detach(outcome.host)
        elif resource.deleting:
            self._delete(outcome.host)
        elif outcome.host and resource.has_bmc:
            self._serve(outcome.host, obstacle)
        elif not resource.has_bmc and outcome.state != "unmanaged":
            outcome.problem = "It has no BMC details any more, so its host is left alone. Put spec.bmc back."
        if obstacle and obstacle.code != "operation_open":
            outcome.problem = _words(obstacle)
        elif obstacle:
            outcome.again_in = WAITING_SECONDS
            outcome.remarks += [] if outcome.host else [obstacle.detail]
        if outcome.problem and not outcome.again_in:
            outcome.again_in = min(self.intents.due_in or PROBLEM_SECONDS, PROBLEM_SECONDS)
        self._note_facts()
        link.save()
        if self._shown() != before:
            links.announce(self.actor, link)
        return outcome

    def _shown(self) -> tuple[object, ...]:
        link = self.link
        return (link.governs, link.state, link.problem, list(link.remarks), link.consumer, link.control_plane)

    def _note_facts(self) -> None:
        link, resource, outcome = self.link, self.resource, self.outcome
        host = outcome.host = (
            Host.objects.select_related("ironic", "operation", "failure_domain").filter(resource=link).first()
        )
        link.governs = bool(host) and resource.has_bmc and DETACHED not in resource.annotations
        link.state, link.problem, link.remarks = outcome.state, outcome.problem, outcome.remarks
        consumer = resource.spec.get("consumerRef") or {}
        link.consumer = f"{consumer.get('kind', '')}/{consumer.get('name', '')}"[:320] if consumer else ""
        link.cluster_name, link.control_plane = resource.labels.get(CLUSTER_LABEL, ""), self.inputs.control_plane
        outcome.annotations[CURRENT_IRONIC] = host.ironic.name if host and host.ironic else None
        if host and resource.labels.get(DOMAIN_LABEL, "") == link.seen.get(DOMAIN_LABEL, ""):
            outcome.labels[DOMAIN_LABEL] = domain = host.failure_domain.name if host.failure_domain else None
            link.seen |= {OWN_LABEL: domain} if domain != resource.labels.get(DOMAIN_LABEL) else {}
        if host:
            link.seen |= {"had_host": True} | ({"online": True} if resource.online else {})

    def _serve(self, host: Host, obstacle: IronyardError | None) -> None:
        link, resource, outcome = self.link, self.resource, self.outcome
        retrying = self._take_retry(host)
        self._settle_one_shots(host)
        if wish := lifecycle.registration(link, resource, host):
            verdict = Verdict(outcome.state, wish)
        elif not link.seen.get("met") and (problem := self._meet(host, retrying)) is not None:
            verdict = Verdict(outcome.state, problem=problem)
        else:
            self._follow_host(host, retrying)
            verdict = lifecycle.verdict_for(link, resource, host)
        outcome.state, outcome.problem = verdict.state, verdict.problem
        outcome.remarks += verdict.remarks
        if host.operation:
            self._watch_over(host, host.operation, verdict.wish)
        elif not obstacle and not self._migrate(host) and verdict.wish:
            self._pursue(verdict.wish, host)
        elif not verdict.wish:
            self.intents.forget("power")
        edit_failed = host.error_detail if host.error_code in (BMC_FAILED, EDIT_REFUSED) and not wish else ""
        outcome.problem = outcome.problem or self.inputs.credentials_problem or edit_failed

    def _take_retry(self, host: Host) -> bool:
        """It is honoured once the annotation is gone, so that no crash doubles it. It never outlasts an operation."""
        link = self.link
        if RETRY in self.resource.annotations:
            self.outcome.annotations[RETRY], link.seen["retry"] = None, not host.operation_id
            return False
        if not link.seen.pop("retry", False) or host.operation_id:
            return False
        if (migration := self.intents.operation("migrate")) and migration.state != OperationState.SUCCEEDED:
            link.seen[IRONIC_LABEL] = ""
        done = ("provision",) if host.state == HostState.PROVISIONED else ()
        self.intents.forget(*(link.intents.keys() - {*_ONE_SHOTS, *done}))
        return True

    def _settle_one_shots(self, host: Host) -> None:
        annotations = self.resource.annotations
        for slot, (annotation, receipt) in _ONE_SHOTS.items():
            if not (operation := self.intents.operation(slot)) or operation.is_open:
                continue
            if annotations.get(receipt) == str(operation.pk) or annotation not in annotations:
                self.intents.forget(slot)
            elif self._soft_off_failed(operation) and not host.operation_id:
                self.intents.forget(slot)
                self._pursue(Wish(slot, "power", None, {"action": "off"}), host)
                host.refresh_from_db()
            else:
                keeps = annotations[annotation] == "disabled"
                self.outcome.annotations |= {receipt: str(operation.pk)} | ({} if keeps else {annotation: None})
                if operation.state != OperationState.SUCCEEDED:
                    self.outcome.warnings.append((f"{slot.capitalize()}Failed", operation.error_detail))
        in_use = self.link.deployed or self.resource.external
        if REBOOT in annotations and REBOOT not in self.resource.reboots(running=bool(in_use) or host.running):
            # Left there, it would reboot the system that is provisioned next.
            self.outcome.annotations[REBOOT] = None
            self.outcome.warnings.append(("RebootIgnored", 'It is not provisioned. To reboot it, add {"force": true}.'))

    @staticmethod
    def _soft_off_failed(operation: Operation) -> bool:
        failed = operation.state == OperationState.FAILED and operation.error_code not in (*NEVER_REPEATED, "expired")
        return failed and operation.params.get("action") == "soft_off"

    def _meet(self, host: Host, retrying: bool) -> str | None:
        """Take the host as it is found. Returns why that cannot be done yet, or None."""
        link, resource = self.link, self.resource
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
            self.intents.take_as_done(lifecycle.provision_wish(resource))
        return None

    def _follow_host(self, host: Host, retrying: bool) -> None:
        link, resource = self.link, self.resource
        erased = (done := self.intents.operation("deprovision")) and done.state == OperationState.SUCCEEDED
        unwanted = not same_deployment(link.deployed, resource.deployment)
        if link.deployed and not host.operation_id and (erased or (unwanted and not lifecycle.holds_data(host))):
            link.deployed = None
            self.intents.forget("provision", "deprovision", "power")
        if host.state == HostState.FAILED and "clean" not in link.intents and not retrying:
            # Whatever failed was not ours, and may have left data that someone wants.
            self.intents.take_as_done(lifecycle.preparation_wish(resource))
        if resource.external and not link.seen.get("external"):
            # Something else installs it now, so nothing here may erase it.
            if changes := apply_edit(host, {"protected": True}, host.site).changes():
                save_host(self.actor, host, "edited", changes)
        elif link.seen.get("external") and not resource.external and host.running:
            link.deployed = resource.deployment
            self.intents.take_as_done(lifecycle.provision_wish(resource))
        link.seen |= {"external": resource.external, "protected": host.protected}

    def _watch_over(self, host: Host, operation: Operation, wish: Wish | None) -> None:
        """An operation of ours that the resource no longer wants is cancelled, if that leaves no harm done."""
        slot = self.intents.slot_of(operation)
        if slot == "provision":
            wanted = same_deployment(self.link.deployed, self.resource.deployment) and not self.resource.deleting
        elif slot == "migrate":
            wanted = operation.params["target"] == self.resource.labels.get(IRONIC_LABEL)
        else:
            wanted = wish is not None and wish.slot == slot and (slot in _ONE_SHOTS or self.intents.has(wish))
        begun = operation.started_at is not None
        if slot and not wanted and (not begun or slot == "provision"):
            links.cancel_own(self.actor, self.link, operation)
        if begun and operation.kind in _WORK_STATES and (slot or operation.kind != "inspect"):
            self.outcome.state = _WORK_STATES[operation.kind]
        if self.outcome.state == "provisioning" and not self.resource.deployment:
            self.outcome.state = "deprovisioning"

    def _pursue(self, wish: Wish, host: Host) -> None:
        outcome = self.outcome
        if wish.slot in _ONE_SHOTS and wish.slot in self.link.intents:
            return
        if wish.slot == "provision":
            # Cluster API must see that the host is taken before anything is written to it.
            ready = self.resource.published_state == "provisioning" and (self.image or self.inputs.config_drive_problem)
            if not ready and not self.intents.has(wish):
                outcome.again_in = WAITING_SECONDS
                return
            wish = replace(wish, params=lambda: self._provision_params(host))
        if wish.slot == "power" and (last := self.intents.operation("power")) and self.intents.has(wish):
            if self._soft_off_failed(last):
                self.intents.forget("power")
            if self._soft_off_failed(last) or (
                last.state != OperationState.SUCCEEDED and last.params["action"] == "off"
            ):
                wish = replace(wish, params={"action": "off"})
        try:
            problem = self.intents.pursue(wish, host)
        except IronyardError as refused:
            problem = _words(refused)
        if wish.slot == "provision" and not problem:
            self.link.deployed = self.resource.deployment
            self.intents.forget("deprovision")
        if problem:
            outcome.problem, outcome.power_problem = problem, wish.kind == "power"

    def _provision_params(self, host: Host) -> dict[str, object]:
        if not self.image:
            raise Conflict(self.inputs.config_drive_problem or "Its image and Secrets have not been read yet.")
        return provision_params(self.resource, self.inputs, host, self.image)

    def _migrate(self, host: Host) -> bool:
        """Whether a migration was asked for. A change of the label counts once, and only while the host stays put."""
        seen, label = self.link.seen, self.resource.labels.get(IRONIC_LABEL, "")
        if label != seen.get(IRONIC_LABEL, ""):
            seen[IRONIC_LABEL], seen["leaving"] = label, host.ironic_id
            self.intents.forget("migrate")
        if (
            not label
            or not host.ironic
            or not host.managed
            or host.ironic.name == label
            or seen.get("leaving") != host.ironic_id
        ):
            seen.pop("leaving", None)
            failed = self.intents.operation("migrate")
            if failed and failed.state != OperationState.SUCCEEDED and str(host.ironic) != label:
                self.outcome.remarks.append(f"label {IRONIC_LABEL}: The migration failed. {failed.error_detail}")
            return False
        target = Ironic.objects.filter(name=label).first()
        # Queued, it would keep everything else from the host.
        waits = [f"{each} {why}" for each in (host.ironic, target) if each and (why := unavailable(each))]
        if target is None or waits:
            cause = f"The migration waits: {waits[0]}" if target else f"There is no Ironic named {label}"
            self.outcome.remarks.append(f"label {IRONIC_LABEL}: {cause}.")
            self.outcome.again_in = PROBLEM_SECONDS
            return False
        try:
            self.intents.pursue(Wish("migrate", "migrate", label, {"target": label}), host)
        except IronyardError as refused:
            self.outcome.remarks.append(f"label {IRONIC_LABEL}: {_words(refused)}")
            return False
        del seen["leaving"]
        return True

    def _forget(self, host: Host) -> None:
        """Someone else's node stays listed, and a discovered machine is not published again."""
        if host.watched:
            links.let_go(self.actor, self.link, host)
        else:
            request_operation(self.actor, {"kind": "forget", "host": str(host.pk)})

    def _detach(self, host: Host | None) -> None:
        options = self.resource.options_of(DETACHED)
        if host:
            links.withdraw(self.actor, self.link, host)
            host.refresh_from_db()
        if host and host.operation and options.get("force") is not True:
            self.outcome.state = self.link.state
            self.outcome.remarks.append(f"{DETACHED}: It waits for the open {host.operation.kind} operation.")
            return
        if host:
            self._follow_deprovision(host)
            self.link.seen |= {"protected": host.protected}
            self._forget(host)
        state = self.link.state if host else self.resource.known_state
        self.outcome.state, self.outcome.detached = self._settled(state, host) or self.outcome.state, True
        self.outcome.finished = self.resource.deleting and options.get("deleteAction") != "delay"

    def _follow_deprovision(self, host: Host) -> None:
        if not host.operation_id and not lifecycle.holds_data(host) and not host.marked_running and host.managed:
            self.link.deployed = None

    def _settled(self, state: str, host: Host | None) -> str:
        """Its last operation may have ended since the state was reported."""
        if host is None or host.operation_id or state not in ("provisioning", "deprovisioning"):
            return state
        return {HostState.PROVISIONED: "provisioned", HostState.AVAILABLE: "available"}.get(
            HostState(host.state), state
        )

    def _delete(self, host: Host | None) -> None:
        link, resource, outcome = self.link, self.resource, self.outcome
        if host is None or (host.state == HostState.DISCOVERED and not host.operation_id):
            if host:
                self._forget(host)
            outcome.finished = True
            return
        unasked = host.running and not link.deployed
        if host.protected or host.watched or unasked or resource.external or not resource.has_bmc:
            outcome.warnings.append(
                ("LeftAsItIs", f"{host} stays in Ironyard as it is, and its machine is not touched.")
            )
            outcome.finished = True
            return
        self._take_retry(host)
        self._follow_deprovision(host)
        if link.deployed and (lifecycle.holds_data(host) or host.operation_id):
            verdict = lifecycle.deprovisioning(link, resource, host)
        else:
            off = Wish("last power", "power", None, {"action": "off"})
            needless = host.power != "on" or host.stale or host.maintenance or resource.spec.get("disablePowerOff")
            verdict = Verdict("powering off before delete", None if needless or host.running else off)
        if host.operation:
            self._watch_over(host, host.operation, verdict.wish)
        elif verdict.wish and not (verdict.wish.kind == "power" and self.intents.has(verdict.wish)):
            self._pursue(verdict.wish, host)
        outcome.state = verdict.state
        host.refresh_from_db()
        if not host.operation_id and verdict.state != "deprovisioning":
            self._forget(host)
            outcome.finished = True
