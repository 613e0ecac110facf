"""Management clusters and their BareMetalHosts, as a controller would have recorded them."""

from uuid import uuid4

from django.db import transaction

from inventory.metal3 import links, management_clusters
from inventory.models import Ironic, ManagementCluster, Resource
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from tests.support.builders import fleet
from tests.support.metal3.resources import kubeconfig

TOKEN = "marker-token"


def make_management(name="mgmt", status="up", detail="", **fields):
    given = {"name": name, "kubeconfig": kubeconfig({"server": f"https://127.0.0.1:1/{name}"})} | fields
    management_clusters.create_management_cluster(SYSTEM, given)
    return set_status(name, status, detail)


def set_status(name, status, detail=""):
    management_clusters.record_status(ManagementCluster.objects.get(name=name), status, detail)
    return ManagementCluster.objects.get(name=name)


@transaction.atomic
def make_resource(cluster, name, host=None, **reported):
    known = {"namespace": "metal3", "uid": str(uuid4()), "governs": bool(host), "state": "available"}
    resource, actor = cluster.resources.create(name=name, **known | reported), links.actor_for(cluster)
    if host:
        host = host_records.lock_host(host.pk)
        host.resource = resource
        host_records.save_host(actor, host, "owned")
    links.announce(actor, resource)
    return resource


def owned_host(cluster, name, site="ams", rack="rack-1", state="available", **reported):
    ironic = Ironic.objects.filter(site__name=site).first() or fleet.make_ironic(f"{site}-1", site)
    host = fleet.make_host(name, site, {"failure_domain": rack}, ironic=ironic, state=state, managed=True)
    make_resource(cluster, name, host, state=state, **reported)
    return host


def pause(host):
    links.pause(SYSTEM, Resource.objects.get(host=host).pk)


def troubled_management():
    """A lopsided control plane, a rack name in two sites, an error, a remark and a resource with no host."""
    cluster = make_management(kubeconfig=kubeconfig({"insecure-skip-tls-verify": True}))
    for number, rack in enumerate(["rack-1", "rack-1", "rack-2"], 1):
        claim = {"consumer": f"Metal3Machine/prod-cp-{number}", "cluster_name": "prod", "control_plane": True}
        owned_host(cluster, f"cp-{number}", rack=rack, state="provisioned", **claim)
    erases = "Once the host is free, its disks would be erased, and it would have RAID 1 of 100 GiB."
    held = {"holds": {"raid": "upgrade"}, "unacknowledged": {"raid": erases}}
    owned_host(cluster, "free-1", "fra", remarks=[f"spec.raid: It waits for an acknowledgement. {erases}"], **held)
    owned_host(cluster, "sick-1", rack="rack-2", problem="The BMC refused the password. <b>401</b>")
    make_resource(cluster, "lost-1", namespace="lab", state="registering", problem="There is no site named oslo.")
    return cluster
