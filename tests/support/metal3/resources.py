"""BareMetalHosts that are reconciled with no API server."""

import json
import uuid
from dataclasses import replace

import yaml
from django.db import connection

from inventory.metal3 import links, management_clusters
from inventory.metal3.reconcile import reconcile_resource
from inventory.metal3.resource import STATUS, BareMetalHost, Inputs
from inventory.metal3.status import status_of
from inventory.models import Host, Ironic, Operation
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from inventory.services.operations.finish import close
from inventory.services.operations.operation_queries import locked_operation

MAC = "52:54:00:00:00:01"
IMAGE = {"url": "http://127.0.0.1/os", "checksum": "a" * 64, "format": "raw"}


def kubeconfig(cluster=None, user=None):
    return yaml.safe_dump(
        {
            "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"} | (cluster or {})}],
            "users": [{"name": "u", "user": {"token": "marker-token"} | (user or {})}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        }
    )


def register(name="mgmt", actor=SYSTEM, **fields):
    return management_clusters.create_management_cluster(
        actor, {"name": name, "kubeconfig": kubeconfig(), "default_site": "ams"} | fields
    )


class Resource:
    """Stands where the API server would: it keeps the document, and takes the controller's writes."""

    def __init__(self, cluster, spec=None, status=None, annotations=None):
        self.cluster, self.annotations, self.labels = cluster, annotations or {}, {}
        self.spec = {
            "online": True,
            "bootMACAddress": MAC,
            "bmc": {"address": "redfish://127.0.0.1/h", "credentialsName": "s"},
        }
        self.spec |= spec or {}
        metadata = {"namespace": "ns", "name": "h", "uid": str(uuid.uuid4())}
        self.document = {"metadata": metadata, "spec": self.spec, "status": status or {}}
        self.inputs = Inputs(("u", "marker-password"), "1")

    def reconcile(self, dies_before_writing=False):
        self.document["metadata"] |= {"annotations": self.annotations, "labels": self.labels}
        resource = BareMetalHost(json.loads(json.dumps(self.document)))
        inputs = replace(self.inputs, config_drive={}) if resource.published_state == "provisioning" else self.inputs
        self.outcome = reconcile_resource(links.link_for(self.cluster, resource), resource, inputs)
        if not dies_before_writing:
            self.document["status"] = status_of(resource, inputs, self.outcome, None) | {"lastUpdated": "now"}
            merged = self.annotations | self.outcome.annotations | {STATUS: None}
            self.annotations = {key: value for key, value in merged.items() if value is not None}

    def settle(self):
        """The state that it reports, and what has been asked for so far."""
        for _ in range(3):
            self.reconcile()
        asked = Operation.objects.order_by("created_at").exclude(state="cancelled")
        return self.outcome.state, [each.params.get("action", each.kind) for each in asked]

    def delete(self):
        self.document["metadata"]["deletionTimestamp"] = "now"


def stored_seen():
    """Return the only link's `seen` as the JSON that the database holds."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT seen::text FROM inventory_resource")
        return json.loads(cursor.fetchone()[0])


def store_seen(stored):
    with connection.cursor() as cursor:
        cursor.execute("UPDATE inventory_resource SET seen = %s::jsonb", [json.dumps(stored)])


def end(state="succeeded", code="", **host):
    operation, locked = locked_operation(Operation.objects.get(state__in=["queued", "running"]).pk)
    for field, value in host.items():
        setattr(locked, field, value)
    close(SYSTEM, operation, locked, state, code, f"It ended as {code}." if code else "")


def host_in(state, **facts):
    host = host_records.create_host(
        SYSTEM, {"name": "h", "site": "ams", "bmc_address": "redfish://127.0.0.1/h", "boot_mac": MAC}
    )
    facts = {"ironic": Ironic.objects.get(name="ams-1"), "node_uuid": uuid.uuid4(), "power": "on"} | facts
    Host.objects.update(state=state, **facts)
    return Host.objects.get(pk=host.pk)
