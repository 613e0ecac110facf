"""A confirmation of a provision or a rebuild says which disk it writes, by the same check that can refuse it."""

from dataclasses import dataclass, field
from typing import Any

from inventory.models import Host, Image, ImageFormat
from inventory.policy.actions import ACTIONS
from inventory.preflight.findings import Finding, not_checked
from inventory.preflight.records import Records
from inventory.preflight.root_disk import RootDisk
from inventory.services.hosts.deployments import root_device_for, stored_deployment


@dataclass(frozen=True)
class WrittenDisk:
    choice: RootDisk
    # It is None where no hints take part.
    hints: dict[str, Any] | None = None
    disks: list[dict[str, Any]] = field(default_factory=list)

    @property
    def name(self) -> str | None:
        return self.choice.candidates[0]["name"] if len(self.choice.candidates) == 1 else None


def disk_to_write(host: Host, kind: str, params: dict[str, Any]) -> WrittenDisk:
    """Return the disk that the deployment would write. The params are as they were typed, and may be invalid."""
    if params.get("image") in Image.objects.filter(format=ImageFormat.LIVE_ISO).values_list("name", flat=True):
        return WrittenDisk(RootDisk(Finding("A live ISO runs from memory, so Ironic writes it to no disk.")))
    records = Records(host)
    hints = root_device_for(host, stored_deployment(host) if ACTIONS[kind].keeps_deployment else {}, params)
    disks = records.disks or (host.hardware or {}).get("disks", [])
    try:
        return WrittenDisk(records.root_disk(hints), hints or records.nodes_hints, disks)
    except (ValueError, AttributeError):
        why = "which disk will be written, because the root device hints are not valid."
        return WrittenDisk(RootDisk(not_checked(why)), disks=disks)
