"""A fleet with every kind of trouble at once."""

from datetime import timedelta
from uuid import uuid4

from django.utils import timezone

from inventory.models import Drift, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.failover import standby_readiness
from inventory.services.ironics import ironic_records, ironic_status
from inventory.services.operations import operation_requests, progress
from tests.support.builders import fleet

MARKUP = "<img src=x onerror=alert(1)>"
DRIVERS = {"redfish": {"boot": ["redfish-virtual-media"], "deploy": ["direct", "ramdisk"]}}


def answering_ironic(name, site, groups=("",)):
    ironic = fleet.make_ironic(name, site)
    conductors = [
        {"hostname": f"conductor-{place}", "conductor_group": group, "alive": True, "drivers": ["redfish"]}
        for place, group in enumerate(groups)
    ]
    ironic_status.record_answer(ironic, "1.96", DRIVERS, conductors)
    ironic.refresh_from_db()
    return ironic


def host_in(ironic, name, given=None, **observed):
    observed = {"state": "provisioned", "ironic": ironic, "node_uuid": uuid4(), "power": "on"} | observed
    return fleet.make_host(name, ironic.site.name, {"failure_domain": "rack-1"} | (given or {}), **observed)


def troubled_site(site="ams", words=MARKUP):
    """Its first Ironic is down, and waits to be failed over. `words` are whatever an Ironic or a BMC said."""
    first, _ = (answering_ironic(f"{site}-{number}", site) for number in (1, 2))
    ironic_records.edit_ironic(SYSTEM, first.name, {"standby": f"{site}-2"})
    host = host_in(first, f"{site}-web", health="Critical", fault=words)
    host_in(first, f"{site}-db", {"failure_domain": "rack-2"}, bmc_password_sealed="")
    host_in(first, f"{site}-edge", {"conductor_group": "edge"}, state="failed")
    host_in(first, f"{site}-theirs", managed=False)
    fleet.fail_at(fleet.ask("inspect", host_in(first, f"{site}-spare", state="available")), "inspect", words)
    Drift.objects.create(ironic=first, node_uuid=host.node_uuid, kind="changed", host=host, detail=words)
    Tombstone.objects.create(ironic=first, node_uuid=uuid4(), host_id=uuid4(), host_name=f"{site}-old", epoch=1)
    standby_readiness.refresh_assessment(first)
    silent = timezone.now() - timedelta(minutes=12)
    fleet.observe_ironic(first.name, status="down", status_detail=words, failing_since=silent, last_seen=silent)
    failover = operation_requests.request_operation(SYSTEM, {"kind": "failover", "ironic": first.name})
    progress.wait_for_person(fleet.run_steps(failover, until="fence").pk, "fence", f"Confirm that {first} is stopped.")
    return host, failover
