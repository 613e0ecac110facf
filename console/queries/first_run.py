"""The first-run guide leads from an empty installation to its first provisioned host."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Case, When
from django.urls import reverse
from django.utils import timezone

from console.queries.census import Census
from inventory.base.errors import Forbidden
from inventory.models import Host, HostState, Operation, OperationState, Restore, Role
from inventory.policy.access import Actor
from inventory.policy.actions import kinds_where
from inventory.services.images import visible_images

# The finished guide stays this long, so that whoever followed it sees the last tick.
FAREWELL = timedelta(minutes=10)
_PROGRESS = [HostState.PROVISIONED, HostState.AVAILABLE, HostState.FAILED, HostState.ENROLLED]


@dataclass(frozen=True)
class Stage:
    title: str
    detail: str
    done: bool
    label: str
    address: str
    opens_dialog: bool = True
    # The label and address of another way to the same end.
    other_way: tuple[str, str] | None = None
    # Why the viewer's role does not allow it.
    refusal: Forbidden | None = None


def stages(actor: Actor, census: Census) -> list[Stage]:
    """Return the guide's stages, or an empty list once the installation no longer needs the guide."""
    kinds = kinds_where(lambda action: action.takes_free_host)
    provisions = actor.visible(Operation.objects.filter(kind__in=kinds, state=OperationState.SUCCEEDED))
    first = provisions.order_by("created_at").values_list("finished_at", flat=True).first()
    running = census.fleet.by_state[HostState.PROVISIONED]
    if (timezone.now() - first > FAREWELL or running != 1) if first else running:
        return []
    furthest = Case(*(When(state=state, then=rank) for rank, state in enumerate(_PROGRESS)), default=len(_PROGRESS))
    host = actor.visible(Host.objects.filter(managed=True)).order_by(furthest, "created_at").first()
    # After a restore, a host that the guide would have cleaned may be running.
    if Restore.objects.exists():
        return []
    return [*_setting_up(actor, census, host), *_bringing_up(actor, host)]


def _setting_up(actor: Actor, census: Census, host: Host | None) -> list[Stage]:
    ironics = [row.ironic for row in census.ironics]
    answered = any(ironic.drivers for ironic in ironics)
    silent = ironics[0] if ironics and not answered else None
    return [
        Stage(
            "Add a site",
            "A site is a data centre.",
            bool(census.sites),
            "Add site",
            reverse("site-add"),
            refusal=actor.lacks(Role.ADMIN),
        ),
        Stage(
            "Connect its Ironic",
            "Ironyard tests the connection, and shows what it found.",
            answered,
            f"See the test of {silent}" if silent else "Add Ironic",
            reverse("ironic", args=[silent.name]) if silent else reverse("ironic-add"),
            opens_dialog=not silent,
            refusal=None if silent else actor.lacks_anywhere(Role.ADMIN),
        ),
        Stage(
            "Add an image",
            "The URL and checksum of a system to install.",
            visible_images(actor).exists(),
            "Add image",
            reverse("image-new"),
            opens_dialog=False,
            refusal=actor.lacks(Role.ADMIN),
        ),
        Stage(
            "Add a host",
            "Its BMC's address and credentials, typed in or from a file. The machine is not touched.",
            host is not None,
            "Add host",
            reverse("host-new"),
            opens_dialog=False,
            other_way=("Import a file", reverse("import-new")),
            refusal=actor.lacks_anywhere(Role.OPERATOR),
        ),
    ]


def _bringing_up(actor: Actor, host: Host | None) -> list[Stage]:
    def stage(kind: str, detail: str, done_in: list[HostState]) -> Stage:
        title, done = f"{kind.title()} it", bool(host and host.state in done_in)
        if not host:
            return Stage(title, detail, done, "", "")
        if host.operation_id:
            return Stage(title, detail, done, f"Follow {host}", reverse("operation", args=[host.operation_id]), False)
        address, refusal = reverse("host-action", args=[host.pk, kind]), actor.lacks(Role.OPERATOR, host.site)
        return Stage(title, detail, done, f"{kind.title()} {host}", address, refusal=refusal)

    return [
        stage("enroll", "Registers the host with an Ironic, and verifies its BMC.", _PROGRESS),
        stage("clean", "Erases its disks, and makes it available.", _PROGRESS[:2]),
        stage("provision", "Writes the image, and boots it.", _PROGRESS[:1]),
    ]
