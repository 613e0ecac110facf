"""The observer's only writes: deleting our stale copies, and passing edits on to nodes that we manage."""

import logging

from django.db.models import F, QuerySet

from inventory.errors import IronyardError, OperationOver
from inventory.models import DriftKind, Host, Ironic, IronicStatus, Tombstone
from inventory.services.hosts import EDIT_REFUSED, record_refused_edit
from inventory.services.ownership import open_tombstones
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Busy, IronicError, Refused, Unavailable
from workflows.ironic.node_settings import push_settings
from workflows.ironic.stale_copies import remove_stale_copy

logger = logging.getLogger(__name__)


def _edited_hosts() -> QuerySet[Host]:
    """An open operation passes the edits on itself."""
    idle = Host.objects.filter(managed=True, operation=None, ironic__status=IronicStatus.UP)
    idle = idle.exclude(drift__kind=DriftKind.MISSING)
    return idle.exclude(settings_edition=F("node_edition")).exclude(error_code=EDIT_REFUSED)


def ironics_with_chores() -> set[int]:
    buried = Tombstone.objects.filter(cleared_at=None).values_list("ironic", flat=True).distinct()
    return {*buried, *_edited_hosts().values_list("ironic", flat=True).distinct()}


def do_chores(ironic: Ironic) -> None:
    try:
        for tombstone in open_tombstones(ironic):
            try:
                remove_stale_copy(IronicClient(ironic), tombstone)
            except (Busy, Refused) as error:
                logger.info("The stale node of %s stays for now. %s", tombstone.host_name, error)
        for host in _edited_hosts().filter(ironic=ironic):
            _pass_on_edits(ironic, host)
    except Unavailable as error:
        logger.debug("Chores wait. %s", error)


def _pass_on_edits(ironic: Ironic, host: Host) -> None:
    def require_unchanged() -> None:
        same = {"pk": host.pk, "epoch": host.epoch, "settings_edition": host.settings_edition}
        if not _edited_hosts().filter(**same).exists():
            raise OperationOver(f"{host} has changed.")

    client = IronicClient(ironic, before_write=require_unchanged)
    try:
        if node := client.find_node(str(host.node_uuid)):
            push_settings(client, host, node)
    except (Busy, OperationOver):
        return
    except Unavailable:
        raise
    except (IronicError, IronyardError) as error:
        record_refused_edit(host, f"{ironic} did not take the latest edit. {error} Correct the host.")
