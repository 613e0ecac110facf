"""Warm copies as rows, and their nodes as an Ironic would list them."""

from inventory.models import CopyState, Host, HostArchive, WarmCopy
from inventory.nodes.node_fields import COPY_MARK, STAMP, WARM_COPY
from inventory.policy.moves.warm_copies import source_digest


def copy_row(host, state=CopyState.BUILT, **fields):
    HostArchive.objects.get_or_create(host=host)
    digest = Host.objects.values_list(source_digest(), flat=True).get(pk=host.pk)
    known = {"ironic": host.ironic.standby, "node_uuid": host.node_uuid, "epoch": host.epoch + 1, "digest": digest}
    return WarmCopy.objects.create(host=host, state=state, provision_state="active", conductor="one", **known | fields)


def copy_node(copy, **fields):
    return {
        "uuid": str(copy.node_uuid),
        "name": copy.host.name,
        "driver": "redfish",
        "driver_info": {},
        "instance_info": {},
        "instance_uuid": None,
        "provision_state": "active",
        "power_state": None,
        "maintenance": True,
        "maintenance_reason": WARM_COPY,
        "fault": None,
        "protected": False,
        "conductor": "one",
        "extra": {STAMP: {"host": str(copy.host_id), "epoch": copy.epoch, COPY_MARK: True}},
    } | fields
