"""Writes the BMC credentials that Ironyard has changed to the Secret of the host's BareMetalHost."""

import base64
import hashlib

from inventory.metal3.resource import BareMetalHost
from inventory.models import Host, Resource
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.metal3 import paths, secrets


def write_credentials(kube: Kube, link: Resource, resource: BareMetalHost, host: Host) -> BareMetalHost:
    """Make the resource's Secret hold the host's credentials, and return the resource as it then is.

    A Secret that anything else depends on is left alone, and the resource gets one of its own.
    """
    secret = _named_secret(kube, resource)
    data = {"username": _encoded(host.bmc_username), "password": _encoded(host.bmc_password)}
    if secret and data.items() <= (secret.get("data") or {}).items():
        return resource
    login = (host.bmc_username, host.bmc_password)
    alike = [each for each in _other_hosts(link, resource) if (each.bmc_username, each.bmc_password) == login]
    if secret and _may_edit(secret, link, resource, alike):
        _patch_secret(kube, secret, {"data": data})
        return resource
    own = _own_secret(resource) | {"data": data}
    if earlier := kube.get(paths.core("secrets", resource.namespace, own["metadata"]["name"])):
        _patch_secret(kube, earlier, {"data": data})
    else:
        kube.call("POST", paths.core("secrets", resource.namespace), own)
    patch = {
        "metadata": {"resourceVersion": resource.metadata["resourceVersion"]},
        "spec": {"bmc": {"credentialsName": own["metadata"]["name"]}},
    }
    return BareMetalHost(kube.patch(paths.metal3("baremetalhosts", resource.namespace, resource.name), patch))


def check_writable(kube: Kube, link: Resource, changing: list[Host]) -> None:
    """Raise KubernetesError unless a dry run shows that new credentials of these hosts could be written."""
    resource = BareMetalHost(kube.call("GET", paths.metal3("baremetalhosts", link.namespace, link.name)))
    secret = _named_secret(kube, resource)
    if secret and _may_edit(secret, link, resource, changing):
        kube.patch(f"{paths.core('secrets', link.namespace, secret['metadata']['name'])}?dryRun=All", {})
        return
    try:
        kube.call("POST", f"{paths.core('secrets', link.namespace)}?dryRun=All", _own_secret(resource))
    except KubernetesError as error:
        if error.status != 409:
            raise KubernetesError(f"Its Secret is shared, so it needs a new one. {error}", error.status) from None


def _secret_name(resource: BareMetalHost) -> str:
    return str(resource.bmc.get("credentialsName") or "")


def _named_secret(kube: Kube, resource: BareMetalHost) -> Json | None:
    name = _secret_name(resource)
    return kube.get(paths.core("secrets", resource.namespace, name)) if name.strip(".") else None


def _other_hosts(link: Resource, resource: BareMetalHost) -> list[Host]:
    return list(Host.objects.filter(resource__in=_other_links(link, resource)))


def _other_links(link: Resource, resource: BareMetalHost) -> list[Resource]:
    near = Resource.objects.filter(management_cluster=link.management_cluster_id, namespace=link.namespace)
    return list(near.filter(secret_name=_secret_name(resource)).exclude(pk=link.pk))


def _may_edit(secret: Json, link: Resource, resource: BareMetalHost, alike: list[Host]) -> bool:
    """Return whether the Secret serves only this resource, and those whose hosts have the same credentials."""
    others, agreeing = _other_links(link, resource), {host.resource_id for host in alike}
    owners = {owner["uid"] for owner in secret["metadata"].get("ownerReferences") or []}
    has_other_owner = bool(owners - {resource.uid, *(other.uid for other in others)})
    return not (secret.get("immutable") or has_other_owner) and all(other.pk in agreeing for other in others)


def _own_secret(resource: BareMetalHost) -> Json:
    suffix = hashlib.sha256(f"{resource.uid}/{_secret_name(resource)}".encode()).hexdigest()[:8]
    metadata = {
        "name": f"{resource.name[:200].rstrip('.-')}-bmc-{suffix}",
        "labels": {secrets.LABEL: secrets.LABEL_VALUE},
        "ownerReferences": [secrets.owner_reference(resource)],
    }
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata}


def _patch_secret(kube: Kube, secret: Json, patch: Json) -> None:
    metadata = secret["metadata"]
    version = {"metadata": {"resourceVersion": metadata["resourceVersion"]}}
    kube.patch(paths.core("secrets", metadata["namespace"], metadata["name"]), patch | version)


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
