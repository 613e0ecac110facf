"""Keeps the earlier versions of a cluster's templates, and shows them to those who may edit them."""

import difflib
from typing import Any

from django.db import transaction

from inventory import events
from inventory.base.errors import InvalidInput
from inventory.models import Cluster, EarlierTemplates, Machine, Role
from inventory.policy.access import Actor
from inventory.policy.clusters.outdated import RENDERING_SETTINGS, sources_of
from inventory.serializers.base import validate
from inventory.serializers.cluster_templates import TemplatesRequestSerializer

# Besides those that a machine runs.
VERSIONS_KEPT = 10
# difflib can take time that is quadratic in the lines, or worse.
MOST_LINES_COMPARED = 2000


def contents_of(cluster: Cluster) -> dict[str, Any]:
    return {"templates": cluster.templates} | {field: getattr(cluster, field) for field in RENDERING_SETTINGS}


def keep_earlier(cluster: Cluster, before: dict[str, Any]) -> None:
    """Begin a new version if an edit has changed the templates. The caller holds the lock, and saves the cluster."""
    if before == contents_of(cluster):
        return
    earlier = EarlierTemplates(cluster=cluster, version=cluster.template_version)
    earlier.contents = before
    earlier.save()
    cluster.template_version += 1
    in_use = Machine.objects.filter(host__cluster=cluster).exclude(template_version=None).values("template_version")
    old = cluster.earlier_templates.filter(version__lt=cluster.template_version - VERSIONS_KEPT)
    old.exclude(version__in=in_use).delete()


def versions_of(cluster: Cluster) -> list[int]:
    """Return the versions that can be read, newest first."""
    return [cluster.template_version, *cluster.earlier_templates.order_by("-version").values_list("version", flat=True)]


@transaction.atomic
def read_templates(actor: Actor, cluster: Cluster, data: Any) -> dict[str, Any]:
    """Return one version of the templates, and how it differs from another. The audit log records who read them."""
    actor.require_each(Role.OPERATOR, cluster.sites)
    request = validate(TemplatesRequestSerializer, data)
    version, other = request.get("version", cluster.template_version), request.get("compare_with")
    contents = _contents(cluster, "version", version)
    differences = None if other is None else _differences(_contents(cluster, "compare_with", other), contents)
    events.record(actor, "templates_read", cluster, {"version": {"before": other, "after": version}})
    return {field: contents[field] for field in RENDERING_SETTINGS} | {
        "version": version,
        "versions": versions_of(cluster),
        "templates": sources_of(contents["templates"]),
        "variables": sorted(contents["templates"].get("variables", {})),
        "differences": differences,
    }


def _contents(cluster: Cluster, field: str, version: int) -> dict[str, Any]:
    if version == cluster.template_version:
        return contents_of(cluster)
    if earlier := cluster.earlier_templates.filter(version=version).first():
        return earlier.contents
    kept = ", ".join(map(str, versions_of(cluster)))
    raise InvalidInput({field: [f"{cluster} keeps no version {version} of its templates. Use one of {kept}."]})


def _differences(old: dict[str, Any], new: dict[str, Any]) -> dict[str, str]:
    before, after = sources_of(old["templates"]), sources_of(new["templates"])
    found = {name: _diff(before.get(name, ""), after.get(name, "")) for name in sorted(before | after)}
    found |= {field: _diff(str(old[field]), str(new[field])) for field in RENDERING_SETTINGS}
    found["variables"] = _changed_variables(*(each["templates"].get("variables", {}) for each in (old, new)))
    return {name: text for name, text in found.items() if text}


def _diff(before: str, after: str) -> str:
    if before == after:
        return ""
    old, new = before.splitlines(), after.splitlines()
    if max(len(old), len(new)) > MOST_LINES_COMPARED:
        return (
            f"They differ, and one has over {MOST_LINES_COMPARED} lines. Read each version, and compare them yourself."
        )
    _, _, *hunks = [*difflib.unified_diff(old, new, lineterm="")] or ["", "", "They differ only in their line endings."]
    return "\n".join(hunks)


def _changed_variables(before: dict[str, Any], after: dict[str, Any]) -> str:
    """Name the variables that differ. Their values are secrets, and are never shown."""
    changed = [
        name
        for name in sorted(before | after)
        if (name in before, before.get(name)) != (name in after, after.get(name))
    ]
    return "\n".join(
        f"{name} was {'added' if name not in before else 'changed' if name in after else 'removed'}."
        for name in changed
    )
