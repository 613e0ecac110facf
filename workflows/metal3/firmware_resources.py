"""Reads and writes the firmware resources of each BareMetalHost. A cluster may lack their CRDs, or the rights."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from django.utils import timezone

from inventory.metal3.context import ReconcileOutcome
from inventory.metal3.firmware import (
    COMPONENTS,
    POLICY,
    SETTINGS,
    components_status,
    schema_name,
    schema_spec,
    settings_status,
    status_in,
)
from inventory.metal3.resource import BareMetalHost, Inputs
from inventory.metal3.status import format_time
from inventory.models import BiosRegistry, Host
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.metal3 import paths
from workflows.metal3.reporting import REFUSALS
from workflows.metal3.secrets import owner_reference

SCHEMA = "FirmwareSchema"
PLURALS = {SETTINGS: "hostfirmwaresettings", COMPONENTS: "hostfirmwarecomponents", POLICY: "hostupdatepolicies"}
ALL_PLURALS = PLURALS | {SCHEMA: "firmwareschemas"}
# How long a refused write is not tried again, and a FirmwareSchema is taken to exist.
RECHECK_SECONDS = 600


def _path(kind: str, resource: BareMetalHost, name: str = "") -> str:
    return paths.metal3(ALL_PLURALS[kind], resource.namespace, name)


def lack_of(kind: str, error: KubernetesError) -> str:
    """Return what a management cluster's status says of a kind that its API server has refused."""
    if error.status == 404:
        return f"{kind} is not acted on, because its CRD is not installed."
    if error.status == 403:
        return f"{kind} is not fully acted on, because the credentials lack a right to {ALL_PLURALS[kind]}."
    return f"A write to a {kind} was refused. {error}"


class FirmwareResources:
    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        # By namespace, kind and call: until when it is not made again, and its refusal if it had one.
        self._rests: dict[tuple[str, str, str], tuple[float, str]] = {}
        # By UID: a status that the server has stored differently, and how. An older CRD drops fields.
        self._pruned: dict[str, tuple[Json, Json]] = {}

    def refusals(self) -> set[str]:
        return {refusal for _, refusal in list(self._rests.values()) if refusal}

    def try_again(self) -> None:
        self._rests.clear()

    def read(self, resource: BareMetalHost, inputs: Inputs) -> Inputs:
        found, unreadable = dict[str, Json](), set()
        for kind in PLURALS:
            try:
                document = self._kube.get(_path(kind, resource, resource.name))
            except KubernetesError as error:
                if error.status != 403:
                    raise
                unreadable.add(kind)
            else:
                found |= {kind: document} if document else {}
        return replace(inputs, firmware=found, unreadable=frozenset(unreadable))

    def report(self, resource: BareMetalHost, inputs: Inputs, outcome: ReconcileOutcome) -> None:
        """Create the resources that the host lacks, and write each status that has changed."""
        host, reading, now = outcome.host, outcome.reading, format_time(timezone.now())
        if not (host and outcome.changes and outcome.link.seen.first_sync_done):
            return
        if settings := self._ensure(SETTINGS, resource, inputs, {"settings": {}}):
            if reading and reading.registry:
                self._ensure_schema(resource, reading.registry, host)
            self._write_status(resource, settings, settings_status(settings, outcome.changes["bios"], reading, now))
        if found := self._ensure(COMPONENTS, resource, inputs, {"updates": []} if reading and reading.firmware else {}):
            flashed = outcome.link.seen.flashed or {}
            status = components_status(found, outcome.changes["firmware"], reading, flashed, now)
            self._write_status(resource, found, status)
        self._ensure(POLICY, resource, inputs, {})

    def _is_due(self, resource: BareMetalHost, kind: str, call: str) -> bool:
        return time.monotonic() >= self._rests.get((resource.namespace, kind, call), (0, ""))[0]

    @contextmanager
    def _unless_refused(self, resource: BareMetalHost, kind: str, call: str) -> Iterator[None]:
        """Record a refusal instead of raising it. A missing right or CRD stops the call for the whole namespace."""
        key = (resource.namespace, kind, call)
        try:
            yield
            self._rests.pop(key, None)
        except KubernetesError as error:
            if error.status not in REFUSALS:
                raise
            lacking = error.status == 403 or (error.status == 404 and call not in ("patch", "status"))
            if lacking or error.status != 404:
                self._rests[key] = (time.monotonic() + RECHECK_SECONDS * lacking, lack_of(kind, error))

    def _create(self, kind: str, resource: BareMetalHost, metadata: Json, spec: Json) -> Json:
        document = {"apiVersion": "metal3.io/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}
        return self._kube.call("POST", _path(kind, resource), document)

    def _ensure(self, kind: str, resource: BareMetalHost, inputs: Inputs, empty_spec: Json) -> Json | None:
        """Return the resource of this kind, with the BareMetalHost as an owner. Given a spec, create a missing one."""
        document, owner = inputs.firmware.get(kind), owner_reference(resource)
        if document is None:
            if empty_spec and kind not in inputs.unreadable and self._is_due(resource, kind, "create"):
                with self._unless_refused(resource, kind, "create"):
                    return self._create(kind, resource, {"name": resource.name, "ownerReferences": [owner]}, empty_spec)
            return None
        owners = document["metadata"].get("ownerReferences") or []
        if all(each["uid"] != resource.uid for each in owners) and self._is_due(resource, kind, "patch"):
            metadata = {"ownerReferences": [*owners, owner], "resourceVersion": document["metadata"]["resourceVersion"]}
            with self._unless_refused(resource, kind, "patch"):
                return self._kube.patch(_path(kind, resource, resource.name), {"metadata": metadata})
        return document

    def _ensure_schema(self, resource: BareMetalHost, registry: BiosRegistry, host: Host) -> None:
        name = schema_name(registry)
        if self._is_due(resource, SCHEMA, name) and self._is_due(resource, SCHEMA, "create"):
            with self._unless_refused(resource, SCHEMA, "create"):
                if not self._kube.get(_path(SCHEMA, resource, name)):
                    self._create(SCHEMA, resource, {"name": name}, schema_spec(registry, host))
                self._rests[resource.namespace, SCHEMA, name] = (time.monotonic() + RECHECK_SECONDS, "")

    def _write_status(self, resource: BareMetalHost, document: Json, status: Json) -> None:
        kind, uid, present = document["kind"], document["metadata"]["uid"], status_in(document)
        wanted = status | {"lastUpdated": None}
        if status == present or self._pruned.get(uid) == (wanted, present):
            return
        if self._is_due(resource, kind, "status"):
            status = status | {"lastUpdated": format_time(timezone.now())}
            with self._unless_refused(resource, kind, "status"):
                path = f"{_path(kind, resource, resource.name)}/status"
                if (stored := status_in(self._kube.call("PUT", path, document | {"status": status}))) != status:
                    self._pruned[uid] = (wanted, stored)
