"""One reconcile of a cluster: read, link and label its Nodes, approve certificates, and store what was seen."""

import threading
import time

from django.utils import timezone

from inventory.models import ClusterConnection, ConnectionStatus, Host
from inventory.policy.clusters import topology
from inventory.policy.clusters.topology import place_of
from inventory.policy.restore_pause import PAUSED, is_paused
from inventory.workload import observations
from inventory.workload.cordons import left_cordoned
from inventory.workload.identities import identities
from inventory.workload.matching import Matches, match
from inventory.workload.nodes import KubeNode, read_node
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.workload.approval import approve
from workflows.workload.writing import Writer

NODES = "/api/v1/nodes"
ZONE, REGION = "topology.kubernetes.io/zone", "topology.kubernetes.io/region"
# With more changed Nodes than this, one listing is cheaper than reading each.
READ_SINGLY = 20
# Readiness is stored at the end of a reconcile, so writes that do not fit in this are left for the next.
WRITE_SECONDS = 5


class ClusterReconciler:
    def __init__(self, connection_id: int, kube: Kube, stopping: threading.Event) -> None:
        self._connection_id, self._kube = connection_id, kube
        self._writer = Writer(kube, stopping)
        self._nodes: dict[str, KubeNode] = {}

    def reconcile(self) -> None:
        if not (seen := ClusterConnection.objects.select_related("cluster").filter(pk=self._connection_id).first()):
            return
        if is_paused():
            # Restored records may give a machine an address or a place that is another's by now.
            observations.record(seen, ConnectionStatus.DOWN, PAUSED)
            return
        began = timezone.now()
        try:
            nodes = self._read_nodes()
        except KubernetesError as error:
            observations.record(seen, ConnectionStatus.DOWN, str(error))
            return
        hosts = topology.hosts_of(seen.cluster)
        machines = identities(seen.cluster, hosts)
        matches = match(machines, nodes)
        fields = observations.node_fields(seen, nodes, matches)
        self._writer.begin(until=time.monotonic() + WRITE_SECONDS)
        left: list[tuple[Json, str]] = []
        problem = ""
        if seen.cluster.approve_certificates:
            linked = {matches.links[each.host_id][0].name: each for each in machines if each.host_id in matches.links}
            try:
                left, problem = approve(seen, self._kube, self._writer, linked, len(hosts), len(nodes))
            except KubernetesError as error:
                problem = f"Its certificate requests cannot be read. {error}"
        fields |= observations.certificate_fields(left)
        detail = " ".join(filter(None, [problem, self._label(hosts, matches), left_cordoned(nodes, began)]))
        status = ConnectionStatus.DEGRADED if detail else ConnectionStatus.UP
        observations.record(seen, status, detail, last_seen=began, **fields)

    def _read_nodes(self) -> list[KubeNode]:
        """Return all the Nodes, or raise an error.

        A Node is large, so only those whose version changed are read whole.
        """
        try:
            listed, _ = self._kube.list(NODES, metadata_only=True)
            versions = {item["metadata"]["name"]: item["metadata"]["resourceVersion"] for item in listed}
            kept = {name: node for name, node in self._nodes.items() if versions.get(name) == node.version}
            if len(changed := versions.keys() - kept.keys()) > READ_SINGLY:
                kept, items = {}, self._kube.list(NODES)[0]
            else:
                items = list(filter(None, (self._kube.get(f"{NODES}/{name}") for name in changed)))
            self._nodes = kept | {node.name: node for node in map(read_node, items)}
        except (KeyError, TypeError, AttributeError, ValueError):
            raise KubernetesError("Its answer is not that of a Kubernetes API server.") from None
        return list(self._nodes.values())

    def _label(self, hosts: list[Host], matches: Matches) -> str:
        """Give each linked Node its zone and region. Return why one lacks them, or ""."""
        problem = ""
        for host in (host for host in hosts if str(host.pk) in matches.links):
            node, place = matches.links[str(host.pk)][0], place_of(host)
            wanted = {ZONE: place["zone"], REGION: place["site"]}
            if not wanted.items() <= node.labels.items():
                patch = {"metadata": {"resourceVersion": node.version, "labels": wanted}}
                try:
                    self._writer.patch(f"{NODES}/{node.name}", patch)
                except KubernetesError as error:
                    problem = problem or f"Node {node.name} cannot be given its zone and region. {error}"
        return problem
