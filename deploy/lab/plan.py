"""A plan lists the Ironics and the machines that a lab consists of."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from deploy.lab.delays import Delays
from deploy.lab.errors import LabError

Auth = Literal["none", "http_basic", "keystone"]
Options = Mapping[str, Mapping[str, Any]]
VM_SITE = "vms"
MOST_CONDUCTORS = 8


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
    # It boots the real ironic-python-agent, so it serves virtual machines and no simulated ones.
    real_agent: bool = False
    # It has the settings that this installer gives Ironic, stock power sync among them.
    distribution: Literal["ironic-image", "bifrost"] | None = None
    # It puts each machine back in the power state that it remembers, as Ironic does by default.
    stock_power_sync: bool = False
    # With `auth="keystone"`, it has OpenStack's own Keystone beside it, and not the simulated one.
    real_keystone: bool = False
    # The oldest is Ironic 2023.1, which runs in a virtual environment of its own.
    release: Literal["newest", "oldest"] = "newest"
    # With one or more, it is an API process and that many conductors, on MariaDB. With none, it is one process.
    conductors: int = 0

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.auth not in ("none", "http_basic", "keystone"):
            raise LabError(f"{self.auth!r} is not a kind of auth: use none, http_basic or keystone.")
        if self.real_keystone and self.auth != "keystone":
            raise LabError(f"{self.name} has real_keystone, so its auth must be keystone.")
        if self.distribution not in (None, "ironic-image", "bifrost"):
            raise LabError(f"{self.distribution!r} is not a distribution: use ironic-image or bifrost.")
        if self.distribution and (self.real_agent or self.release == "oldest"):
            raise LabError(f"{self.name} has a distribution, which needs the newest release and the simulated agent.")
        if self.real_agent and self.tls:
            raise LabError(f"{self.name} cannot have both tls and real_agent: the ramdisk lacks the lab's CA.")
        if self.release not in ("newest", "oldest"):
            raise LabError(f"{self.release!r} is not a release that the lab has: use newest or oldest.")
        if self.release == "oldest" and (self.discovery or self.real_agent):
            raise LabError(f"{self.name} is of the oldest release, which can have neither discovery nor real_agent.")
        if type(self.conductors) is not int or not 0 <= self.conductors <= MOST_CONDUCTORS:
            raise LabError(f"conductors must be a number from 0 to {MOST_CONDUCTORS}, not {self.conductors!r}.")
        if self.conductors and (self.release == "oldest" or self.real_agent):
            raise LabError(f"{self.name} has conductors, so it can have neither the oldest release nor real_agent.")


@dataclass(frozen=True)
class MachinePlan:
    name: str
    site: str
    rack: str
    # The demo enters no host for it, so that it can be discovered.
    unknown: bool = False
    # The demo makes a BareMetalHost for it, and nothing else may take it.
    for_kubernetes: bool = False
    # It is a QEMU guest.
    virtual: bool = False
    # Its BMC speaks IPMI and no Redfish, so it boots over the network.
    ipmi: bool = False
    # Its agent reports this many, and a video chip of the BMC, with the `pci-devices` collector.
    gpus: int = 0

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.virtual and self.ipmi:
            raise LabError(f"{self.name} cannot be both virtual and ipmi: the lab's guests have no network boot.")


@dataclass(frozen=True)
class LabPlan:
    ironics: Sequence[IronicPlan]
    machines: Sequence[MachinePlan]
    pace: float = 0.1  # seconds that an agent takes to boot, to erase and to write an image
    kvm: bool = False
    # Virtual machines reach these ports of loopback too, such as that of the lab's Kubernetes.
    guest_ports: Sequence[int] = ()
    delays: Delays = field(default_factory=Delays)

    def __post_init__(self) -> None:
        if not all(type(port) is int and 0 < port < 65536 for port in self.guest_ports):
            raise LabError(f"guest_ports must be a list of port numbers, not {self.guest_ports!r}.")

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "LabPlan":
        ironics = [IronicPlan(**ironic) for ironic in data["ironics"]]
        machines = [MachinePlan(**machine) for machine in data["machines"]]
        settings = {key: data[key] for key in ("pace", "kvm", "guest_ports") if key in data}
        return cls(ironics, machines, delays=Delays(**data.get("delays", {})), **settings)


def needs_guest_images(ironics: Iterable[IronicPlan], machines: Iterable[MachinePlan]) -> bool:
    return any(ironic.real_agent for ironic in ironics) or any(machine.virtual for machine in machines)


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


def virtual_ironics() -> list[IronicPlan]:
    return [
        IronicPlan("vms-1", VM_SITE, discovery=True, real_agent=True),
        IronicPlan("vms-2", VM_SITE, auth="http_basic", standby_for="vms-1", real_agent=True),
    ]


def virtual_machines(count: int) -> list[MachinePlan]:
    return [MachinePlan(f"vm-{number}", VM_SITE, "rack-1", virtual=True) for number in range(1, count + 1)]


def demo_plan(kubernetes: bool = False, vms: int = 0, kvm: bool = False) -> LabPlan:
    return LabPlan(
        ironics=[
            IronicPlan("ams-1", "ams"),
            IronicPlan("ams-2", "ams", auth="http_basic", tls=True, standby_for="ams-1"),
            IronicPlan("fra-1", "fra", auth="http_basic", discovery=True),
            *(virtual_ironics() if vms else []),
        ],
        machines=[
            *racks_of_machines("ams", 3, 6),
            *(replace(each, gpus=4 * each.name.endswith(("04", "05"))) for each in racks_of_machines("fra", 3, 6)),
            *(MachinePlan(f"unknown-{number}", "fra", f"rack-{number % 3 + 1}", True) for number in range(1, 9)),
            *(kubernetes_machines() if kubernetes else []),
            *virtual_machines(vms),
        ],
        pace=3,
        kvm=kvm,
    )
