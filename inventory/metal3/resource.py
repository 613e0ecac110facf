"""A read-only view of a BareMetalHost document, and the names of its annotations and labels."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from inventory.metal3.given_hardware import read_hardware
from inventory.metal3.hardware_details import mapping

Json = dict[str, Any]

FINALIZER = "baremetalhost.metal3.io"
PAUSED = "baremetalhost.metal3.io/paused"
DETACHED = "baremetalhost.metal3.io/detached"
STATUS = "baremetalhost.metal3.io/status"
REBOOT = "reboot.metal3.io"
INSPECT = "inspect.metal3.io"
HARDWARE_DETAILS = "inspect.metal3.io/hardwaredetails"
MOVED = "clusterctl.cluster.x-k8s.io/delete-for-move"
CURRENT_IRONIC = "ironyard/current-ironic"
HOST_ID = "ironyard/host"
RETRY = "ironyard/retry"
SKIP_CHECKS = "ironyard/skip-checks"
SITE_LABEL = "ironyard/site"
IRONIC_LABEL = "ironyard/ironic"
GROUP_LABEL = "ironyard/conductor-group"
DOMAIN_LABEL = "infrastructure.cluster.x-k8s.io/failure-domain"
CLUSTER_LABEL = "cluster.x-k8s.io/cluster-name"

# The states in which a machine runs a system, and those in which it may.
RUNNING_STATES = ("provisioned", "externally provisioned")
BUSY_STATES = ("provisioning", "deprovisioning")
# The states that say what is on the disks. Any other may have replaced `available`.
TELLING_STATES = ("available", *RUNNING_STATES, *BUSY_STATES)
_ACTED_ON = {
    *("automatedCleaningMode", "bmc", "bootMACAddress", "bootMode", "consumerRef", "description"),
    *("externallyProvisioned", "image", "inspectionMode", "metaData", "networkData", "online", "rootDeviceHints"),
    *("architecture", "hardwareProfile", "preprovisioningNetworkDataName", "raid", "userData"),
}
# A hardware profile is no more than default root device hints.
_PROFILES: dict[str, Json] = {
    "unknown": {"deviceName": "/dev/sda"},
    "libvirt": {"deviceName": "/dev/vda"},
    "openstack": {"deviceName": "/dev/vdb"},
    "dell": {"hctl": "0:0:0:0"},
    "dell-raid": {"hctl": "0:2:0:0"},
    "empty": {},
}
_PARTLY = {
    "disablePowerOff": "Ironyard sends no power-off, not even for a keyed reboot. Ironic still does, to deploy.",
    "customDeploy": "Ironyard does not provision while it is set.",
    "firmware": "Ironyard does not act on it. Use the host's HostFirmwareSettings.",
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
    # None if it was not read, and empty if the resource gives none.
    agent_network_data: Json | None = field(default=None, repr=False)
    agent_network_problem: str = ""
    control_plane: bool | None = None
    # Its HostFirmwareSettings, HostFirmwareComponents and HostUpdatePolicy, by kind, and the kinds that are forbidden.
    firmware: dict[str, Json] = field(default_factory=dict, repr=False)
    unreadable: frozenset[str] = frozenset()


@dataclass(frozen=True)
class KnownStatus:
    """What a status says of the machine: its state, its node's UUID and what is on its disks."""

    state: str
    node: str
    deployment: Json | None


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
        self.agent_network_secret = str(self.spec.get("preprovisioningNetworkDataName") or "")[:253]
        self.raid = mapping(self.spec.get("raid"))
        self.online = bool(self.spec.get("online"))
        self.external = bool(self.spec.get("externallyProvisioned"))
        self.cleans = self.spec.get("automatedCleaningMode") != "disabled"

    @cached_property
    def whole_status(self) -> Json:
        """Return the status, which a resource that was moved here carries in an annotation."""
        return self.status if self.status.get("lastUpdated") else _object(self.annotations.get(STATUS)) or self.status

    @cached_property
    def known(self) -> KnownStatus:
        """Return what the present status says. Ironyard may have written it, so decisions use `known_status`."""
        provisioning = self.whole_status.get("provisioning")
        said = provisioning if isinstance(provisioning, dict) else {}
        state, node = str(said.get("state") or ""), str(said.get("ID") or "")
        # Older operators had another name for a free host.
        return KnownStatus("available" if state == "ready" else state, node, _deployment_in(said))

    @property
    def published_state(self) -> str:
        return (self.status.get("provisioning") or {}).get("state", "")

    @property
    def has_bmc(self) -> bool:
        return bool(self.bmc.get("address") or self.bmc.get("credentialsName"))

    @property
    def deployment(self) -> Json | None:
        """Return what the spec wants on the disks, in the form of `status.provisioning`."""
        return _deployment_in(self.spec)

    @property
    def inspects(self) -> bool:
        return "disabled" not in (self.annotations.get(INSPECT), self.spec.get("inspectionMode"))

    @property
    def hardware_profile(self) -> str:
        """Return the profile's name. One that a baremetal-operator has put in the status outranks the spec's."""
        return str(self.whole_status.get("hardwareProfile") or self.spec.get("hardwareProfile") or "")

    @property
    def default_root_device(self) -> Json:
        """Return Metal3's default root device hints. Ironic's default is the smallest disk, which may be another."""
        if mapping(mapping(self.whole_status.get("provisioning")).get("raid")).get("softwareRAIDVolumes"):
            # The usual disk is a member of an array.
            return {}
        usual = "libvirt" if str(self.bmc.get("address")).startswith("libvirt") else "unknown"
        return dict(_PROFILES.get(self.hardware_profile, _PROFILES[usual]))

    @property
    def given_hardware(self) -> Json | None:
        """Return the hardware that the annotation gives, or None if that is absent or invalid."""
        with suppress(KeyError, ValueError):
            return read_hardware(self.annotations[HARDWARE_DETAILS] or "{}")
        return None

    def options_of(self, annotation: str) -> Json:
        return _object(self.annotations.get(annotation))

    def reboots(self, *, running: bool) -> dict[str, Json]:
        """Return the reboot annotations that apply, with their options."""
        found = {key: self.options_of(key) for key in self.annotations if key.partition("/")[0] == REBOOT}
        return {key: options for key, options in found.items() if running or options.get("force") is True}

    @property
    def unsupported(self) -> list[str]:
        """Return a remark for each thing that the resource asks for and Ironyard does not do."""
        fields = [key for key, value in sorted(self.spec.items()) if value and key not in _ACTED_ON]
        fields += ["image.ociAuthSecretName"] if (self.spec.get("image") or {}).get("ociAuthSecretName") else []
        remarks = [f"spec.{key}: {_PARTLY.get(key, 'Ironyard does not act on it.')}" for key in fields]
        if self.hardware_profile not in ("", *_PROFILES):
            remarks.append(f"spec.hardwareProfile: There is no such profile. Use one of {', '.join(_PROFILES)}.")
        try:
            read_hardware(self.annotations.get(HARDWARE_DETAILS) or "{}")
        except ValueError as fault:
            remarks.append(f"{HARDWARE_DETAILS}: It is not used, because {fault}.")
        return remarks


def same_deployment(one: Json | None, other: Json | None) -> bool:
    """Return whether two deployments have the same image URL and method. Checksum and format do not count."""

    def essence(deployment: Json | None) -> tuple[Any, Any]:
        return (deployment or {}).get("image", {}).get("url"), (deployment or {}).get("customDeploy", {}).get("method")

    return essence(one) == essence(other)
