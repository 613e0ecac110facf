"""Through these handles, a test or the demo controls one link, Ironic or machine of a running lab."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import requests

from deploy.lab import loopback
from deploy.lab.bmc_handle import LabBmc
from deploy.lab.errors import LabError
from deploy.lab.ironic_database import open_database
from deploy.lab.machine import factory_password
from deploy.lab.manifest import BMC_USERNAME, IRONIC_PASSWORD, IRONIC_USERNAME, Manifest
from deploy.lab.plan import IronicPlan, Options
from deploy.lab.vm import console
from deploy.lab.vm.guest_agent import CommandResult
from deploy.lab.vm.hardware import hardware_of

Control = Callable[..., Any]


class LabLink:
    def __init__(self, site: str, port: int, control: Control) -> None:
        self.site = site
        self.url = f"http://{loopback.IPV4}:{port}"
        self._control = control

    def status(self) -> str:
        return "cut" if self.site in self._control("GET", "status")["cut_links"] else "up"

    def cut(self) -> None:
        """Break every connection through the link, and drop new ones. The site's Ironics still reach its machines."""
        self._control("POST", "links/cut", {"site": self.site})

    def restore(self) -> None:
        self._control("POST", "links/restore", {"site": self.site})


class LabConductor:
    def __init__(self, manifest: Manifest, ironic: str, number: int, control: Control) -> None:
        self.number = number
        self.hostname = f"{loopback.IPV4}:{manifest.conductor_port(ironic, number)}"
        self.log_file = manifest.ironic_directory(ironic) / f"conductor-{number}.log"
        self._ironic = ironic
        self._control = control

    def status(self) -> str:
        return self._control("GET", "status")["ironics"][self._ironic]["conductors"][self.number - 1]

    def start(self) -> None:
        """Start the conductor unless it runs, and return once it has registered."""
        self._command("start")

    def stop(self) -> None:
        """Stop the conductor cleanly. Ironic then hands its nodes on without waiting for its heartbeat to time out."""
        self._command("stop")

    def kill(self) -> None:
        self._command("kill")

    def _command(self, action: str) -> None:
        self._control("POST", f"ironics/{self._ironic}/conductors/{self.number}/{action}")


class LabIronic:
    def __init__(self, manifest: Manifest, name: str, control: Control) -> None:
        plan = manifest.ironics[name]
        self.name = name
        self.site = plan.site
        self.auth = plan.auth
        self.standby_for = plan.standby_for
        self.discovery = plan.discovery
        self.real_agent = plan.real_agent
        self.url = manifest.ironic_url(name)
        self.username = None if plan.auth == "none" else IRONIC_USERNAME
        self.password = None if plan.auth == "none" else IRONIC_PASSWORD
        self.ca_certificate = manifest.ca_file.read_text() if plan.tls else None
        self.keystone_url = manifest.keystone_url_of(name) if plan.auth == "keystone" else None
        self.driver_info = manifest.driver_info(name)
        self.log_file = manifest.ironic_directory(name) / "ironic.log"
        self.conductors = [LabConductor(manifest, name, number, control) for number in range(1, plan.conductors + 1)]
        self._manifest = manifest
        self._control = control

    @property
    def plan(self) -> IronicPlan:
        """Return the Ironic's plan, with the options that its next start will use."""
        return Manifest.load(self._manifest.directory).ironics[self.name]

    def status(self) -> str:
        return self._control("GET", "status")["ironics"][self.name]["status"]

    def start(self) -> None:
        """Start the Ironic unless it runs, thaw it if it is frozen, and return once it answers."""
        self._command("start")

    def stop(self) -> None:
        self._command("stop")

    def kill(self) -> None:
        self._command("kill")

    def restart(self) -> None:
        self._command("restart")

    def freeze(self) -> None:
        self._command("freeze")

    def thaw(self) -> None:
        self._command("thaw")

    def wipe(self) -> None:
        self._command("wipe")

    def isolate(self) -> None:
        """Make the Ironic unreachable through the lab's links. It keeps running, and keeps reaching the BMCs."""
        self._command("isolate")

    def reconnect(self) -> None:
        self._command("reconnect")

    def sync_power(self) -> None:
        """Have the Ironic start its periodic power sync now."""
        self._command("sync_power")

    def database(self) -> AbstractContextManager[sqlite3.Connection]:
        """Open the Ironic's SQLite database, to set up a test or clear away after it. The Ironic must not be frozen."""
        if self.conductors:
            raise LabError(f"{self.name} is on MariaDB, so it has no SQLite file to open. Use its API.")
        return open_database(self._manifest.ironic_directory(self.name))

    def _command(self, action: str) -> None:
        self._control("POST", f"ironics/{self.name}/{action}")

    def configure(self, options: Options) -> None:
        """Replace the Ironic's option overrides, from its next start on."""
        self._control("PUT", f"ironics/{self.name}/options", options)

    def request(self, method: str, path: str, json: Any = None, timeout: float = 60) -> requests.Response:
        """Call Ironic as an administrator, at its newest API version. The `/v1/` in front of `path` is optional."""
        headers = {"X-OpenStack-Ironic-API-Version": "latest"}
        with loopback.direct_session() as session:
            if self.auth == "http_basic":
                session.auth = (IRONIC_USERNAME, IRONIC_PASSWORD)
            elif self.auth == "keystone":
                headers["X-Auth-Token"] = self._system_token(session)
            url = f"{self.url}/v1/{path.lstrip('/').removeprefix('v1/')}"
            ca_file = str(self._manifest.ca_file)
            return session.request(method, url, json=json, headers=headers, verify=ca_file, timeout=timeout)

    def _system_token(self, session: requests.Session) -> str:
        user = {"name": self.username, "password": self.password, "domain": {"id": "default"}}
        auth: Any = {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"system": {"all": True}},
        }
        reply = session.post(f"{self.keystone_url}/auth/tokens", json={"auth": auth}, timeout=30)
        return reply.headers["X-Subject-Token"]


