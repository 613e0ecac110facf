"""This module gives each namespace's failure domains, and shows how a Metal3Cluster lists them."""

from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import yaml


class Namespace(NamedTuple):
    name: str
    domains: list[dict[str, Any]]

    @property
    def ambiguous(self) -> list[dict[str, Any]]:
        """Return the domains whose name is in several sites.

        The label holds no site, so Cluster API takes each for one.
        """
        return [domain for domain in self.domains if len(domain["sites"]) > 1]

    @property
    def snippets(self) -> dict[str, str]:
        """Return the YAML for each Metal3Cluster API version. v1beta2 has a list where v1beta1 has a map."""
        settings = {domain["name"]: {"controlPlane": domain["control_plane"]} for domain in self.domains}
        shapes = {"v1beta2": [{"name": name} | each for name, each in settings.items()], "v1beta1": settings}
        return {
            version: yaml.safe_dump({"spec": {"failureDomains": shape}}, sort_keys=False)
            for version, shape in shapes.items()
        }


def by_namespace(domains: list[dict[str, Any]]) -> list[Namespace]:
    """Group the domains by namespace. They must come sorted, as `domain_report` gives them."""
    return [Namespace(name, list(own)) for name, own in groupby(domains, itemgetter("namespace"))]
