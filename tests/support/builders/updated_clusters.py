"""Clusters whose machines have a record of what they run, and operations that end with no worker."""

from inventory.models import Batch, BatchItem, Cluster, Image, Machine, Operation, Rollout
from inventory.policy.access import SYSTEM
from inventory.policy.clusters import outdated, topology
from inventory.services.batches.batch_requests import open_batch
from inventory.services.clusters import cluster_records
from inventory.services.clusters.config_drives import config_drives
from inventory.services.clusters.membership import template_record
from inventory.services.hosts.deployments import store_deployment
from inventory.services.operations import progress
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation
from inventory.services.rollouts.places import claim
from tests.support.builders.shown_clusters import running

TEMPLATES = {
    "control_plane_user_data": "{{ host.name }} founder={{ machine.founder }}",
    "worker_user_data": "marker-template\njoin {{ variables.token }}",
    "variables": {"token": "marker-variable"},
}


def written(**fields):
    """A running cluster, as if this release had provisioned it. It needs free hosts."""
    cluster = running(**{"workers": 3, "boot_seconds": 0} | TEMPLATES | fields)
    cluster.hosts.update(image_name=cluster.image.name)
    Machine.objects.filter(host__cluster=cluster, host__role="control_plane", number=1).update(founder=True)
    for host, drive in config_drives(cluster, topology.hosts_of(cluster)).items():
        store_deployment(host, {"config_drive": drive})
        record = template_record(outdated.Wanted(cluster), host) | {
            "image_digest": outdated.image_digest(cluster.image)
        }
        Machine.objects.filter(host=host).update(**record)
    return cluster


def edit(**fields):
    return cluster_records.edit_cluster(SYSTEM, "edge", fields)


def new_image(name="os-2"):
    Image.objects.create(name=name, url=f"http://127.0.0.1/{name}", checksum="b" * 64, format="raw")
    return edit(image=name)


def states():
    """Each machine's state and causes, the control plane first."""
    cluster = Cluster.objects.get(name="edge")
    compared = outdated.compare_all(cluster, topology.hosts_of(cluster))
    return [" ".join((each.state or "none", *each.differences)) for each in compared.values()]


def deploy(operation, ends="succeeded"):
    """End an operation as if it had sent its call."""
    Operation.objects.filter(pk=operation.pk).update(state="running", epoch=operation.host.epoch)
    progress.commit_intent(str(operation.pk), "deploy", "rebuild", None, erases=True)
    close(SYSTEM, *locked_operation(operation.pk), ends)


def open_wave(wave):
    """Do what the workflow does, until the feed can give the wave's first host its operation."""
    rollout = wave.rollout
    Rollout.objects.filter(pk=rollout.pk).update(state="running")
    batch = Batch(kind=rollout.kind, params=rollout.params, wave=wave, concurrency=1, actor=rollout.actor)
    rows = wave.hosts.all()
    open_batch(SYSTEM, batch, [BatchItem(host=row.host, subject_id=row.subject_id, plan=row.plan) for row in rows])
    assert not claim(wave.pk).note
    rows.filter(stage="draining").update(stage="operating")
