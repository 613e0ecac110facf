"""This page reads a cluster's templates back. Only its POST shows them, so no link or reload reads them unasked."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.cache import add_never_cache_headers

from console.pages.clusters.cluster_pages import OfCluster
from console.pages.common.forms import plain_words
from inventory.base.errors import InvalidInput
from inventory.models import Role
from inventory.services.clusters import template_versions


class ClusterTemplates(OfCluster):
    template = "console/clusters/templates.html"

    def content(self) -> dict[str, Any]:
        cluster = self.cluster
        lacking = self.actor.lacks_any(Role.OPERATOR, cluster.sites)
        running = list(cluster.hosts.exclude(image_name=None).values_list("machine__template_version", flat=True))
        versions = [(each, running.count(each)) for each in template_versions.versions_of(cluster)]
        earlier_in_use = next((str(each) for each, machines in versions[1:] if machines), "")
        chosen = {"version": str(cluster.template_version), "compare_with": earlier_in_use}
        return {
            "cluster": cluster,
            "obstacle": lacking.detail if lacking else None,
            "versions": versions,
            "chosen": {name: self.request.POST.get(name, value) for name, value in chosen.items()},
        }

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        if self.actor.lacks_any(Role.OPERATOR, self.cluster.sites):
            return self.show(403)
        asked = {name: value for name in ("version", "compare_with") if (value := request.POST.get(name))}
        try:
            response = self.show(read=template_versions.read_templates(self.actor, self.cluster, asked))
        except InvalidInput as refused:
            return self.show(400, refusal=plain_words(refused))
        add_never_cache_headers(response)
        return response
