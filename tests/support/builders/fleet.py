"""Test data, made through the services. No Ironic is involved: what would be observed is set directly."""

from django.db import transaction
from django.utils import timezone

from inventory import events
from inventory.models import Ironic, Site
from inventory.policy.access import SYSTEM
from inventory.services import images, sites
from inventory.services.hosts import host_records
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests, progress
from inventory.services.scheduling import admission

BMC_PASSWORD = "marker-bmc-password"
REDFISH = {"redfish": {"boot": ["redfish-virtual-media", "ipxe"]}}


def make_site(name="ams"):
    return Site.objects.filter(name=name).first() or sites.create_site(SYSTEM, {"name": name})


def make_ironic(name="ams-1", site="ams"):
    make_site(site)
    ironic_records.create_ironic(SYSTEM, {"name": name, "site": site, "url": f"http://127.0.0.1:1/{name}"})
    return observe_ironic(name, status="up", last_seen=timezone.now(), drivers=REDFISH, down_after_seconds=3600)


@transaction.atomic
def observe_ironic(name, **observed):
    Ironic.objects.filter(name=name).update(**observed)
    ironic = Ironic.objects.get(name=name)
    events.record(SYSTEM, "updated", ironic)
    return ironic


def make_image(name="debian-13"):
    image = {"name": name, "url": f"http://127.0.0.1:1/{name}.qcow2", "checksum": "a" * 64, "format": "qcow2"}
    return images.create_image(SYSTEM, image)


def make_host(name="web-1", site="ams", given=None, **observed):
    make_site(site)
    bmc = {
        "bmc_address": f"redfish-virtualmedia://127.0.0.1:1/redfish/v1/Systems/{name}",
        "bmc_username": "root",
        "bmc_password": BMC_PASSWORD,
    }
    host = host_records.create_host(SYSTEM, {"name": name, "site": site, **bmc, **(given or {})})
    return observe_host(host, **observed) if observed else host


@transaction.atomic
def observe_host(host, **observed):
    host = host_records.lock_host(host.pk)
    for field, value in observed.items():
        setattr(host, field, value)
    host_records.save_host(SYSTEM, host)
    return host


def ask(kind, host, **params):
    return operation_requests.request_operation(SYSTEM, {"kind": kind, "host": str(host.pk), "params": params})


def run_steps(operation, until=None):
    """Admit it and finish its steps. The step named `until` is left running."""
    admission.admit_queued()
    for step in operation.steps.filter(undo=False):
        if progress.begin_attempt(operation.pk, step.name):
            if step.name == until:
                break
            progress.finish_step(operation.pk, step.name, "", {})
    operation.refresh_from_db()
    return operation


def fail_at(operation, step, detail="The BMC refused the password."):
    run_steps(operation, until=step)
    progress.fail_step(operation.pk, step, "ironic_refused", detail)
    for undo in progress.begin_rollback(operation.pk, "failed", "ironic_refused", detail):
        progress.begin_attempt(operation.pk, undo)
        progress.finish_step(operation.pk, undo, "", {})
    return progress.end_operation(operation.pk)


def waiting_failover():
    """Of ams-1 to ams-2, until someone confirms."""
    make_ironic("ams-1")
    request = {"kind": "failover", "ironic": "ams-1", "params": {"target": make_ironic("ams-2").name}}
    operation = run_steps(operation_requests.request_operation(SYSTEM, request), until="fence")
    progress.wait_for_person(operation.pk, "fence", "Confirm that ams-1 is stopped.")
    return operation
