"""Rollouts for the pages to show. No workflow runs: what it would write is set directly."""

from datetime import timedelta
from uuid import uuid4

from django.db import transaction
from django.utils import timezone

from inventory.models import Batch, BatchItem
from inventory.policy.access import SYSTEM
from inventory.services.rollouts.rollout_requests import request_rollout
from inventory.services.rollouts.rollout_rows import announce
from tests.support.builders import fleet

PASSED = [
    {"name": "power", "result": "passed", "detail": "Hosts that are on: 1."},
    {"name": "health", "result": "passed", "detail": "Hosts with no new or critical problem: 1."},
    {"name": "nodes", "result": "not_checked", "detail": "No running host is in a cluster with a kubeconfig."},
]


def racked_hosts(racks, each, ironic=None):
    ironic = ironic or fleet.make_ironic()
    up = {"state": "provisioned", "node_state": "active", "power": "on", "ironic": ironic}
    return [
        fleet.make_host(
            f"web-{rack}-{n}", ironic.site.name, {"failure_domain": f"rack-{rack}"}, node_uuid=uuid4(), **up
        )
        for rack in range(1, racks + 1)
        for n in range(1, each + 1)
    ]


def rolling_reboot(hosts, **options):
    request = {"kind": "power", "params": {"action": "reboot"}, "hosts": [str(host.pk) for host in hosts]}
    return request_rollout(SYSTEM, request | options)


def set_hosts(rollout, wave, state, **fields):
    rollout.hosts.filter(wave__number=wave).update(**{"state": state, "stage": "done"} | fields)


@transaction.atomic
def wait_at(rollout, wave, stage, waits_for, note="", gate=PASSED):
    began = timezone.now() - timedelta(minutes=5)
    rollout.waves.filter(number=wave).update(state="running", stage=stage, gate=gate, started_at=began)
    rollout.state, rollout.waits_for, rollout.note, rollout.started_at = "waiting", waits_for, note, began
    return announce(SYSTEM, "updated", rollout)


def after_canary(rollout):
    """Its canary has taken four minutes, and it waits for approval."""
    row, now = rollout.hosts.filter(wave__number=1).first(), timezone.now()
    operation = fleet.run_steps(fleet.ask(rollout.kind, row.host, **rollout.params))
    ended = {"state": "succeeded", "finished_at": now}
    batch = Batch.objects.create(kind=rollout.kind, wave=row.wave, site_ids=rollout.site_ids, concurrency=1, **ended)
    subject = {"host": row.host, "subject_id": row.subject_id, "subject_name": row.subject_name}
    BatchItem.objects.create(batch=batch, operation=operation, state="succeeded", **subject)
    set_hosts(rollout, 1, "succeeded", operation=operation, started_at=now - timedelta(minutes=4), returned_at=now)
    return wait_at(rollout, 1, "approval", "approval", "The canary has passed its gate. Approve it to go on.")
