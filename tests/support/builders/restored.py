"""A restored fleet whose Ironics are listed by hand, and read by the observer's own services."""

from django.utils import timezone

from inventory.models import Host, Ironic
from inventory.services.backup.restore_comparison import compare_after_restore
from inventory.services.backup.restores import begin_restore
from inventory.services.discovery.watched_hosts import WholeNode
from inventory.services.hosts import ownership
from inventory.services.observing.observations import begin_listing, record_listing
from tests.support.builders import fleet


def placed(name, ironic, state="provisioned", **observed):
    host = fleet.make_host(name, given={"failure_domain": "rack-7", "labels": {"role": "db"}})
    ownership.assign(host, ironic, "")
    kept = {field: getattr(host, field) for field in ("ironic", "node_uuid", "epoch", "last_epoch")}
    return fleet.observe_host(host, state=state, **kept, **observed)


def node_of(host, epoch, state="active", **fields):
    info = {"redfish_address": "https://127.0.0.1:1", "redfish_system_id": f"/redfish/v1/Systems/{host.name}"}
    return {
        "uuid": str(host.node_uuid or host.pk),
        "name": host.name,
        "driver": "redfish",
        "driver_info": info,
        "provision_state": state,
        "provision_updated_at": None,
        "power_state": "power on",
        "protected": False,
        "instance_info": {},
        "extra": {"ironyard": {"host": str(host.pk), "epoch": epoch}},
    } | fields


def restore_now():
    return begin_restore(timezone.now())


def answers(ironic, *nodes):
    Ironic.objects.filter(pk=ironic.pk).update(status="up")
    listing = begin_listing(Ironic.objects.get(pk=ironic.pk))
    listing.nodes = {node["uuid"]: node for node in nodes}
    listing.whole, listing.whole_is_fresh = {node["uuid"]: WholeNode(node) for node in nodes}, True
    record_listing(listing)
    compare_after_restore(listing)


def fresh(host):
    return Host.objects.get(pk=host.pk)
