"""What is decided once and kept in the lab's directory: its parts, their ports and their credentials."""

import json
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path

from deploy.embedded.files import write_private
from deploy.lab import loopback
from deploy.lab.errors import LabError
from deploy.lab.plan import IronicPlan, LabPlan, MachinePlan

# Distinctive, so that a test can search for them where no secret belongs.
BMC_USERNAME = "admin"
BMC_PASSWORD = "lab-bmc-secret-7f3a9c"
IRONIC_USERNAME = "ironyard"
IRONIC_PASSWORD = "lab-ironic-secret-4d81be"

MANIFEST_FILE = "lab.json"


@dataclass
class Manifest:
    directory: Path
    ironics: dict[str, IronicPlan]
    machines: dict[str, MachinePlan]
    pace: float
    ports: dict[str, int]
    secret: str
    ipv6: bool

    @classmethod
    def load(cls, directory: Path) -> "Manifest":
        try:
            saved = json.loads((directory / MANIFEST_FILE).read_text())
        except FileNotFoundError:
            raise LabError(f"There is no lab in {directory}. Start one with `ironyard lab start`.") from None
        return cls(
            directory,
            {name: IronicPlan(**plan) for name, plan in saved.pop("ironics").items()},
            {name: MachinePlan(**plan) for name, plan in saved.pop("machines").items()},
            **saved,
        )

    @classmethod
    def prepare(cls, directory: Path, plan: LabPlan) -> "Manifest":
        """Add whatever of the plan the directory lacks. What it already has stays as it is."""
        if (directory / MANIFEST_FILE).exists():
            manifest = cls.load(directory)
        else:
            manifest = cls(directory, {}, {}, plan.pace, {}, secrets.token_hex(16), ipv6=False)
        manifest.pace = plan.pace
        manifest.ipv6 = loopback.can_listen(loopback.IPV6, 0)
        for listener in ("services", "bmc", "bmc-tls"):
            manifest._assign_port(listener)
        for machine in plan.machines:
            manifest.machines.setdefault(machine.name, machine)
        for ironic in plan.ironics:
            manifest.put_ironic(manifest.ironics.get(ironic.name, ironic))
        manifest.save()
        return manifest

    def put_ironic(self, plan: IronicPlan) -> None:
        self.ironics[plan.name] = plan
        self._assign_port(f"ironic/{plan.name}")

    def _assign_port(self, listener: str) -> None:
        if listener not in self.ports:
            self.ports[listener] = loopback.choose_port(set(self.ports.values()))

    def save(self) -> None:
        saved = asdict(self)
        del saved["directory"]
        write_private(self.directory / MANIFEST_FILE, json.dumps(saved, indent=2))

    @property
    def services_url(self) -> str:
        return f"http://{loopback.IPV4}:{self.ports['services']}"

    @property
    def keystone_url(self) -> str:
        return f"{self.services_url}/identity/v3"

    @property
    def certificates(self) -> Path:
        return self.directory / "certificates"

    @property
    def ca_file(self) -> Path:
        return self.certificates / "ca.crt"

    def ironic_port(self, name: str) -> int:
        return self.ports[f"ironic/{name}"]

    def ironic_url(self, name: str) -> str:
        return f"{'https' if self.ironics[name].tls else 'http'}://{loopback.IPV4}:{self.ironic_port(name)}"

    def ironic_directory(self, name: str) -> Path:
        return self.directory / "ironics" / name

    def driver_info(self, ironic: str) -> dict[str, str]:
        base = f"{self.services_url}/agent-images/{ironic}"
        return {
            "deploy_iso": f"{base}/agent.iso",
            "deploy_kernel": f"{base}/agent.kernel",
            "deploy_ramdisk": f"{base}/agent.initramfs",
        }