class LabMachine:
    bmc_username = BMC_USERNAME

    def __init__(self, manifest: Manifest, name: str, control: Control, board: int = 0) -> None:
        plan = manifest.machines[name]
        self.name = name
        self.site = plan.site
        self.rack = plan.rack
        self.unknown = plan.unknown
        self.virtual = plan.virtual
        self.ipmi = plan.ipmi
        self.hardware = hardware_of(plan).with_board(board)
        # It is the one it starts with, whatever `set_bmc_password` has done since.
        self.bmc_password = factory_password(self.hardware)
        self.console_log = manifest.machine_directory(name) / console.LOG_FILE
        self.uuid = self.hardware.uuid
        self.serial = self.hardware.serial
        self.macs = self.hardware.macs
        self.boot_mac = self.hardware.boot_mac
        self.system_path = f"/redfish/v1/Systems/{self.uuid}"
        self.bmc = LabBmc(name, control)
        self._manifest = manifest
        self._control = control

    @property
    def bmc_address(self) -> str:
        return self.bmc_url("ipmi" if self.ipmi else "redfish-virtualmedia")

    def bmc_url(
        self, scheme: str = "redfish", tls: bool = False, ipv6: bool = False, through: "LabMachine | None" = None
    ) -> str:
        """Return the BMC's URL in Metal3's form. Only the protocol that the machine speaks is answered.

        With `through`, it is the machine's URL on that machine's BMC, whose `also_manages` has to name it.
        """
        if scheme in ("ipmi", "libvirt"):
            # IPMI has no path, so only the port can tell two machines apart.
            host = f"[{loopback.IPV6}]" if ipv6 else loopback.IPV4
            unanswered = 6230 + list(self._manifest.machines).index(self.name)
            return f"{scheme}://{host}:{self._manifest.ipmi_ports.get(self.name, unanswered)}"
        return f"{scheme}+{(through or self).redfish_address(tls, ipv6)}{self.system_path}"

    def redfish_address(self, tls: bool = False, ipv6: bool = False) -> str:
        host = f"[{loopback.IPV6}]" if ipv6 else loopback.IPV4
        return f"{'https' if tls else 'http'}://{host}:{self._manifest.redfish_port(self.name, tls)}"

    @property
    def driver_info(self) -> dict[str, str]:
        """Return the `driver_info` for creating the machine's node directly in an Ironic."""
        if self.ipmi:
            return {
                "ipmi_address": loopback.IPV4,
                "ipmi_port": str(self._manifest.ipmi_ports[self.name]),
                "ipmi_username": self.bmc_username,
                "ipmi_password": self.bmc_password,
            }
        return {
            "redfish_address": self.redfish_address(),
            "redfish_system_id": self.system_path,
            "redfish_username": self.bmc_username,
            "redfish_password": self.bmc_password,
        }

    def power(self) -> str:
        return self._read("power")

    def running(self) -> str | None:
        """Return what the machine has booted: `agent`, `rescue`, `live_iso`, `disk`, `bios_setup` or None."""
        return self._read("running")

    def disks(self) -> dict[str, str | None]:
        """Return what each disk holds: the URL of the image written to it, a test's own text, or None."""
        return self._read("disks")

    def media(self) -> str | None:
        """Return the URL in the machine's virtual CD drive."""
        return self._read("media")

    def config_drive(self) -> dict[str, Any] | None:
        """Return the `user_data`, `meta_data` and `network_data` that came with the last image."""
        return self._read("config_drive")

    def bios(self) -> dict[str, Any]:
        return self._read("bios")

    def pending_bios(self) -> dict[str, Any]:
        return self._read("pending_bios")

    def firmware(self) -> dict[str, str]:
        """Return the version of each component, by Ironic's name for it."""
        return self._read("firmware")

    def volumes(self) -> list[dict[str, Any]]:
        return self._read("volumes")

    def events(self) -> list[dict[str, Any]]:
        """Return the BMC's event log, oldest first. An entry has an `id`, `created`, `severity` and `message`."""
        return self._read("events")

    def boot_override(self) -> tuple[str, str]:
        """Return the Redfish boot target, and whether it holds `Once`, is `Continuous` or is `Disabled`."""
        return self._read("boot_device"), self._read("boot_override")

    def rescue_password(self) -> str | None:
        """Return the hash that Ironic gave the running rescue system."""
        return self._read("rescue_password")

    def run(self, script: str, timeout: float = 120) -> CommandResult:
        """Run a shell script as root inside a virtual machine, be it in the agent's ramdisk or in the lab's Debian."""
        order = {"script": script, "timeout": timeout}
        return CommandResult(**self._control("POST", f"machines/{self.name}/run", order))

    def set_power(self, power: str) -> None:
        """Press the button, as a technician would. That is no BMC write."""
        self._order(power=power)

    def install(self, image: str = "installed elsewhere", media: str | None = None) -> None:
        """Make it a running machine that something else installed, optionally with a URL in its CD drive."""
        self._order(install=image, media=media)

    def set_boot_mode(self, mode: str) -> None:
        """Choose `UEFI`, `UEFISecureBoot` or `legacy` in the firmware's setup. That is no BMC write."""
        self._order(boot_mode=mode)

    def boot_from_network(self, ironic: str) -> None:
        """Put the network first in its boot order, and have DHCP point at that Ironic. That is no BMC write."""
        self._order(boot_server=ironic)

    def set_bios(self, **settings: Any) -> None:
        """Change settings at once, in the firmware's setup. That is no BMC write."""
        self._order(bios=settings)

    def set_firmware(self, component: str, version: str) -> None:
        self._order(firmware=component, version=version)

    def add_drives(self, count: int) -> None:
        """Plug in this many equal SSDs of 960 GB."""
        self._order(add_drives=count)

    def create_volume(self, level: str, drives: list[str], name: str = "") -> None:
        """Make a hardware volume of all the room on these drives, in the controller's setup. That is no BMC write."""
        self._order(volume=level, drives=drives, name=name)

    def add_event(self, message: str, severity: str = "OK") -> None:
        self._order(event=message, severity=severity)

    def swap_board(self) -> "LabMachine":
        """Replace the board, and return a handle that has the new MACs, serial number and BMC password."""
        self._order(swap_board=True)
        return self.with_present_board()

    def with_present_board(self) -> "LabMachine":
        """Return a handle with the facts of the board that is fitted now. Those of `lab.machines` are the first's."""
        return LabMachine(self._manifest, self.name, self._control, self._read("board"))

    def write_disk(self, disk: str, content: str | None) -> None:
        self._order(disk=disk, content=content)

    def hold(self, step: str) -> None:
        """Park the agent or the BMC at one of `machine.STEPS`, before the step has any effect."""
        self._order(hold=step)

    def wait_until_held(self, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while not self._read("held"):
            if time.monotonic() > deadline:
                raise LabError(f"{self.name} did not reach its hold within {timeout} s.")
            time.sleep(0.05)

    def release(self) -> None:
        self._order(hold=None)

    def fail_next(self, step: str) -> None:
        """Fail one of `machine.FAILURES` once. After a failed `boot` no agent calls Ironic."""
        self._order(fail=step)

    def set_bmc_password(self, password: str) -> None:
        """Give the BMC's first account this password, unlock it, and end its sessions."""
        self._control("POST", f"machines/{self.name}/bmc", {"password": password})

    def set_health(self, health: str) -> None:
        """Set the health that the BMC reports: `OK`, `Warning` or `Critical`."""
        self._order(health=health)

    def lose(self, *parts: str) -> None:
        """Make the machine lack exactly these parts from now on: disks by name, and `dimm`."""
        self._order(lost=parts)

    def boot_agent(self, ironic: str, iso: bool = False) -> None:
        """Boot that Ironic's agent unasked, as a machine does that has just been racked."""
        self._order(boot_agent=ironic, iso=iso)

    def reset(self) -> None:
        self._order(reset=True)

    def _read(self, fact: str) -> Any:
        return self._control("GET", f"machines/{self.name}")[fact]

    def _order(self, **order: Any) -> None:
        self._control("POST", f"machines/{self.name}", order)
