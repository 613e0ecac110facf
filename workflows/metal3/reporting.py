"""Writes a resource's status, its HardwareData and its events, skipping whatever is already up to date."""

import hashlib
import json
from contextlib import suppress

from django.utils import timezone

from inventory.metal3.context import ReconcileOutcome
from inventory.metal3.hardware_choice import Choice, choose_hardware
from inventory.metal3.resource import HARDWARE_DETAILS, BareMetalHost, Inputs
from inventory.metal3.status import format_time, status_of
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.metal3 import paths
from workflows.metal3.secrets import owner_reference

# Asking again would not help.
REFUSALS = (400, 403, 404, 422)
HARDWARE_FINALIZER = "baremetalhost.metal3.io/hardwareData"


def _digest(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def _timeless(status: Json) -> Json:
    conditions = [each | {"lastTransitionTime": ""} for each in status.get("conditions") or []]
    return status | {"lastUpdated": "", "conditions": conditions}


def _settle_given_hardware(resource: BareMetalHost, choice: Choice, outcome: ReconcileOutcome) -> None:
    """Remove the hardware annotation once the status is written, used or not. An invalid one stays."""
    if (given := resource.given_hardware) is None:
        return
    outcome.annotations[HARDWARE_DETAILS] = None
    if given and given != choice.hardware:
        cause = "It counts only with no HardwareData, and while the status has no hardware or inspection is disabled."
        outcome.warnings.append(("HardwareDetailsIgnored", f"{HARDWARE_DETAILS} was removed unused. {cause}"))


class Reporter:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        # By UID: what we last wrote, with what the server made of it. An older CRD drops fields that it does not know.
        self._statuses: dict[str, str] = {}
        self._hardware: dict[str, str] = {}

    def forget(self, uid: str | None) -> None:
        self._statuses.pop(uid or "", None)
        self._hardware.pop(uid or "", None)

    def report(self, resource: BareMetalHost, inputs: Inputs, outcome: ReconcileOutcome) -> BareMetalHost:
        """Write the outcome to the API server, and return the resource as it is afterwards."""
        choice = choose_hardware(outcome.link, resource, outcome.host, lambda: self._published_hardware(resource))
        try:
            written = self._write_status(resource, status_of(resource, inputs, outcome, choice.hardware), outcome)
        except KubernetesError as error:
            if error.status != 422:
                raise
            # What comes from an annotation may be anything, so it is tried again without.
            choice = Choice(resource.status.get("hardware"))
            status = status_of(resource, inputs, outcome, choice.hardware, resource.status)
            written = self._write_status(resource, status, outcome)
        _settle_given_hardware(resource, choice, outcome)
        # With inspection disabled, HardwareData is its owner's to write, and one of ours would outrank the annotation.
        if choice.hardware and resource.inspects and not resource.deleting:
            try:
                self._publish_hardware(resource, choice.hardware, replace=choice.inspected)
            except KubernetesError as error:
                if error.status not in REFUSALS:
                    raise
                self._hardware[resource.uid] = _digest(choice.hardware)
                self._announce(resource, "Warning", "HardwareDataRefused", str(error))
        for reason, message in outcome.warnings:
            self._announce(resource, "Warning", reason, message)
        return written

    def _write_status(self, resource: BareMetalHost, status: Json, outcome: ReconcileOutcome) -> BareMetalHost:
        wanted, present = _timeless(status), _timeless(resource.status)
        if wanted == present or self._statuses.get(resource.uid) == _digest(wanted, present):
            return resource
        document = resource.document | {"status": status | {"lastUpdated": format_time(timezone.now())}}
        path = paths.metal3("baremetalhosts", resource.namespace, resource.name)
        written = BareMetalHost(self._kube.call("PUT", f"{path}/status", document))
        self._statuses[resource.uid] = _digest(wanted, _timeless(written.status))
        self._announce_changes(resource, written, outcome)
        return written

    def _hardware_data(self, resource: BareMetalHost) -> Json | None:
        try:
            return self._kube.get(paths.metal3("hardwaredata", resource.namespace, resource.name))
        except KubernetesError as error:
            if error.status not in REFUSALS:
                raise
            return None

    def _published_hardware(self, resource: BareMetalHost) -> Json | None:
        return ((self._hardware_data(resource) or {}).get("spec") or {}).get("hardware")

    def _publish_hardware(self, resource: BareMetalHost, hardware: Json, *, replace: bool) -> None:
        if self._hardware.get(resource.uid) == _digest(hardware):
            return
        path = paths.metal3("hardwaredata", resource.namespace, resource.name)
        data = self._kube.get(path)
        owners = [owner_reference(resource) | {"controller": True}]
        if data is None:
            metadata = {"name": resource.name, "ownerReferences": owners}
            data = {"apiVersion": "metal3.io/v1alpha1", "kind": "HardwareData", "metadata": metadata}
            self._kube.call(
                "POST", paths.metal3("hardwaredata", resource.namespace), data | {"spec": {"hardware": hardware}}
            )
        elif replace and (data.get("spec") or {}).get("hardware") != hardware:
            metadata = data["metadata"] | {"ownerReferences": owners}
            self._kube.call("PUT", path, data | {"metadata": metadata, "spec": {"hardware": hardware}})
        self._hardware[resource.uid] = _digest(hardware)

    def withdraw(self, resource: BareMetalHost, outcome: ReconcileOutcome) -> None:
        """Send the last warnings and delete the HardwareData of a resource that is about to go."""
        for reason, message in outcome.warnings:
            self._announce(resource, "Warning", reason, message)
        path = paths.metal3("hardwaredata", resource.namespace, resource.name)
        if data := self._hardware_data(resource):
            if HARDWARE_FINALIZER in (finalizers := data["metadata"].get("finalizers") or []):
                left = [each for each in finalizers if each != HARDWARE_FINALIZER]
                self._kube.patch(
                    path, {"metadata": {"finalizers": left, "resourceVersion": data["metadata"]["resourceVersion"]}}
                )
            if "deletionTimestamp" not in data["metadata"]:
                self._kube.call("DELETE", path)
        self.forget(resource.uid)

    def _announce_changes(self, before: BareMetalHost, after: BareMetalHost, outcome: ReconcileOutcome) -> None:
        if after.published_state != before.published_state:
            reason = outcome.state.title().replace(" ", "")
            self._announce(
                after, "Normal", reason, f"It went from {before.published_state or 'no state'} to {outcome.state}."
            )
        if outcome.problem and outcome.problem != before.status.get("errorMessage"):
            self._announce(after, "Warning", after.status["errorType"].title().replace(" ", ""), outcome.problem)
        said = [each.get("message") for each in before.status.get("conditions") or []]
        if outcome.remarks and (remarks := " ".join(outcome.remarks)) not in said:
            self._announce(after, "Warning", "NotActedOn", remarks)

    def _announce(self, resource: BareMetalHost, kind: str, reason: str, message: str) -> None:
        now = format_time(timezone.now())
        event = {
            "metadata": {"generateName": f"{resource.name[:200].rstrip('.-')}-"},
            "involvedObject": owner_reference(resource) | {"namespace": resource.namespace},
            "type": kind,
            "reason": reason,
            "message": message[:1000],
            "source": {"component": "ironyard"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        # The status says it too, and a namespace that is being deleted takes no events.
        with suppress(KubernetesError):
            self._kube.call("POST", paths.core("events", resource.namespace), event)
