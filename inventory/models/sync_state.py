"""What the Metal3 controller remembers of a BareMetalHost between reconciles, and how that is stored."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Self, TypedDict

from django.db import models


class LastHost(TypedDict):
    """What was last known of a resource's host: its BMC's identity, whether it ran a system, and its protection."""

    bmc: str | None
    ran: bool
    protected: bool


def _key(name: str) -> dict[str, str]:
    return {"key": name}


@dataclass(slots=True, kw_only=True)
class SyncState:
    """The controller's memory of one resource. Much of it decides whether a machine may be erased or powered off.

    Each field is stored under its JSON key, which is in databases and backups and so never changes. A key that is
    absent means the field's default.
    """

    # The first sync has decided what on the disks is the resource's own.
    first_sync_done: bool = field(default=False, metadata=_key("met"))
    # The resource's status describes this very machine, so what it says is on the disks can be believed.
    status_trusted: bool = field(default=False, metadata=_key("vouched"))
    # The resource had another machine before, of which its status may still speak.
    machine_replaced: bool = field(default=False, metadata=_key("other machine"))
    # The status said `available` at the first sync, so the host is prepared without an erasure.
    was_available: bool = field(default=False, metadata=_key("was free"))
    # The `KnownStatus` from before Ironyard wrote to the status. The first sync empties it. None means that none was
    # ever recorded, as for a link from an earlier release.
    prior_status: dict[str, Any] | None = field(default=None, metadata=_key("prior status"))
    # The prior status came from the middle of a preparation, so the host may be one that was available.
    status_overwritten: bool = field(default=False, metadata=_key("status overwritten"))
    # The host as it last was, for when it is forgotten and the resource creates it again.
    last_host: LastHost | None = field(default=None, metadata=_key("host"))

    # The last `metadata.generation`. A lower one means that the management cluster was restored from a backup.
    generation: int = field(default=0, metadata=_key("generation"))
    # The generation went down, and no person has confirmed the spec since.
    rolled_back: bool = field(default=False, metadata=_key("rolled back"))
    # `spec.online` has been true once. Until then, a host that was found running is not powered off.
    was_online: bool = field(default=False, metadata=_key("online"))
    # The last value of `spec.externallyProvisioned`.
    externally_provisioned: bool = field(default=False, metadata=_key("external"))
    # The host's optional fields that the spec last set. One that leaves the spec goes back to its default.
    fields_from_spec: list[str] = field(default_factory=list, metadata=_key("said"))
    # How often the BMC's credentials have changed. It is hashed into a stored intent, where None and 0 differ.
    credential_changes: int | None = field(default=None, metadata=_key("credentials_changed"))
    # The retry annotation was seen on an idle host, and takes effect once the annotation is gone.
    retry_pending: bool = field(default=False, metadata=_key("retry"))
    # The ISO time up to which the resource's own hardware is current. If empty, it has only what Ironyard published.
    hardware_as_of: str = field(default="", metadata=_key("hardware as of"))

    # The `spec.raid` that was last applied. It is empty if the volumes are unknown, and None until the status is read.
    applied_raid: dict[str, Any] | None = field(default=None, metadata=_key("raid"))
    # The URL that was last flashed to each component. It is None until the host's earlier operations are read.
    flashed: dict[str, str] | None = field(default=None, metadata=_key("flashed"))
    # The last UID and generation of the HostFirmwareSettings and the HostFirmwareComponents, by part.
    firmware_generations: dict[str, list[Any]] = field(default_factory=dict, metadata=_key("firmware generations"))
    # Why the last servicing failed or was refused.
    servicing_error: str = field(default="", metadata=_key("servicing error"))

    # The last value of each label. A label counts only when it changes, so that it undoes no later edit in Ironyard.
    ironic_label: str = field(default="", metadata=_key("ironyard/ironic"))
    group_label: str = field(default="", metadata=_key("ironyard/conductor-group"))
    domain_label: str = field(default="", metadata=_key("infrastructure.cluster.x-k8s.io/failure-domain"))
    # The value that Ironyard last wrote to the domain's label, which is no change when it comes back.
    written_domain_label: str | None = field(default=None, metadata=_key("own label"))
    # The id of the Ironic that had the host when the Ironic label changed, until the migration is requested.
    migrating_from: int | None = field(default=None, metadata=_key("leaving"))

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(**{each.name: stored[key] for each in fields(cls) if (key := each.metadata["key"]) in stored})

    def to_json(self) -> dict[str, Any]:
        values, defaults = asdict(self), asdict(SyncState())
        changed = (each for each in fields(self) if values[each.name] != defaults[each.name])
        return {each.metadata["key"]: values[each.name] for each in changed}


if TYPE_CHECKING:
    _JSONField = models.JSONField[SyncState, SyncState]
else:
    _JSONField = models.JSONField


class SyncStateField(_JSONField):
    """A JSON column that is read and written as a `SyncState`."""

    def __init__(self) -> None:
        super().__init__(default=SyncState)

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> SyncState | None:
        stored = super().from_db_value(value, expression, connection)
        return None if stored is None else SyncState.from_json(stored)

    def get_prep_value(self, value: SyncState) -> Any:
        return super().get_prep_value(value.to_json())

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj).to_json()

    def to_python(self, value: Any) -> SyncState:
        return value if isinstance(value, SyncState) else SyncState.from_json(value)

    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        """Describe a plain JSON column to migrations, which must not depend on today's `SyncState`."""
        return self.name, "django.db.models.JSONField", [], {"default": dict}

    def clone(self) -> Any:
        return models.JSONField(default=dict)
