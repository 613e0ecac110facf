"""What making a cluster from an install-config did, or would do. It holds no secret."""

from dataclasses import dataclass, field
from typing import Any

from inventory.base.errors import InvalidInput
from inventory.formats import Problem
from inventory.models import Cluster


@dataclass
class InstallConfigReport:
    """The result of `create_from_install_config`, whose docstring describes the fields."""

    name: str | None = None
    cluster: Cluster | None = None
    problems: list[Problem] = field(default_factory=list)
    rows: list[dict[str, Any]] = field(default_factory=list)
    network_plan: dict[str, Any] = field(default_factory=dict)
    risks: list[str] = field(default_factory=list)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    @property
    def possible(self) -> bool:
        return not self.errors

    @property
    def created(self) -> bool:
        return self.cluster is not None

    def as_json(self) -> dict[str, Any]:
        shown = ("name", "possible", "created", "rows", "network_plan", "risks")
        return {name: getattr(self, name) for name in shown} | {"problems": [each.as_json() for each in self.problems]}


class InstallConfigRefused(InvalidInput):
    code = "install_config_refused"

    def __init__(self, report: InstallConfigReport) -> None:
        causes = [f"{problem.where}: {problem.message}" for problem in report.errors]
        super().__init__({"file": causes})
        self.report = report
        count = "an error, at" if len(causes) == 1 else f"{len(causes):,} errors, the first at"
        self.detail = f"The install-config has {count} {causes[0]} Nothing was changed."
