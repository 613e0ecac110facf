"""The observer's only writes: to our stale copies, and to nodes that we manage. None is held up by a limit."""

import logging
from contextlib import suppress
from functools import cache

from django.db.models import Exists, OuterRef, QuerySet

from inventory.base.errors import IronyardError, OperationOver, WrongKey
from inventory.base.row_locks import try_lock_host
from inventory.models import OPEN_STATES, DriftKind, Host, Ironic, IronicStatus, Operation, OperationState, Tombstone
from inventory.models.hosts import EDITED
from inventory.nodes import node_states
from inventory.nodes.leftovers import leftovers
from inventory.nodes.node_fields import HELD, MOVING, WARM_COPY, Node, in_maintenance_for, is_stamped, tampering
from inventory.policy.actions import kinds_where
from inventory.policy.bmc_advice import ipmi_advice
from inventory.policy.drift import node_agrees
from inventory.policy.moves.bmc_fencing import open_bmc_failovers
from inventory.policy.restore_pause import is_paused, uncompared_ironics
from inventory.services.hosts.host_records import BMC_FAILED, EDIT_REFUSED, record_edit_outcome
from inventory.services.hosts.ownership import open_tombstones
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.copy_takeover import complete_if_copy
from workflows.ironic.errors import Busy, IronicError, Refused, Unavailable
from workflows.ironic.node_settings import push_settings
from workflows.ironic.stale_copies import fence_stale_copy, needs_fencing, remove_stale_copy

logger = logging.getLogger(__name__)

FENCING_FIELDS = ("uuid", "provision_state", "maintenance", "fault", "extra", "instance_uuid")
# With more unfenced copies than this, one listing is quicker than fetching each.
FEW = 3


def _idle_hosts() -> QuerySet[Host]:
    """Return the hosts that may be repaired. One with an open operation is left to that operation."""
    idle = Host.objects.filter(managed=True, operation=None, ironic__status=IronicStatus.UP)
    return idle.exclude(drift__kind=DriftKind.MISSING)


def _edited_hosts() -> QuerySet[Host]:
    edited = _idle_hosts().filter(EDITED).exclude(error_code=EDIT_REFUSED)
    return edited.exclude(ironic__in=open_bmc_failovers().values("ironic"))


def _hosts_to_release() -> QuerySet[Host]:
    """Return hosts held after a passive failover or an interrupted move, on which no other node can act now."""
    dangerous = Tombstone.objects.filter(cleared_at=None, fenced_at=None, abandoned=False)
    alone = _idle_hosts().exclude(pk__in=dangerous.values("host_id")).exclude(drift__kind=DriftKind.DUPLICATE)
    held = alone.filter(maintenance=True, maintenance_reason__in=(HELD, MOVING, WARM_COPY))
    return held.exclude(maintenance_reason=WARM_COPY, drift__kind=DriftKind.CHANGED)


def _hosts_with_leftovers() -> QuerySet[Host]:
    return _idle_hosts().filter(has_leftovers=True)


def _stale_copies() -> QuerySet[Tombstone]:
    """Return the tombstones to clear, except those of a running migration, which deletes its own, or an open drill."""
    kinds = kinds_where(lambda action: action.moves and action.needs_source)
    migrations = Operation.objects.filter(kind__in=kinds, state=OperationState.RUNNING, committed=True)
    its_own = migrations.filter(host=OuterRef("host_id"), ironic=OuterRef("ironic"))
    in_use = Operation.objects.filter(pk=OuterRef("drill"), state__in=OPEN_STATES)
    return Tombstone.objects.filter(~Exists(its_own), ~Exists(in_use), cleared_at=None)


@cache
def _ironics_due() -> QuerySet[Tombstone, tuple[int]]:
    """Build the query once, since that costs more than running it. Run only its copies, as it would keep its rows."""
    others = (hosts().values_list("ironic") for hosts in (_edited_hosts, _hosts_to_release, _hosts_with_leftovers))
    return _stale_copies().values_list("ironic").union(*others)


def ironics_with_repairs() -> set[int]:
    due = {ironic for (ironic,) in _ironics_due().all()}
    return due - uncompared_ironics() if due and not is_paused() else set()


