"""Reads hosts from Kubernetes objects: BareMetalHosts, ClusterInstances and SiteConfigs, with their Secrets."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from inventory.formats import fields, limits
from inventory.formats.agent_config import read_agent_config
from inventory.formats.collector import Collector, Draft
from inventory.formats.documents import Mapping, find, find_list, find_mapping, find_text
from inventory.formats.network_data import set_from_network_data
from inventory.formats.nmstate import set_from_nmstate
from inventory.formats.templates import variable_in
from inventory.machine.macs import reported_mac

T = TypeVar("T")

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
    configs = _NmstateConfigs([item for kind, item in objects if kind == "nmstateconfig"])
    for kind, item in objects:
        if kind == "baremetalhost":
            collector.recognise("baremetalhost")
            collector.add_entries([item], item.where, partial(_bare_metal_host, secrets, configs))
        elif kind == "clusterinstance":
            _read_cluster_instance(item, secrets, collector)
        elif kind == "siteconfig":
            _read_site_config(item, secrets, collector)
        elif kind == "agentconfig":
            read_agent_config(item, collector)
        elif isinstance(spec := item.get("spec"), dict) and ("bmc" in spec or "bootMACAddress" in spec):
            collector.error(item.where, "This looks like a BareMetalHost, but its kind is another. Check the spelling.")
    for config in configs.unused.values():
        collector.warn_once(config.where, "An NMStateConfig is not kept, since it has no host's boot MAC to itself.")
    if objects and not collector.reading.format and not collector.reading.errors:
        kinds = "a BareMetalHost, a ClusterInstance, a SiteConfig or an AgentConfig"
        collector.refuse("file", f"The file has no hosts: none of its objects is {kinds}.")


def _read_site_config(item: Mapping, secrets: "_Secrets", collector: Collector) -> None:
    collector.recognise("siteconfig")
    try:
        for cluster in find_list(item, "spec", "clusters"):
            # Each cluster's objects are made in a namespace of its name.
            read = partial(_cluster_node, secrets, find_text(cluster, "clusterName"), False)
            collector.add_entries(find_list(cluster, "nodes"), item.where, read)
    except ValueError as error:
        collector.error(item.where, str(error))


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
        self._translated: dict[tuple[str, str, str], Draft] = {}

    def give(self, draft: Draft, namespace: str, name: str) -> None:
        if not name:
            return
        spaces = self._by_name.get(name, {})
        if namespace not in spaces and "" in spaces:
            namespace = ""
        if (namespace, name) not in self._found:
            try:
                self._found[namespace, name] = self._read(namespace, name, _credentials)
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

    def give_network_data(self, draft: Draft, source: str, namespace: str, name: str) -> None:
        # Many hosts may name one Secret, which is read once.
        if (key := (source, namespace, name)) not in self._translated:
            self._translate(self._translated.setdefault(key, Draft("")), *key)
        draft.set(**self._translated[key].values)
        draft.notes += self._translated[key].notes
        draft.translated_from = source

    def _translate(self, draft: Draft, source: str, namespace: str, name: str) -> None:
        try:
            data = self._read(namespace, name, _network_data)
        except ValueError as error:
            draft.warn(f"Its {source} is not kept as interfaces. {error}")
            return
        if data:
            set_from_network_data(draft, source, data)
        else:
            draft.warn(f"Its addresses are not kept: the file has no Secret with its {source}. Add that Secret.")

    def _read(self, namespace: str, name: str, decode: Callable[[Mapping], T]) -> T | None:
        spaces = self._by_name.get(name, {})
        # An object with no namespace takes the one that it is applied to, which may be the other's.
        others = spaces.get("", []) if namespace else [one for each in spaces.values() for one in each]
        if not (candidates := spaces.get(namespace) or others):
            return None
        first = decode(candidates[0])
        for other in candidates[1:]:
            if decode(other) != first:
                raise ValueError(f"The Secrets on {candidates[0].where} and {other.where} both fit. Keep one.")
        return first


def _credentials(secret: Mapping) -> dict[str, str]:
    return {f"bmc_{key}": value for key in ("username", "password") if (value := _decoded(secret, key))}


def _network_data(secret: Mapping) -> str:
    return _decoded(secret, "networkData") or _decoded(secret, "nmstate") or _decoded(secret, "value")


def _decoded(secret: Mapping, key: str) -> str:
    value, encoded = find_text(secret, "stringData", key), find_text(secret, "data", key)
    if value or variable_in(f"bmc_{key}", encoded):
        return value or encoded
    try:
        # baremetal-operator trims them too, as `echo | base64` leaves a newline.
        return base64.b64decode("".join(encoded.split()), validate=True).decode().strip()
    except ValueError:
        raise ValueError(
            f"data.{key} of the Secret on {secret.where} is not base64 of text. Encode it, or use stringData."
        ) from None


class _NmstateConfigs:
    """Holds the assisted installer's NMStateConfigs, each of which is for the machine that has one of its MACs."""

    def __init__(self, configs: list[Mapping]) -> None:
        self.unused = {id(config): config for config in configs}
        self._by_mac: dict[str | None, Mapping] = {}
        for config in configs:
            with suppress(ValueError):
                for nic in find_list(config, "spec", "interfaces"):
                    self._by_mac.setdefault(reported_mac(find(nic, "macAddress")), config)

    def give(self, draft: Draft) -> None:
        if (mac := reported_mac(draft.values["boot_mac"])) and (config := self._by_mac.get(mac)):
            self.unused.pop(id(config), None)
            spec = find_mapping(config, "spec")
            set_from_nmstate(draft, "NMStateConfig", find(spec, "config"), find_list(spec, "interfaces"))


def _interfaces(secrets: _Secrets, configs: _NmstateConfigs, host: Mapping, draft: Draft) -> None:
    spec, namespace = find_mapping(host, "spec"), find_text(host, "metadata", "namespace")
    if own := find_mapping(host, "metadata", "annotations").get("ironyard/interfaces"):
        draft.set(interfaces=own)
    elif name := find_text(spec, "networkData", "name"):
        secrets.give_network_data(draft, "networkData", find_text(spec, "networkData", "namespace") or namespace, name)
    # Metal3 gives the installed system the ramdisk's network data if it has none of its own.
    elif name := find_text(spec, "preprovisioningNetworkDataName"):
        secrets.give_network_data(draft, "preprovisioning network data", namespace, name)
    else:
        configs.give(draft)


def _bare_metal_host(secrets: _Secrets, configs: _NmstateConfigs, host: Mapping, draft: Draft) -> None:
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
    _interfaces(secrets, configs, host, draft)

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
    nics = find_list(node, "nodeNetwork", "interfaces")
    set_from_nmstate(draft, "nodeNetwork", find(node, "nodeNetwork", "config"), nics)
    namespace = find_text(node, "hostRef", "namespace") or namespace
    secrets.give(draft, namespace, find_text(node, "bmcCredentialsName", "name"))
