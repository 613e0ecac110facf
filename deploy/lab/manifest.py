"""The manifest keeps the lab's parts, ports and credentials, which are chosen once, in the lab's directory."""

import json
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path

from deploy.embedded.files import write_private
from deploy.lab import loopback
from deploy.lab.errors import LabError
from deploy.lab.plan import IronicPlan, LabPlan, MachinePlan, needs_guest_images

# Distinctive, so that a test can search for them where no secret belongs.
BMC_USERNAME = "admin"
BMC_PASSWORD = "lab-bmc-secret-7f3a9c"
IPMI_PASSWORD = "lab-ipmi-secret-52e0"  # IPMI allows 20 bytes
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
    kvm: bool = False
    guest_ports: list[int] = field(default_factory=list)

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
        manifest.pace, manifest.kvm, manifest.guest_ports = plan.pace, plan.kvm, list(plan.guest_ports)
        manifest.ipv6 = loopback.can_listen(loopback.IPV6, 0)
        manifest._assign_port("services")
        for machine in plan.machines:
            if machine.name not in manifest.machines and not machine.ipmi:
                manifest._assign_port(f"bmc/{machine.name}")
                manifest._assign_port(f"bmc-tls/{machine.name}")
            if manifest.machines.setdefault(machine.name, machine).virtual:
                manifest._assign_port(f"agent/{machine.name}")
            if manifest.machines[machine.name].ipmi:
                manifest._assign_port(f"ipmi/{machine.name}")
        for ironic in plan.ironics:
            manifest.put_ironic(manifest.ironics.get(ironic.name, ironic))
        for site in manifest.sites:
            manifest._assign_port(f"link/{site}")
        manifest.save()
        return manifest

    def put_ironic(self, plan: IronicPlan) -> None:
        self.ironics[plan.name] = plan
        self._assign_port(f"ironic/{plan.name}")
        for number in range(1, plan.conductors + 1):
            self._assign_port(f"ironic/{plan.name}/conductor-{number}")
        if plan.conductors:
            self._assign_port(f"ironic/{plan.name}/database")
        if plan.real_keystone:
            self._assign_port(f"keystone/{plan.name}")

    def remove_ironic(self, name: str) -> None:
        del self.ironics[name], self.ports[f"ironic/{name}"]
        for listener in [each for each in self.ports if each.startswith(f"ironic/{name}/")]:
            del self.ports[listener]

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
    def needs_guest_images(self) -> bool:
        return needs_guest_images(self.ironics.values(), self.machines.values())

    @property
    def services_url_for_guests(self) -> str:
        """Return a URL that serves guests and conductors alike. The agent's ramdisk maps `localhost` to the lab."""
        return f"http://localhost:{self.ports['services']}"

    @property
    def vm_files_url(self) -> str:
        return f"{self.services_url_for_guests}/vm"

    @property
    def ports_for_guests(self) -> list[int]:
        ironics = [self.ironic_port(name) for name, plan in list(self.ironics.items()) if plan.real_agent]
        return sorted({self.ports["services"], *ironics, *self.guest_ports})

    @property
    def sites(self) -> list[str]:
        return sorted({each.site for each in self.ironics.values()} | {each.site for each in self.machines.values()})

    @property
    def link_ports(self) -> dict[str, int]:
        return {name.removeprefix("link/"): port for name, port in self.ports.items() if name.startswith("link/")}

    @property
    def ipmi_ports(self) -> dict[str, int]:
        return {name: self.ports[f"ipmi/{name}"] for name, plan in self.machines.items() if plan.ipmi}

    def redfish_port(self, machine: str, tls: bool) -> int:
        """Return the port of the machine's BMC. The machines of an earlier release's lab keep the one they share."""
        if self.machines[machine].ipmi:
            raise LabError(f"{machine} speaks IPMI, so it has no Redfish address.")
        listener = "bmc-tls" if tls else "bmc"
        return self.ports.get(f"{listener}/{machine}") or self.ports[listener]

    def machine_directory(self, name: str) -> Path:
        return self.directory / "machines" / name

    @property
    def keystone_url(self) -> str:
        return f"{self.services_url}/identity/v3"

    def keystone_url_of(self, ironic: str) -> str:
        if self.ironics[ironic].real_keystone:
            return f"http://{loopback.IPV4}:{self.ports[f'keystone/{ironic}']}/v3"
        return self.keystone_url

    @property
    def certificates(self) -> Path:
        return self.directory / "certificates"

    @property
    def ca_file(self) -> Path:
        return self.certificates / "ca.crt"

    def ironic_port(self, name: str) -> int:
        return self.ports[f"ironic/{name}"]

    def conductor_port(self, ironic: str, number: int) -> int:
        return self.ports[f"ironic/{ironic}/conductor-{number}"]

    def database_port(self, ironic: str) -> int:
        return self.ports[f"ironic/{ironic}/database"]

    def ironic_url(self, name: str) -> str:
        return f"{'https' if self.ironics[name].tls else 'http'}://{loopback.IPV4}:{self.ironic_port(name)}"

    def ironic_url_for_agents(self, name: str) -> str:
        return f"http://localhost:{self.ironic_port(name)}"

    def ironic_directory(self, name: str) -> Path:
        return self.directory / "ironics" / name

    def driver_info(self, ironic: str) -> dict[str, str]:
        """Return the agent images that a node has to name. A distribution has the others in its ironic.conf."""
        images = self.agent_images(ironic)
        return {"deploy_iso": images["deploy_iso"]} if self.ironics[ironic].distribution else images

    def agent_images(self, ironic: str) -> dict[str, str]:
        if self.ironics[ironic].real_agent:
            # Given no deploy_iso, Ironic builds one for each boot, with its own URL and the agent's token.
            base = f"{self.vm_files_url}/agent"
            return {"deploy_kernel": f"{base}/agent.kernel", "deploy_ramdisk": f"{base}/agent.initramfs"}
        base = f"{self.services_url}/agent-images/{ironic}"
        return {
            "deploy_iso": f"{base}/agent.iso",
            "deploy_kernel": f"{base}/agent.kernel",
            "deploy_ramdisk": f"{base}/agent.initramfs",
        }
