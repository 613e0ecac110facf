"""What a lab consists of."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from deploy.lab.errors import LabError

Auth = Literal["none", "http_basic", "keystone"]
Options = Mapping[str, Mapping[str, Any]]


def _check_name(name: str) -> None:
    # Names become directories and parts of URLs.
    if not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", name):
        raise LabError(f"{name!r} cannot be a name: use lower-case letters, digits, dots and hyphens.")


@dataclass(frozen=True)
class IronicPlan:
    name: str
    site: str
    auth: Auth = "none"
    tls: bool = False
    options: Options = field(default_factory=dict)
    standby_for: str | None = None
    # It makes a node for any unknown machine whose agent calls, and leaves agents running between steps.
    discovery: bool = False

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.auth not in ("none", "http_basic", "keystone"):
            raise LabError(f"{self.auth!r} is not a kind of auth: use none, http_basic or keystone.")


@dataclass(frozen=True)
class MachinePlan:
    name: str
    site: str
    rack: str
    # The demo enters no host for it, so that it can be discovered.
    unknown: bool = False
    # The demo makes a BareMetalHost for it, and nothing else may take it.
    for_kubernetes: bool = False

    def __post_init__(self) -> None:
        _check_name(self.name)


@dataclass(frozen=True)
class LabPlan:
    ironics: Sequence[IronicPlan]
    machines: Sequence[MachinePlan]
    pace: float = 0.1  # seconds that an agent takes to boot, to erase and to write an image

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "LabPlan":
        ironics = [IronicPlan(**ironic) for ironic in data["ironics"]]
        return cls(ironics, [MachinePlan(**machine) for machine in data["machines"]], data.get("pace", cls.pace))


def racks_of_machines(site: str, racks: int, per_rack: int) -> list[MachinePlan]:
    return [
        MachinePlan(f"{site}-r{rack}-{slot:02}", site, f"rack-{rack}")
        for rack in range(1, racks + 1)
        for slot in range(1, per_rack + 1)
    ]


def kubernetes_machines() -> list[MachinePlan]:
    return [
        MachinePlan(f"{site}-k8s-{number}", site, f"rack-{number}", for_kubernetes=True)
        for site in ("ams", "fra")
        for number in (1, 2)
    ]


def demo_plan(kubernetes: bool = False) -> LabPlan:
    return LabPlan(
        ironics=[
            IronicPlan("ams-1", "ams"),
            IronicPlan("ams-2", "ams", auth="http_basic", tls=True, standby_for="ams-1"),
            IronicPlan("fra-1", "fra", auth="http_basic", discovery=True),
        ],
        machines=[
            *racks_of_machines("ams", 3, 6),
            *racks_of_machines("fra", 3, 6),
            *(MachinePlan(f"unknown-{number}", "fra", f"rack-{number % 3 + 1}", True) for number in range(1, 9)),
            *(kubernetes_machines() if kubernetes else []),
        ],
        pace=3,
    )