def run_repairs(ironic: Ironic) -> None:
    try:
        _fence_stale_copies(ironic)
        for tombstone in _stale_copies().filter(ironic=ironic).order_by("pk"):
            try:
                remove_stale_copy(_client_for_copy(ironic, tombstone, deleting=True), tombstone)
            except (Busy, Refused, OperationOver) as error:
                logger.info("The stale node of %s stays for now. %s", tombstone.host_name, error)
        for host in _hosts_to_release().filter(ironic=ironic):
            _release(ironic, host)
        for host in _hosts_with_leftovers().filter(ironic=ironic):
            _remove_leftovers(ironic, host)
        for host in _edited_hosts().filter(ironic=ironic):
            # Recording the outcome would wait for an import that has the host locked.
            if try_lock_host(host.pk):
                _pass_on_edits(ironic, host)
    except IronicError as error:
        logger.debug("Repairs wait. %s", error)


def _fence_stale_copies(ironic: Ironic) -> None:
    """Fence the stale copies, waiting nodes first: an Ironic that returns acts on those first, and within a minute."""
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
    """Return a client that stops writing once a move back replaces the copy with a new node of the same UUID."""

    def require_not_replaced() -> None:
        returning = Host.objects.filter(
            pk=tombstone.host_id, operation__target=ironic, operation__new_epoch__gt=tombstone.epoch
        )
        if not open_tombstones(ironic).filter(pk=tombstone.pk).exists() or (deleting and returning.exists()):
            raise OperationOver("A move is replacing it.")

    return IronicClient(ironic, before_write=require_not_replaced)


def _client_for(ironic: Ironic, host: Host) -> IronicClient:
    def require_unchanged() -> None:
        if not _idle_hosts().filter(pk=host.pk, epoch=host.epoch, generation=host.generation).exists():
            raise OperationOver(f"{host} has changed.")

    return IronicClient(ironic, before_write=require_unchanged)


def _release(ironic: Ironic, host: Host) -> None:
    client = _client_for(ironic, host)
    # A copy that cannot be completed gets its error as a refused edit.
    with suppress(Busy, Refused, OperationOver, WrongKey):
        if (node := client.find_node(str(host.node_uuid))) and in_maintenance_for(node, host.maintenance_reason):
            if host.maintenance_reason == WARM_COPY:
                # A restored database can bring back a copy from before the host's last operations.
                if not is_stamped(node, host.pk, host.epoch) or not node_agrees(host.state, node["provision_state"]):
                    return
                complete_if_copy(client, host, node)
            client.clear_maintenance(node)


def _remove_leftovers(ironic: Ironic, host: Host) -> None:
    client = _client_for(ironic, host)
    with suppress(Busy, Refused, OperationOver):
        if (node := client.find_node(str(host.node_uuid))) and is_stamped(node, host.pk, host.epoch):
            client.patch_node(node, changes(node, leftovers(node, host.pk, host.state)))
        if try_lock_host(host.pk):
            Host.objects.filter(pk=host.pk).update(has_leftovers=False)


def _pass_on_edits(ironic: Ironic, host: Host) -> None:
    client = _client_for(ironic, host)
    try:
        if node := client.find_node(str(host.node_uuid)):
            node = complete_if_copy(client, host, node)
            if sign := tampering(node, host):
                raise IronyardError(f"Its node {sign}.")
            node = push_settings(client, host, node)
            record_edit_outcome(host, *(_try_bmc(client, host, node) if host.bmc_edited else ()))
    except (Busy, OperationOver):
        return
    except Unavailable:
        raise
    except (IronicError, IronyardError) as error:
        record_edit_outcome(host, EDIT_REFUSED, f"{ironic} did not take the latest edit. {error} Correct the host.")


def _try_bmc(client: IronicClient, host: Host, node: Node) -> tuple[str, ...]:
    """Read the BMC once with its new settings, so that a mistake shows now and not in an outage. Return any error."""
    try:
        client.baremetal.get_node_boot_device(node["uuid"])
    except Busy:
        raise
    except IronicError as error:
        if "unsupported" not in str(error).lower():
            advice = ipmi_advice(host) or "Check its address and credentials."
            return BMC_FAILED, f"The BMC could not be read after the latest edit. {error} {advice}"
    return ()
