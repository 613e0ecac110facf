"""These are the checks of a deployment that need only Ironyard's records, so a request and its dialog make them too."""

from functools import cached_property
from typing import Any

from inventory.base.errors import InvalidInput
from inventory.machine.hardware import reporter_of
from inventory.machine.infiniband import port_mac
from inventory.machine.root_device import ironic_hints
from inventory.models import Host, HostArchive, HostState, ImageFormat
from inventory.nodes.node_fields import Node
from inventory.preflight.findings import HOW_TO_OVERRIDE, PREFLIGHT_FAILED, Finding, not_checked
from inventory.preflight.hint_matching import Disk
from inventory.preflight.network_data import check_network_data
from inventory.preflight.root_disk import RootDisk, choose_root_disk
from inventory.preflight.software_raid import root_disk_on_software_raid

# With any other deploy interface, the agent writes the image, or the node is deployed through `direct`.
_WRITES_BY_ITS_OWN_RULES = "ansible"
_DISK_TEXTS = ("model", "vendor", "serial", "wwn", "wwn_with_extension", "wwn_vendor_extension", "hctl", "by_path")


class Records:
    """What Ironyard has recorded of one host. Without a fresh reading of its node, the snapshot stands in for it."""

    def __init__(self, host: Host, node: Node | None = None, archive: HostArchive | None = None) -> None:
        self._host = host
        self._archive = archive or HostArchive.objects.filter(host=host).first() or HostArchive()
        self._node = node or self._archive.snapshot.get("node") or {}
        # A BMC lists drives and not the volumes that Linux sees, and may leave out the NICs on cards.
        self._agents_hardware = self._archive.latest_hardware.get("agent") or {}

    @property
    def other_deploy_interface(self) -> str | None:
        """Return the node's deploy interface if that has its own rules for images and disks, or else None."""
        interface = self._node.get("deploy_interface")
        return interface if interface == _WRITES_BY_ITS_OWN_RULES else None

    def root_disk(self, root_device: dict[str, Any]) -> RootDisk:
        if interface := self.other_deploy_interface:
            return RootDisk(not_checked(f"which disk will be written, because the deploy interface is {interface}."))
        hints = ironic_hints(root_device) or self.nodes_hints
        on_raid = None if self._hides_disks else root_disk_on_software_raid(hints, self.disks, self._node)
        if on_raid and not (on_raid.finding.error_code and self._was_written_by(root_device)):
            return on_raid
        chosen = choose_root_disk(hints, self.disks, self._why_disks_are_unknown())
        if chosen.finding.error_code and self._was_written_by(root_device):
            # A running host cannot be inspected, so its deployment is newer than what is known of its disks.
            why = "the hints match no inspected disk, and yet the running system was written by them."
            return RootDisk(not_checked(f"which disk will be written, because {why}"))
        return chosen

    @property
    def _running(self) -> dict[str, Any]:
        return self._archive.deployment if self._host.state == HostState.PROVISIONED else {}

    def _was_written_by(self, root_device: dict[str, Any]) -> bool:
        """Return whether the running system was written with these hints.

        An adopted system has no format on record, and a live ISO is written to no disk.
        """
        written = self._running.get("format") not in (None, ImageFormat.LIVE_ISO)
        return written and bool(root_device) and self._running.get("root_device") == root_device

    @property
    def nodes_hints(self) -> dict[str, Any]:
        """Return the node's own root device hints, which the agent falls back on when a deployment has none."""
        hints = (self._node.get("properties") or {}).get("root_device")
        return hints if isinstance(hints, dict) else {}

    def network_data(self, config_drive: dict[str, Any] | None) -> list[Finding]:
        if not config_drive or not (data := config_drive.get("network_data")):
            return []
        in_use = (self._running.get("config_drive") or {}).get("network_data") == data
        return check_network_data(data, config_drive.get("user_data"), self.macs(), in_use=in_use)

    @property
    def nics(self) -> list[dict[str, Any]]:
        return self._agents_hardware.get("nics") or (self._host.hardware or {}).get("nics") or []

    def macs(self) -> set[str]:
        """Return all of the machine's MACs, or none if the agent has not listed its NICs."""
        if not self._agents_hardware.get("nics"):
            return set()
        nics = [nic for hardware in self._archive.latest_hardware.values() for nic in hardware["nics"]]
        reported = (nic["mac"] or port_mac(nic.get("infiniband_address") or "") for nic in nics)
        return {mac for mac in (*reported, *self._host.macs, self._host.boot_mac) if mac}

    @property
    def _hides_disks(self) -> bool:
        return bool((self._node.get("properties") or {}).get("skip_block_devices"))

    def _why_disks_are_unknown(self) -> str:
        if not self.disks:
            return "no inspection by the agent has listed the disks"
        if self._node.get("target_raid_config") or self._node.get("raid_config"):
            return "the node's RAID configuration may have changed the disks since they were inspected"
        if self._hides_disks:
            return "the node's skip_block_devices hides disks from the agent"
        return ""

    @cached_property
    def disks(self) -> list[Disk]:
        """Return the inspected disks with the agent's keys. An unknown value is left out, and an absent one is None."""
        disks, report = self._agents_hardware.get("disks", []), self._archive.inventory or {}
        if not disks or not all(disk["name"] and disk["size_bytes"] for disk in disks):
            return []
        # The normal form drops placeholder serial numbers and a WWN's extension, which hints can match.
        as_reported = report["inventory"].get("disks") or [] if reporter_of(report) == "agent" else []
        by_name = {str(disk.get("name")): disk for disk in as_reported if isinstance(disk, dict)}
        return [_with_agents_keys(disk, by_name.get(disk["name"], {})) for disk in disks]


def _with_agents_keys(disk: Disk, reported: Disk) -> Disk:
    known = {key: value for key, value in disk.items() if value is not None} | {"size": disk["size_bytes"]}
    return known | {key: reported[key] for key in _DISK_TEXTS if isinstance(reported.get(key, ()), str | None)}


def refuse_foreseen_failure(host: Host, deployment: dict[str, Any], archive: HostArchive | None = None) -> None:
    if deployment["format"] == ImageFormat.LIVE_ISO:
        return
    records = Records(host, archive=archive)
    findings = {
        "params.root_device": [records.root_disk(deployment["root_device"]).finding],
        "params.network_data": records.network_data(deployment["config_drive"]),
    }
    errors = {
        field: [finding.text, HOW_TO_OVERRIDE]
        for field, found in findings.items()
        for finding in found
        if finding.error_code
    }
    if errors:
        raise InvalidInput(errors, code=PREFLIGHT_FAILED)
