"""The observer's only writes: to our stale copies, and to nodes that we manage. None is held up by a limit."""

import logging
from contextlib import suppress

from django.db.models import Exists, OuterRef, QuerySet

from inventory import node_states
from inventory.errors import IronyardError, OperationOver
from inventory.models import DriftKind, Host, Ironic, IronicStatus, Operation, OperationState, Tombstone
from inventory.models.hosts import EDITED
from inventory.nodes import HELD, MOVING, Node, in_maintenance_for, tampering
from inventory.pause import is_paused, uncompared_ironics
from inventory.prepared import Prepared
from inventory.services.hosts import BMC_FAILED, EDIT_REFUSED, record_edit_outcome
from inventory.services.ownership import open_tombstones
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Busy, IronicError, Refused, Unavailable
from workflows.ironic.node_settings import push_settings
from workflows.ironic.stale_copies import fence_stale_copy, needs_fencing, remove_stale_copy

logger = logging.getLogger(__name__)

FENCING_FIELDS = ("uuid", "provision_state", "maintenance", "fault", "extra")
# With more unfenced copies than this, one listing is quicker than fetching each.
FEW = 3


def _idle_hosts() -> QuerySet[Host]:
    """An open operation looks after its host's node itself."""
    idle = Host.objects.filter(managed=True, operation=None, ironic__status=IronicStatus.UP)
    return idle.exclude(drift__kind=DriftKind.MISSING)


def _edited_hosts() -> QuerySet[Host]:
    return _idle_hosts().filter(EDITED).exclude(error_code=EDIT_REFUSED)


def _hosts_to_release() -> QuerySet[Host]:
    """Held after a passive failover, or left so by a move that was cut short. No other node can act on them now."""
    dangerous = Tombstone.objects.filter(cleared_at=None, fenced_at=None, abandoned=False)
    alone = _idle_hosts().exclude(pk__in=dangerous.values("host_id")).exclude(drift__kind=DriftKind.DUPLICATE)
    return alone.filter(maintenance=True, maintenance_reason__in=(HELD, MOVING))


def _stale_copies() -> QuerySet[Tombstone]:
    """A running migration has fenced its source, and deletes it in its next step."""
    migrations = Operation.objects.filter(kind="migrate", state=OperationState.RUNNING, committed=True)
    its_own = migrations.filter(host=OuterRef("host_id"), ironic=OuterRef("ironic"))
    return Tombstone.objects.filter(~Exists(its_own), cleared_at=None)


_with_chores = Prepared(
    lambda: (
        _stale_copies()
        .values_list("ironic")
        .union(_edited_hosts().values_list("ironic"), _hosts_to_release().values_list("ironic"))
    )
)


def ironics_with_chores() -> set[int]:
    due = {ironic for (ironic,) in _with_chores()}
    return due - uncompared_ironics() if due and not is_paused() else set()


def do_chores(ironic: Ironic) -> None:
    try:
        _fence_stale_copies(ironic)
        for tombstone in _stale_copies().filter(ironic=ironic).order_by("pk"):
            try:
                remove_stale_copy(_client_for_copy(ironic, tombstone, deleting=True), tombstone)
            except (Busy, Refused, OperationOver) as error:
                logger.info("The stale node of %s stays for now. %s", tombstone.host_name, error)
        for host in _hosts_to_release().filter(ironic=ironic):
            _release(ironic, host)
        for host in _edited_hosts().filter(ironic=ironic):
            _pass_on_edits(ironic, host)
    except IronicError as error:
        logger.debug("Chores wait. %s", error)


def _fence_stale_copies(ironic: Ironic) -> None:
    """An Ironic that returns acts on its old records within a minute, and first on nodes that were waiting."""
    client, tombstones = (
        IronicClient(ironic),
        list(_stale_copies().filter(ironic=ironic, fenced_at=None).order_by("pk")),
    )
    if len(tombstones) <= FEW:
        nodes = {str(each.node_uuid): client.find_node(each.node_uuid) for each in tombstones}
    else:
        nodes = dict(client.nodes(FENCING_FIELDS))
    copies = [
        (each, node) for each in tombstones if (node := nodes.get(str(each.node_uuid))) and needs_fencing(node, each)
    ]
    for tombstone, node in sorted(copies, key=lambda copy: copy[1]["provision_state"] not in node_states.WAITING):
        # A locked node must not keep the others unfenced. The next round comes back to it.
        with suppress(Busy, Refused, OperationOver):
            fence_stale_copy(_client_for_copy(ironic, tombstone, deleting=False), tombstone, node)


def _client_for_copy(ironic: Ironic, tombstone: Tombstone, *, deleting: bool) -> IronicClient:
    """A move back to this Ironic replaces the copy with a new node of the same UUID, which our write must not hit."""

    def require_not_replaced() -> None:
        returning = Host.objects.filter(
            pk=tombstone.host_id, operation__target=ironic, operation__new_epoch__gt=tombstone.epoch
        )
        if not open_tombstones(ironic).filter(pk=tombstone.pk).exists() or (deleting and returning.exists()):
            raise OperationOver("A move is replacing it.")

    return IronicClient(ironic, before_write=require_not_replaced)


def _client_for(ironic: Ironic, host: Host) -> IronicClient:
    def require_unchanged() -> None:
        if not _idle_hosts().filter(pk=host.pk, epoch=host.epoch, settings_edition=host.settings_edition).exists():
            raise OperationOver(f"{host} has changed.")

    return IronicClient(ironic, before_write=require_unchanged)


def _release(ironic: Ironic, host: Host) -> None:
    client = _client_for(ironic, host)
    with suppress(Busy, Refused, OperationOver):
        if (node := client.find_node(str(host.node_uuid))) and in_maintenance_for(node, host.maintenance_reason):
            client.clear_maintenance(node)


def _pass_on_edits(ironic: Ironic, host: Host) -> None:
    client = _client_for(ironic, host)
    try:
        if node := client.find_node(str(host.node_uuid)):
            if sign := tampering(node, host):
                raise IronyardError(f"Its node {sign}.")
            node = push_settings(client, host, node)
            record_edit_outcome(host, *(_try_bmc(client, node) if host.bmc_edited else ()))
    except (Busy, OperationOver):
        return
    except Unavailable:
        raise
    except (IronicError, IronyardError) as error:
        record_edit_outcome(host, EDIT_REFUSED, f"{ironic} did not take the latest edit. {error} Correct the host.")


def _try_bmc(client: IronicClient, node: Node) -> tuple[str, ...]:
    """One read with the new address or password, so that a mistake shows now and not in an outage."""
    try:
        client.get(f"/v1/nodes/{node['uuid']}/management/boot_device")
    except Busy:
        raise
    except IronicError as error:
        if "unsupported" not in str(error).lower():
            return (
                BMC_FAILED,
                f"The BMC could not be read after the latest edit. {error} Check its address and credentials.",
            )
    return ()
