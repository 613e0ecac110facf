"""Clusters as rows alone."""

from inventory.models import Host, Ironic, Machine
from inventory.policy.access import SYSTEM
from inventory.services.clusters import cluster_records
from inventory.services.operations import operation_requests


def free_hosts(records, site="ams", racks=3, each=2, **fields):
    ironic = Ironic.objects.filter(site__name=site).first() or records.ironic(f"{site}-1", site)
    made = []
    for rack in range(1, racks + 1):
        for slot in range(each):
            number = Host.objects.count()
            facts = {
                "site": site,
                "failure_domain": f"rack-{rack}",
                "boot_mac": f"52:54:00:00:{number // 99:02}:{number % 99:02}",
            }
            made.append(records.host(f"{site}-r{rack}-{slot}", state="available", ironic=ironic, **facts | fields))
    return made


def cluster(name="k", actor=SYSTEM, key=None, **fields):
    asked = {"name": name, "sites": ["ams"], "image": "os", "control_plane": 3, "workers": 0}
    return cluster_records.create_cluster(actor, asked | fields, key=key)


def as_running(made):
    """As if `provision_cluster` had succeeded."""
    made.hosts.update(state="provisioned", power="on")
    made.hosts.filter(role="control_plane").update(protected=True)
    Machine.objects.filter(host__cluster=made).update(joined=True)
    Machine.objects.filter(host__cluster=made, host__role="control_plane").update(protected_by_cluster=True)
    made.state, made.founded = "running", True
    made.save()
    return made


def hosts_of(made, role):
    return list(made.hosts.filter(role=role).order_by("machine__number"))


def ask(kind, made, actor=SYSTEM, **params):
    return operation_requests.request_operation(actor, {"kind": kind, "cluster": made.name, "params": params})
