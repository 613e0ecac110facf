"""Reads hosts from Kubernetes objects: BareMetalHosts and ClusterInstances, with their Secrets."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from inventory.formats import fields, limits
from inventory.formats.collector import Collector, Draft
from inventory.formats.documents import Mapping, find, find_list, find_mapping, find_text
from inventory.formats.templates import variable_in

_LABEL_FIELDS = {
    "ironyard/site": "site",
    "ironyard/conductor-group": "conductor_group",
    "infrastructure.cluster.x-k8s.io/failure-domain": "failure_domain",
}
_RUNNING_STATES = {"provisioned", "externally provisioned"}
# Profiles that stand for a disk other than the first.
DISK_PROFILES = {"dell", "dell-raid", "openstack"}


def is_object(document: Any) -> bool:
    return isinstance(document, Mapping) and isinstance(document.get("kind"), str)


def read_objects(documents: list[Mapping], collector: Collector) -> None:
    objects = list(_flattened(documents, "", "file", collector))
    if sum(kind == "baremetalhost" for kind, _ in objects) > limits.MAX_HOSTS:
        raise limits.too_many(limits.MAX_HOSTS, "hosts")
    secrets = _Secrets([item for kind, item in objects if kind == "secret"], collector)
    for kind, item in objects:
        if kind == "baremetalhost":
            collector.recognise("baremetalhost")
            collector.add_entries([item], item.where, partial(_bare_metal_host, secrets))
        elif kind == "clusterinstance":
            _read_cluster_instance(item, secrets, collector)
        elif isinstance(spec := item.get("spec"), dict) and ("bmc" in spec or "bootMACAddress" in spec):
            collector.error(item.where, "This looks like a BareMetalHost, but its kind is another. Check the spelling.")
    if objects and not collector.reading.format and not collector.reading.errors:
        collector.refuse("file", "The file has no hosts: none of its objects is a BareMetalHost or a ClusterInstance.")


def _read_cluster_instance(item: Mapping, secrets: "_Secrets", collector: Collector) -> None:
    collector.recognise("clusterinstance")
    try:
        nodes = find_list(item, "spec", "nodes")
        provisioned = any(
            (find_text(condition, "type"), find_text(condition, "status")) == ("Provisioned", "True")
            for condition in find_list(item, "status", "conditions")
        )
        read = partial(_cluster_node, secrets, find_text(item, "metadata", "namespace"), provisioned)
    except ValueError as error:
        collector.error(item.where, str(error))
    else:
        collector.add_entries(nodes, item.where, read)


def _flattened(objects: list[Any], listed: str, where: str, collector: Collector) -> Iterator[tuple[str, Mapping]]:
    for item in objects:
        # The items of a BareMetalHostList, as the API server sends it, have no kind of their own.
        kind = item["kind"].strip().lower() if is_object(item) else listed
        if not kind or not isinstance(item, Mapping):
            collector.error(getattr(item, "where", where), "An item of this List has no kind. Add it.")
        elif kind.endswith("list") and isinstance(item.get("items"), list):
            yield from _flattened(item["items"], kind.removesuffix("list"), item.where, collector)
        else:
            yield kind, item


class _Secrets:
    def __init__(self, secrets: list[Mapping], collector: Collector) -> None:
        self._by_name: dict[str, dict[str, list[Mapping]]] = defaultdict(lambda: defaultdict(list))
        for secret in secrets:
            try:
                namespace, name = find_text(secret, "metadata", "namespace"), find_text(secret, "metadata", "name")
            except ValueError as error:
                collector.error(secret.where, str(error))
            else:
                self._by_name[name][namespace].append(secret)
        self._found: dict[tuple[str, str], dict[str, str] | str | None] = {}

    def give(self, draft: Draft, namespace: str, name: str) -> None:
        if not name:
            return
        spaces = self._by_name.get(name, {})
        if namespace not in spaces and "" in spaces:
            namespace = ""
        if (namespace, name) not in self._found:
            try:
                self._found[namespace, name] = self._credentials(namespace, name)
            except ValueError as error:
                self._found[namespace, name] = f"BMC credentials: {error}"
        found = self._found[namespace, name]
        if found is None:
            draft.warn_of_lacking_bmc(
                "The Secret with its BMC credentials is not in the file, in its namespace. A new host needs them."
            )
        elif isinstance(found, str):
            draft.error(found)
        else:
            draft.set(**found)

    def _credentials(self, namespace: str, name: str) -> dict[str, str] | None:
        spaces = self._by_name.get(name, {})
        # An object with no namespace takes the one that it is applied to, which may be the other's.
        candidates = spaces.get(namespace) or ([] if namespace else [one for each in spaces.values() for one in each])
        if not candidates:
            return None
        first = _decoded(candidates[0])
        for other in candidates[1:]:
            if _decoded(other) != first:
                raise ValueError(f"The Secrets on {candidates[0].where} and {other.where} both fit. Keep one.")
        return first


def _decoded(secret: Mapping) -> dict[str, str]:
    credentials = {}
    for key in ("username", "password"):
        value, encoded = find_text(secret, "stringData", key), find_text(secret, "data", key)
        if not value and variable_in(f"bmc_{key}", encoded):
            value = encoded
        elif not value:
            try:
                # baremetal-operator trims them too, as `echo | base64` leaves a newline.
                value = base64.b64decode("".join(encoded.split()), validate=True).decode().strip()
            except ValueError:
                raise ValueError(
                    f"data.{key} of the Secret on {secret.where} is not base64 of text. Encode it, or use stringData."
                ) from None
        if value:
            credentials[f"bmc_{key}"] = value
    return credentials


def _bare_metal_host(secrets: _Secrets, host: Mapping, draft: Draft) -> None:
    spec, annotations = find_mapping(host, "spec"), find_mapping(host, "metadata", "annotations")
    if stray := next((key for key in ("bmc", "bootMACAddress", "externallyProvisioned") if key in host), None):
        raise ValueError(f"{stray} belongs under spec. Check its indentation.")
    if any(key.lower().startswith("extern") and key.lower() != "externallyprovisioned" for key in spec):
        draft.error("spec has a key that is nearly externallyProvisioned. Correct it: it marks a running host.")
    read_machine(spec, draft)
    _labels(find_mapping(host, "metadata", "labels"), annotations.get("ironyard/labels"), draft)
    draft.set(
        name=find(host, "metadata", "name"),
        protected=annotations.get("ironyard/protected"),
        bmc_username=annotations.get("ironyard/bmc-username"),
    )
    draft.keep_verbatim(annotations.get("ironyard/verbatim"))
    if hints := annotations.get("ironyard/root-device"):
        draft.set(root_device=hints)
    secrets.give(draft, find_text(host, "metadata", "namespace"), find_text(spec, "bmc", "credentialsName"))

    # A host that is being moved between clusters carries its status in an annotation.
    saved = annotations.get("baremetalhost.metal3.io/status")
    statuses = (find(host, "status"), fields.mapping(saved) if saved else None)
    states = {find_text(status, "provisioning", "state").lower() for status in statuses}
    external = fields.flag("externallyProvisioned", find(spec, "externallyProvisioned"))
    draft.set(running=bool(external or states & _RUNNING_STATES))
    wanted = find(spec, "image", "url") or find(spec, "customDeploy", "method")
    if not draft.values["running"] and (wanted or "provisioning" in states):
        draft.warn("It asks for an image, and no status says that it runs one. If it is in service, adopt it.")


def read_machine(spec: dict[str, Any], draft: Draft) -> None:
    """Read the fields that a BareMetalHost's spec, an install-config host and a ClusterInstance node share."""
    insecure = fields.flag("disableCertificateVerification", find(spec, "bmc", "disableCertificateVerification"))
    draft.set(
        bmc_address=find(spec, "bmc", "address"),
        bmc_verify_tls=None if insecure is None else not insecure,
        boot_mac=find(spec, "bootMACAddress"),
        boot_mode=find(spec, "bootMode"),
        root_device=find(spec, "rootDeviceHints"),
    )
    if not draft.values["root_device"] and find_text(spec, "hardwareProfile") in DISK_PROFILES:
        draft.warn("Its hardwareProfile chooses a root disk, and is not imported. Give rootDeviceHints instead.")


def _labels(labels: dict[str, Any], annotated: Any, draft: Draft) -> None:
    draft.set(**{field: labels.get(label) for label, field in _LABEL_FIELDS.items()})
    own = {key: value for key, value in labels.items() if key not in _LABEL_FIELDS and key != "ironyard/ironic"}
    try:
        draft.set(labels=own | (fields.mapping(annotated) if annotated else {}) or None)
    except ValueError as error:
        draft.error(f"ironyard/labels: {error}")


def _cluster_node(secrets: _Secrets, namespace: str, provisioned: bool, node: Mapping, draft: Draft) -> None:
    read_machine(node, draft)
    _labels(find_mapping(node, "nodeLabels"), None, draft)
    draft.set(
        name=find(node, "hostName"),
        bmc_address=find(node, "bmcAddress"),
        role=find(node, "role"),
        network_config=find(node, "nodeNetwork", "config"),
        running=provisioned or None,
    )
    namespace = find_text(node, "hostRef", "namespace") or namespace
    secrets.give(draft, namespace, find_text(node, "bmcCredentialsName", "name"))
