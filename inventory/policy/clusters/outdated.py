"""Compares what each machine was written with against its cluster's present image and templates."""

import hashlib
import hmac
import json
from functools import cached_property
from typing import Any, NamedTuple

from django.db import models

from inventory.base.encryption import without_queries
from inventory.models import Cluster, Host, HostState, Image
from inventory.policy.clusters import topology

# The settings that change what the same templates give.
RENDERING_SETTINGS = ("render_templates", "api_vip")


class UpdateState(models.TextChoices):
    CURRENT = "current"
    OUTDATED = "outdated"
    UNKNOWN = "unknown"


class Difference(models.TextChoices):
    IMAGE = "image"
    TEMPLATE = "template"
    # Its latest deployment failed after it had begun to write.
    FAILED = "failed"


class Comparison(NamedTuple):
    # None for a machine that has never been part of the running cluster.
    state: UpdateState | None
    differences: tuple[Difference, ...] = ()


def image_digest(image: Image) -> str:
    """Identify an image's contents. A checksum that is a URL may list many images, so then both URLs count."""
    is_literal = image.checksum and "://" not in image.checksum
    named = image.checksum.lower() if is_literal else without_queries([image.url, image.checksum])
    return hashlib.sha256(json.dumps(named).encode()).hexdigest()


def sources_of(templates: dict[str, Any]) -> dict[str, str]:
    """Return each template's text by its name, which for a failure domain's is `domain_network_data.SITE/NAME`."""
    sources = {field: text for field, text in templates.items() if isinstance(text, str)}
    by_domain = templates.get("domain_network_data", {})
    return sources | {f"domain_network_data.{name}": text for name, text in by_domain.items()}


def templates_for(host: Host, sources: dict[str, str]) -> dict[str, str]:
    """Return the name of the template that gives each part of the host's config drive."""
    choices = {"user_data": [f"{host.role}_user_data"]}
    if not host.machine.network_config_sealed:
        domain = f"domain_network_data.{topology.domain_of(host)}"
        choices["network_data"] = [domain, f"{host.role}_network_data"]
    return {part: field for part, fields in choices.items() if (field := next(filter(sources.get, fields), None))}


class Wanted:
    """What a cluster's machines would be written with now. It decrypts the templates once for all of them."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._digests: dict[tuple[tuple[str, str], ...], str] = {}

    @cached_property
    def _templates(self) -> dict[str, Any]:
        return self.cluster.templates

    @cached_property
    def _sources(self) -> dict[str, str]:
        return sources_of(self._templates)

    def template_digest(self, host: Host) -> str:
        """Identify the host's templates and the settings that they name. It is keyed, since those hold secrets."""
        used = tuple(templates_for(host, self._sources).items())
        if used not in self._digests:
            texts = {part: self._sources[field] for part, field in used}
            key = self.cluster.tokens.get("control_plane_token", "").encode()
            message = json.dumps([texts, self._inputs("".join(texts.values()))], sort_keys=True).encode()
            self._digests[used] = hmac.new(key, message, "sha256").hexdigest()
        return self._digests[used]

    def _inputs(self, text: str) -> dict[str, Any]:
        if not self.cluster.render_templates:
            return {}
        inputs: dict[str, Any] = {"rendered": any(mark in text for mark in ("{{", "{%", "{#")) or None}
        inputs["variables"] = self._templates.get("variables") if "variables" in text else None
        inputs["api_vip"] = self.cluster.api_vip if "api_vip" in text or "api_url" in text else None
        return {name: value for name, value in inputs.items() if value}

    def compare(self, host: Host) -> Comparison:
        """Say how a machine stands. One is called current only if both its image and its templates are on record."""
        machine, image = host.machine, self.cluster.image
        if not machine.joined:
            return Comparison(None)
        if host.state == HostState.FAILED and machine.image_digest:
            return Comparison(UpdateState.OUTDATED, (Difference.FAILED,))
        if host.image_name is None:
            # It was adopted, or a restore found that it had been deployed since.
            return Comparison(UpdateState.UNKNOWN)
        differences = []
        if image and (
            machine.image_digest != image_digest(image) if machine.image_digest else host.image_name != image.name
        ):
            differences.append(Difference.IMAGE)
        if machine.template_digest and machine.template_digest != self.template_digest(host):
            differences.append(Difference.TEMPLATE)
        if differences:
            return Comparison(UpdateState.OUTDATED, tuple(differences))
        known = image and machine.image_digest and machine.template_digest
        return Comparison(UpdateState.CURRENT if known else UpdateState.UNKNOWN)


def compare_all(cluster: Cluster, hosts: list[Host]) -> dict[Host, Comparison]:
    wanted = Wanted(cluster)
    return {host: wanted.compare(host) for host in hosts}


def count_states(compared: dict[Host, Comparison]) -> dict[str, int]:
    return {state.value: sum(each.state == state for each in compared.values()) for state in UpdateState}
