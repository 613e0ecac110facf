"""Approves kubelets' serving certificates. `inventory.workload.certificates` decides, and nothing is ever denied."""

from collections.abc import Mapping
from urllib.parse import quote

from django.utils import timezone

from inventory.models import ClusterConnection
from inventory.workload import observations
from inventory.workload.certificates import flood, is_pending, why_not_approved
from inventory.workload.identities import MachineIdentity
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.workload.writing import Writer

REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
_APPROVED = {
    "type": "Approved",
    "status": "True",
    "reason": "IronyardApproved",
    "message": "Its requester, names and addresses are those of a machine of the cluster.",
}


def approve(
    seen: ClusterConnection,
    kube: Kube,
    writer: Writer,
    linked: Mapping[str, MachineIdentity],
    machines: int,
    nodes: int,
) -> tuple[list[tuple[Json, str]], str]:
    """Approve what is in order. Return each request that stays pending with its reason, and any general problem."""
    pending = list(filter(is_pending, kube.list(REQUESTS)[0]))
    if problem := flood(pending, machines, nodes, timezone.now()):
        return [(request, problem) for request in pending], problem
    left, approved = [], []
    for request in pending:
        if reason := why_not_approved(request, linked):
            left.append((request, reason))
            continue
        try:
            if observations.may_approve(seen) and _send(writer, request):
                approved.append(request)
        except KubernetesError as error:
            left.append((request, f"It is in order, but could not be approved. {error}"))
            problem = "A certificate request is in order, but could not be approved."
    if approved:
        observations.record_approvals(seen, approved)
    return left, problem


def _send(writer: Writer, request: Json) -> bool:
    """Send the approval. Its version keeps it from approving another request that has taken the name."""
    metadata, earlier = request["metadata"], (request.get("status") or {}).get("conditions") or []
    patch = {
        "metadata": {"resourceVersion": metadata["resourceVersion"]},
        "status": {"conditions": [*earlier, _APPROVED]},
    }
    return writer.patch(f"{REQUESTS}/{quote(metadata['name'], safe='')}/approval", patch)
