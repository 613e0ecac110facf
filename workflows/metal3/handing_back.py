"""Removes Ironyard's own condition and annotation from resources whose namespace it no longer manages.

A baremetal-operator would keep a condition that it does not know for good.
"""

import logging

from inventory.metal3.conditions import SPEC_HONOURED
from inventory.metal3.resource import CURRENT_IRONIC, BareMetalHost
from inventory.models import ManagementCluster, Resource
from workflows.kubernetes.client import Kube, KubernetesError
from workflows.metal3 import paths

logger = logging.getLogger(__name__)

ATTEMPTS = 3


def hand_back(before: ManagementCluster) -> None:
    """Clean up after a controller that has just stopped. `before` is the management cluster as it knew it."""
    now = ManagementCluster.objects.filter(pk=before.pk).first()
    if now and (not now.namespaces or now.namespaces == before.namespaces):
        return
    kept = now.namespaces if now else []
    kube = Kube(None if before.in_cluster else before.kubeconfig)
    try:
        for namespace in before.namespaces or [""]:
            for listed in kube.list(paths.metal3("baremetalhosts", namespace), metadata_only=True)[0]:
                metadata = listed["metadata"]
                if metadata["namespace"] not in kept and not Resource.objects.filter(uid=metadata["uid"]).exists():
                    _tidy(kube, paths.metal3("baremetalhosts", metadata["namespace"], metadata["name"]))
    except KubernetesError as error:
        logger.warning("BareMetalHosts of %s may still have the condition %s. %s", before, SPEC_HONOURED, error)
    finally:
        kube.close()


def _tidy(kube: Kube, path: str, attempts: int = ATTEMPTS) -> None:
    if not (document := kube.get(path)):
        return
    resource = BareMetalHost(document)
    conditions = resource.status.get("conditions") or []
    others = [each for each in conditions if each.get("type") != SPEC_HONOURED]
    try:
        if others != conditions:
            kube.call("PUT", f"{path}/status", document | {"status": resource.status | {"conditions": others}})
        if CURRENT_IRONIC in resource.annotations:
            kube.patch(path, {"metadata": {"annotations": {CURRENT_IRONIC: None}}})
    except KubernetesError as error:
        if error.status == 409 and attempts > 1:
            _tidy(kube, path, attempts - 1)
        elif error.status is None or error.status == 403:
            raise
        else:
            logger.warning("BareMetalHost %s may still have the condition %s. %s", resource.name, SPEC_HONOURED, error)
