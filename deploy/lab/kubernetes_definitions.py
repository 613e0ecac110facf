"""The lab's Kubernetes defines its custom resources with our own small CRDs, or with Metal3's from a folder."""

import os
import time
from pathlib import Path
from typing import Any

import yaml

from deploy.lab.errors import LabError
from deploy.lab.kubernetes_client import KubernetesClient, accepted

OWN_CRDS = Path(__file__).with_name("kubernetes_crds")
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
REQUIRED = ("baremetalhosts.metal3.io", "hardwaredata.metal3.io")
SERVING_SECONDS = 60

Definition = dict[str, Any]


def chosen_definitions() -> list[Definition]:
    """Return our own CRDs, replaced by any that the folder named by METAL3_CRDS has."""
    definitions = _read_folder(OWN_CRDS)
    if folder := os.environ.get("METAL3_CRDS"):
        upstream = _read_folder(Path(folder))
        if missing := [name for name in REQUIRED if name not in upstream]:
            raise LabError(
                f"METAL3_CRDS names {folder}, which has no CRD for {' or '.join(missing)}. "
                "Point it at baremetal-operator's config/base/crds/bases, or unset it."
            )
        definitions |= upstream
    return list(definitions.values())


def _read_folder(folder: Path) -> dict[str, Definition]:
    found = {}
    for path in sorted(folder.glob("*.y*ml")):
        try:
            documents = list(yaml.load_all(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        except (OSError, ValueError, yaml.YAMLError) as error:
            raise LabError(f"Cannot read {path}: {error}. Correct it, or unset METAL3_CRDS.") from error
        for document in documents:
            if isinstance(document, dict) and document.get("kind") == "CustomResourceDefinition":
                found[document["metadata"]["name"]] = document
    return found


def apply_definitions(client: KubernetesClient, definitions: list[Definition]) -> None:
    """Apply the CRDs, and return once each resource is served."""
    for definition in definitions:
        path = f"{CRDS}/{definition['metadata']['name']}?fieldManager=lab&force=true"
        accepted(client.request("PATCH", path, definition, "application/apply-patch+yaml"))
    deadline = time.monotonic() + SERVING_SECONDS
    for definition in definitions:
        while not is_served(client, definition):
            if time.monotonic() > deadline:
                name = definition["metadata"]["name"]
                raise LabError(f"Kubernetes does not serve {name}. See `kubectl describe crd {name}`.")
            time.sleep(0.05)


def is_served(client: KubernetesClient, definition: Definition) -> bool:
    spec = definition["spec"]
    version = next(version["name"] for version in spec["versions"] if version["storage"])
    # Version 0 is answered from the watch cache, so a watch will work too.
    return client.request("GET", f"/apis/{spec['group']}/{version}/{spec['names']['plural']}?resourceVersion=0").ok
