"""The Secrets that a resource names. No message quotes what one holds."""

import base64
from typing import Any

from inventory.formats.documents import load_documents, typed
from inventory.formats.records import Unreadable
from inventory.metal3.resource import BareMetalHost
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.metal3 import paths

FINALIZER = "baremetalhost.metal3.io/secret"
# The watch follows only Secrets with this label.
LABEL, LABEL_VALUE = "environment.metal3.io", "baremetal"
_PARTS = {"userData": "user_data", "networkData": "network_data", "metaData": "meta_data"}


class UnusableSecret(Exception):
    pass


def _read(kube: Kube, namespace: str, name: str) -> Json:
    try:
        secret = kube.get(paths.core("secrets", namespace, name)) if name.strip(".") else None
    except KubernetesError as error:
        if error.status not in (400, 403):
            raise
        raise UnusableSecret(f"Ironyard may not read the Secret {name}. {error}") from None
    if secret is None:
        raise UnusableSecret(f"There is no Secret named {name} in {namespace}.")
    return secret


def _text(secret: Json, *keys: str) -> str:
    data, name = secret.get("data") or {}, secret["metadata"]["name"]
    if (key := next((key for key in keys if key in data), None)) is None:
        raise UnusableSecret(f"The Secret {name} has no key {' or '.join(keys)}.")
    try:
        return base64.b64decode(data[key] or "").decode()
    except ValueError:
        raise UnusableSecret(f"The key {key} of the Secret {name} is not UTF-8 text. Do not compress it.") from None


def bmc_credentials(kube: Kube, resource: BareMetalHost) -> tuple[tuple[str, str], str]:
    """Return the BMC's username and password with the Secret's version, and mark the Secret as in use."""
    if not (name := resource.bmc.get("credentialsName")):
        raise UnusableSecret("spec.bmc.credentialsName is empty.")
    secret = _hold(kube, _read(kube, resource.namespace, name), resource)
    username, password = (_text(secret, key).strip() for key in ("username", "password"))
    if not (username and password):
        raise UnusableSecret(f"The Secret {name} has an empty username or password.")
    return (username, password), secret["metadata"]["resourceVersion"]


def agent_network_data(kube: Kube, resource: BareMetalHost) -> Json:
    """Return the agent's network data, and mark its Secret as in use.

    A Secret with neither key gives nothing, as it may be meant for an image builder.
    """
    if not (name := resource.agent_network_secret):
        return {}
    secret = _hold(kube, _read(kube, resource.namespace, name), resource, owned=False)
    if not {"networkData", "value"} & set(secret.get("data") or ()):
        return {}
    return _mapping(_text(secret, "networkData", "value"), name)


def _hold(kube: Kube, secret: Json, resource: BareMetalHost, *, owned: bool = True) -> Json:
    metadata, wanted = secret["metadata"], {}
    if (metadata.get("labels") or {}).get(LABEL) != LABEL_VALUE:
        wanted["labels"] = {LABEL: LABEL_VALUE}
    finalizers, owners = metadata.get("finalizers") or [], metadata.get("ownerReferences") or []
    held: Json = {}
    if FINALIZER not in finalizers and "deletionTimestamp" not in metadata:
        held["finalizers"] = [*finalizers, FINALIZER]
    # `clusterctl move` finds the Secret by this.
    if owned and not any(owner["uid"] == resource.uid for owner in owners):
        held["ownerReferences"] = [*owners, owner_reference(resource)]
    return _amend(kube, secret, wanted | held) if (wanted or held) and not resource.deleting else secret


def owner_reference(resource: BareMetalHost) -> Json:
    return {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "name": resource.name, "uid": resource.uid}


def _amend(kube: Kube, secret: Json, wanted: Json) -> Json:
    metadata = secret["metadata"]
    patch = {"metadata": wanted | {"resourceVersion": metadata["resourceVersion"]}}
    return kube.patch(paths.core("secrets", metadata["namespace"], metadata["name"]), patch)


def release(kube: Kube, resource: BareMetalHost, name: str, *, shared: bool) -> None:
    """Take our marks off a Secret that the resource has stopped using, so that it is not deleted with the resource."""
    if not name.strip(".") or not (secret := kube.get(paths.core("secrets", resource.namespace, name))):
        return
    finalizers, owners = (secret["metadata"].get(key) or [] for key in ("finalizers", "ownerReferences"))
    wanted: Json = {}
    if FINALIZER in finalizers and not shared:
        wanted["finalizers"] = [each for each in finalizers if each != FINALIZER]
    if not resource.deleting and any(owner["uid"] == resource.uid for owner in owners):
        wanted["ownerReferences"] = [owner for owner in owners if owner["uid"] != resource.uid]
    if wanted:
        _amend(kube, secret, wanted)


def config_drive(kube: Kube, resource: BareMetalHost) -> Json:
    references = {field: resource.spec.get(field) or {} for field in _PARTS}
    parts: Json = {}
    if not references["networkData"].get("name") and (agents := agent_network_data(kube, resource)):
        parts["network_data"] = agents
    for field, reference in references.items():
        if not reference.get("name"):
            continue
        if (reference.get("namespace") or resource.namespace) != resource.namespace:
            raise UnusableSecret(f"spec.{field} names a Secret in another namespace. Keep it in {resource.namespace}.")
        text = _text(_read(kube, resource.namespace, reference["name"]), field, "value")
        parts[_PARTS[field]] = text if field == "userData" else _mapping(text, reference["name"])
    return parts


def _mapping(text: str, name: str) -> Any:
    try:
        documents = [typed(document) for document in load_documents(text)]
    except Unreadable as error:
        raise UnusableSecret(f"The Secret {name} is not valid YAML ({error.where}).") from None
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise UnusableSecret(f"The Secret {name} does not hold one mapping.")
    return documents[0] if documents else {}
