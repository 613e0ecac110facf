"""Builds the paths of objects on a Kubernetes API server. Without a namespace, a collection spans all of them."""

from functools import partial
from urllib.parse import quote


def path_of(group: str, plural: str, namespace: str | None, name: str = "") -> str:
    parts = [*(("namespaces", namespace) if namespace else ()), plural, *filter(None, [name])]
    return "/".join([group, *(quote(part, safe="") for part in parts)])


metal3 = partial(path_of, "/apis/metal3.io/v1alpha1")
core = partial(path_of, "/api/v1")
