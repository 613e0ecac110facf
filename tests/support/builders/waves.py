"""A rollout of one wave as rows alone, moved by hand as its workflow would move it."""

from datetime import timedelta

from django.utils import timezone

from inventory.models import Batch, Host, Ironic, Rollout, RolloutHost, Wave
from inventory.policy.access import SYSTEM
from inventory.services.batches.batch_requests import item_for, open_batch
from tests.support.builders.by_hand import dispatch


def keep_fresh():
    """No reading of an Ironic grows old, however slowly the test runs."""
    Ironic.objects.update(last_seen=timezone.now() + timedelta(hours=1))


def serving(records, names, **fields):
    ironic = Ironic.objects.filter(name="ams-1").first() or records.ironic("ams-1")
    hosts = [records.host(name, state="provisioned", ironic=ironic, **fields) for name in names]
    Host.objects.filter(name__in=list(names)).update(power="on")
    keep_fresh()
    return hosts


def change(name, /, **fields):
    Host.objects.filter(name=name).update(**fields)


def wave_of(hosts, kind="power", params=None, *, wave=(), http_check=(), **options):
    params = {"action": "reboot"} if params is None else params
    sites = sorted({host.site_id for host in hosts})
    rollout = Rollout(kind=kind, params=params, state="running", site_ids=sites, actor="ann", **options)
    rollout.http_check = dict(http_check)
    rollout.save()
    made = Wave.objects.create(rollout=rollout, number=1, name="wave", **dict(wave))
    for host in hosts:
        RolloutHost.objects.create(rollout=rollout, wave=made, host=host, subject_id=host.pk, subject_name=host.name)
    batch = Batch(kind=kind, params=params, concurrency=rollout.max_unavailable, wave=made, actor="ann")
    open_batch(SYSTEM, batch, [item_for(host) for host in hosts])
    return made


def at_stage(wave, stage):
    return "".join(wave.hosts.filter(stage=stage).order_by("pk").values_list("subject_name", flat=True))


def move(wave, name, /, **fields):
    wave.hosts.filter(subject_name=name).update(**fields)


def drain(wave):
    wave.hosts.filter(stage="draining").update(stage="operating")
    dispatch()
