"""Reading a BareMetalHost."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

Json = dict[str, Any]

FINALIZER = "baremetalhost.metal3.io"
PAUSED = "baremetalhost.metal3.io/paused"
DETACHED = "baremetalhost.metal3.io/detached"
STATUS = "baremetalhost.metal3.io/status"
REBOOT = "reboot.metal3.io"
INSPECT = "inspect.metal3.io"
MOVED = "clusterctl.cluster.x-k8s.io/delete-for-move"
CURRENT_IRONIC = "ironyard/current-ironic"
HOST_ID = "ironyard/host"
RETRY = "ironyard/retry"
SITE_LABEL = "ironyard/site"
IRONIC_LABEL = "ironyard/ironic"
GROUP_LABEL = "ironyard/conductor-group"
DOMAIN_LABEL = "infrastructure.cluster.x-k8s.io/failure-domain"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"

# The states in which a machine runs a system, and those in which it may.
RUNNING_STATES = ("provisioned", "externally provisioned")
BUSY_STATES = ("provisioning", "deprovisioning")
_ACTED_ON = {
    *("automatedCleaningMode", "bmc", "bootMACAddress", "bootMode", "consumerRef", "description"),
    *("externallyProvisioned", "image", "inspectionMode", "metaData", "networkData", "online", "rootDeviceHints"),
    "userData",
}
_PARTLY = {
    "disablePowerOff": "Ironyard sends no power-off, not even for a keyed reboot. Ironic still does, to deploy.",
    "preprovisioningNetworkDataName": "It is used in place of a missing networkData, and the agent does not get it.",
    "customDeploy": "Ironyard does not provision while it is set.",
}


@dataclass(frozen=True)
class Inputs:
    """What the controller has read besides the resource."""

    credentials: tuple[str, str] | None = field(default=None, repr=False)
    credentials_version: str = ""
    credentials_problem: str = ""
    # Read only when a provision is due: user_data, network_data and meta_data.
    config_drive: Json | None = field(default=None, repr=False)
    config_drive_problem: str = ""
    control_plane: bool | None = None


def _object(text: str | None) -> Json:
    try:
        value = json.loads(text or "")
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def _deployment_in(part: object) -> Json | None:
    found = {key: part.get(key) for key in ("image", "customDeploy")} if isinstance(part, dict) else {}
    return {k: v for k, v in found.items() if isinstance(v, dict) and (v.get("url") or v.get("method"))} or None


class BareMetalHost:
    def __init__(self, document: Json) -> None:
        self.document = document
        self.metadata: Json = document["metadata"]
        self.spec: Json = document.get("spec") or {}
        self.status: Json = document.get("status") or {}
        self.namespace, self.name, self.uid = (self.metadata[key] for key in ("namespace", "name", "uid"))
        self.labels: dict[str, str] = self.metadata.get("labels") or {}
        self.annotations: dict[str, str] = self.metadata.get("annotations") or {}
        self.finalizers: list[str] = self.metadata.get("finalizers") or []
        self.deleting = "deletionTimestamp" in self.metadata
        self.bmc: Json = self.spec.get("bmc") or {}
        self.online = bool(self.spec.get("online"))
        self.external = bool(self.spec.get("externallyProvisioned"))
        self.cleans = self.spec.get("automatedCleaningMode") != "disabled"

    @cached_property
    def known_status(self) -> Json:
        """A resource that was moved here has its status in an annotation."""
        return self.status if self.status.get("lastUpdated") else _object(self.annotations.get(STATUS)) or self.status

    @property
    def known_state(self) -> str:
        return self._known("state")

    @property
    def known_node(self) -> str:
        return self._known("ID")

    def _known(self, key: str) -> str:
        provisioning = self.known_status.get("provisioning")
        return str(provisioning.get(key) or "") if isinstance(provisioning, dict) else ""

    @property
    def published_state(self) -> str:
        return (self.status.get("provisioning") or {}).get("state", "")

    @property
    def has_bmc(self) -> bool:
        return bool(self.bmc.get("address") or self.bmc.get("credentialsName"))

    @property
    def deployment(self) -> Json | None:
        """What it wants on the disks, in the form of `status.provisioning`."""
        return _deployment_in(self.spec)

    @property
    def known_deployment(self) -> Json | None:
        """What its status says is there."""
        return _deployment_in(self.known_status.get("provisioning"))

    @property
    def inspects(self) -> bool:
        return "disabled" not in (self.annotations.get(INSPECT), self.spec.get("inspectionMode"))

    def options_of(self, annotation: str) -> Json:
        return _object(self.annotations.get(annotation))

    def reboots(self, *, running: bool) -> dict[str, Json]:
        """The reboot annotations that apply, with their options."""
        found = {key: self.options_of(key) for key in self.annotations if key.partition("/")[0] == REBOOT}
        return {key: options for key, options in found.items() if running or options.get("force") is True}

    @property
    def unheeded(self) -> list[str]:
        """Each thing that it asks for and does not get."""
        fields = [key for key, value in sorted(self.spec.items()) if value and key not in _ACTED_ON]
        fields += ["image.ociAuthSecretName"] if (self.spec.get("image") or {}).get("ociAuthSecretName") else []
        remarks = [f"spec.{key}: {_PARTLY.get(key, 'Ironyard does not act on it.')}" for key in fields]
        details = f"{INSPECT}/hardwaredetails"
        return remarks + ([f"{details}: Ironyard does not act on it."] if details in self.annotations else [])


def same_deployment(one: Json | None, other: Json | None) -> bool:
    """A changed checksum or format is the same deployment."""

    def essence(deployment: Json | None) -> tuple[Any, Any]:
        return (deployment or {}).get("image", {}).get("url"), (deployment or {}).get("customDeploy", {}).get("method")

    return essence(one) == essence(other)
