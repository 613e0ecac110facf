"""Renders each machine's config drive from its cluster's templates."""

import secrets
import string
from collections.abc import Sequence
from typing import Any

from rest_framework.exceptions import ValidationError

from inventory import templating
from inventory.base.encryption import redact
from inventory.base.errors import InvalidInput
from inventory.formats.documents import load_documents, typed
from inventory.formats.records import Unreadable
from inventory.machine.bmc import bracketed
from inventory.machine.network_data import static_ips
from inventory.models import Cluster, Host, ImageFormat
from inventory.policy.clusters import topology
from inventory.policy.clusters.outdated import sources_of, templates_for
from inventory.policy.clusters.placement import CONTROL_PLANE
from inventory.policy.clusters.topology import place_of
from inventory.serializers.params import ConfigDrivePart, UserData

API_PORT = 6443


def new_tokens() -> dict[str, str]:
    """Return a new cluster's secrets, in the forms of kubeadm's bootstrap token and certificate key."""
    letters = "".join(secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22))
    return {"join_token": f"{letters[:6]}.{letters[6:]}", "control_plane_token": secrets.token_hex(32)}


def config_drives(cluster: Cluster, hosts: Sequence[Host]) -> dict[Host, dict[str, Any]]:
    """Return the params of each host's provision, apart from the image. InvalidInput names the template and host."""
    sources = sources_of(cluster.templates)
    if cluster.image and cluster.image.format == ImageFormat.LIVE_ISO:
        raise InvalidInput({"image": ["A cluster's image is written to disk, and this is a live ISO."]})
    jobs = [(host, part, field) for host in hosts for part, field in templates_for(host, sources).items()]
    drives: dict[Host, dict[str, Any]] = {host: _without_templates(cluster, host) for host in hosts}
    for (host, part, field), text in zip(jobs, _texts(cluster, sources, jobs), strict=True):
        try:
            drives[host][part] = UserData().run_validation(text) if part == "user_data" else _network_data(text)
        except ValidationError as error:
            cause = str(error.detail[0]).replace("This", "it", 1)  # type: ignore[index]
            raise InvalidInput({field: [f"As it comes out for {host}, {cause}"]}) from None
    _refuse_shared_addresses(cluster, drives)
    if not cluster.render_templates:
        _refuse_shared_template(cluster, sources, drives)
    return drives


def _refuse_shared_addresses(cluster: Cluster, drives: dict[Host, dict[str, Any]]) -> None:
    holders: dict[str, object] = {cluster.api_vip: "the API"}
    for host, drive in drives.items():
        for address in static_ips(drive.get("network_data")):
            if (holder := holders.setdefault(address, host)) != host:
                raise InvalidInput({"templates": [f"They give {host} the same IP address as {holder}."]})


def _refuse_shared_template(cluster: Cluster, sources: dict[str, str], drives: dict[Host, dict[str, Any]]) -> None:
    """Refuse a static address in a template that is not rendered, if a machine that is not in `drives` has it too."""
    static = [host for host, drive in drives.items() if static_ips(drive.get("network_data"))]
    users = {field: host for host in static if (field := templates_for(host, sources).get("network_data"))}
    for other in topology.hosts_of(cluster) if users else []:
        field = templates_for(other, sources).get("network_data", "")
        if users.get(field, other) != other:
            message = f"It is not rendered, so {users[field]} and {other} would get one static address. Use interfaces."
            raise InvalidInput({field: [message]}, code="shared_address")


def _without_templates(cluster: Cluster, host: Host) -> dict[str, Any]:
    domain = topology.domain_of(host)
    meta_data = {"cluster": cluster.name, "role": host.role, "site": domain.site, "failure_domain": domain.name}
    meta_data |= {"boot_mode": host.boot_mode, "root_device_hints": host.root_device}
    # As Metal3 hands it over: nmstate, in the place of OpenStack's format.
    return {"meta_data": meta_data} | ({"network_data": nmstate} if (nmstate := host.machine.network_config) else {})


def _texts(cluster: Cluster, sources: dict[str, str], jobs: list[tuple[Host, str, str]]) -> list[str]:
    if not cluster.render_templates:
        return [sources[field] for _, _, field in jobs]
    tokens = cluster.tokens
    seen = [(field, _seen_for(host, tokens)) for host, _, field in jobs]
    try:
        return templating.render(sources, _seen_by_all(cluster, tokens), seen)
    except templating.RenderingFailed as failure:
        cause = redact(str(failure), tokens.values())
        if failure.job is None:
            raise InvalidInput({"templates": [f"They cannot be rendered: {cause}."]}) from None
        host, _, field = jobs[failure.job]
        raise InvalidInput({field: [f"It cannot be rendered for {host}: {cause}."]}) from None


def _seen_by_all(cluster: Cluster, tokens: dict[str, str]) -> dict[str, Any]:
    machines = [_machine(host) | {"name": host.name} | place_of(host) for host in topology.hosts_of(cluster)]
    facts: dict[str, Any] = {field: getattr(cluster, field) for field in ("name", "control_plane", "workers")}
    if cluster.api_vip:
        facts |= {"api_vip": cluster.api_vip, "api_url": f"https://{bracketed(cluster.api_vip)}:{API_PORT}"}
    return {
        "cluster": facts | {"machines": machines, "network_plan": cluster.network_plan},
        "variables": cluster.templates.get("variables", {}),
        "join_token": tokens["join_token"],
    }


def _seen_for(host: Host, tokens: dict[str, str]) -> dict[str, Any]:
    facts = {field: getattr(host, field) for field in ("name", "boot_mac", "macs", "labels", "serial", "hardware")}
    only_control_plane = {"control_plane_token": tokens["control_plane_token"]} if host.role == CONTROL_PLANE else {}
    return {"host": facts | {"id": str(host.pk)} | place_of(host), "machine": _machine(host)} | only_control_plane


def _machine(host: Host) -> dict[str, Any]:
    return {"role": host.role} | {field: getattr(host.machine, field) for field in ("number", "slot", "founder")}


def _network_data(text: str) -> Any:
    """Parse YAML or JSON with the inventory files' loader, which leaves an all-digit MAC as text and bounds aliases."""
    try:
        documents = [typed(document) for document in load_documents(text)]
    except Unreadable as error:
        # Its message may quote the text.
        raise ValidationError([f"This is not valid YAML or JSON ({error.where})."]) from None
    if len(documents) > 1 or not all(isinstance(document, dict) for document in documents):
        raise ValidationError(["This is not one mapping, as network_data.json is."])
    return ConfigDrivePart().run_validation(documents[0] if documents else None)


def rejoining_params(host: Host) -> dict[str, Any]:
    """Return joining user data for a rebuild of the founder, whose own would found a second cluster."""
    cluster = host.cluster
    if not cluster or not (host.machine.founder and host.machine.joined):
        return {}
    if not cluster.hosts.filter(role=CONTROL_PLANE, machine__joined=True).exclude(pk=host.pk).exists():
        return {}
    (joiner,) = [each for each in topology.hosts_of(cluster) if each.pk == host.pk]
    joiner.machine.founder = False
    return {part: text for part, text in config_drives(cluster, [joiner])[joiner].items() if part == "user_data"}
