"""One Ironic and one machine of a running lab, as a test or the demo sees them."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import requests

from deploy.lab import loopback
from deploy.lab.errors import LabError
from deploy.lab.hardware import Hardware
from deploy.lab.ironic_database import open_database
from deploy.lab.manifest import BMC_PASSWORD, BMC_USERNAME, IRONIC_PASSWORD, IRONIC_USERNAME, Manifest
from deploy.lab.plan import IronicPlan, Options

Control = Callable[..., Any]


class LabIronic:
    def __init__(self, manifest: Manifest, name: str, control: Control) -> None:
        plan = manifest.ironics[name]
        self.name = name
        self.site = plan.site
        self.auth = plan.auth
        self.standby_for = plan.standby_for
        self.discovery = plan.discovery
        self.url = manifest.ironic_url(name)
        self.username = None if plan.auth == "none" else IRONIC_USERNAME
        self.password = None if plan.auth == "none" else IRONIC_PASSWORD
        self.ca_certificate = manifest.ca_file.read_text() if plan.tls else None
        self.keystone_url = manifest.keystone_url if plan.auth == "keystone" else None
        self.driver_info = manifest.driver_info(name)
        self.log_file = manifest.ironic_directory(name) / "ironic.log"
        self._manifest = manifest
        self._control = control

    @property
    def plan(self) -> IronicPlan:
        """With the options that the next start will use."""
        return Manifest.load(self._manifest.directory).ironics[self.name]

    def status(self) -> str:
        return self._control("GET", "status")["ironics"][self.name]["status"]

    def start(self) -> None:
        """Returns when it answers. Thaws a frozen Ironic, and leaves a running one alone."""
        self._steer("start")

    def stop(self) -> None:
        self._steer("stop")

    def kill(self) -> None:
        self._steer("kill")

    def restart(self) -> None:
        self._steer("restart")

    def freeze(self) -> None:
        self._steer("freeze")

    def thaw(self) -> None:
        self._steer("thaw")

    def wipe(self) -> None:
        self._steer("wipe")

    def sync_power(self) -> None:
        """Have it start its periodic power sync now."""
        self._steer("sync_power")

    def database(self) -> AbstractContextManager[sqlite3.Connection]:
        """For setting up and clearing away, and not while it is frozen."""
        return open_database(self._manifest.ironic_directory(self.name))

    def _steer(self, action: str) -> None:
        self._control("POST", f"ironics/{self.name}/{action}")

    def configure(self, options: Options) -> None:
        """Replace its overrides, from the next start on."""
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
    bmc_password = BMC_PASSWORD  # the one it starts with, whatever `set_bmc_password` has done since

    def __init__(self, manifest: Manifest, name: str, control: Control) -> None:
        plan = manifest.machines[name]
        self.name = name
        self.site = plan.site
        self.rack = plan.rack
        self.unknown = plan.unknown
        self.hardware = Hardware(plan)
        self.uuid = self.hardware.uuid
        self.serial = self.hardware.serial
        self.macs = self.hardware.macs
        self.boot_mac = self.hardware.boot_mac
        self.system_path = f"/redfish/v1/Systems/{self.uuid}"
        self._manifest = manifest
        self._control = control

    @property
    def bmc_address(self) -> str:
        return self.bmc_url("redfish-virtualmedia")

    def bmc_url(self, scheme: str = "redfish", tls: bool = False, ipv6: bool = False) -> str:
        """A Metal3 BMC URL. Nothing answers at the IPMI ones."""
        origin = self.redfish_address(tls, ipv6)
        if scheme in ("ipmi", "libvirt"):
            # IPMI has no path, so only the port can tell two machines apart.
            host = f"[{loopback.IPV6}]" if ipv6 else loopback.IPV4
            return f"{scheme}://{host}:{6230 + list(self._manifest.machines).index(self.name)}"
        return f"{scheme}+{origin}{self.system_path}"

    def redfish_address(self, tls: bool = False, ipv6: bool = False) -> str:
        host = f"[{loopback.IPV6}]" if ipv6 else loopback.IPV4
        return f"{'https' if tls else 'http'}://{host}:{self._manifest.ports['bmc-tls' if tls else 'bmc']}"

    @property
    def driver_info(self) -> dict[str, str]:
        """For creating its node directly in an Ironic."""
        return {
            "redfish_address": self.redfish_address(),
            "redfish_system_id": self.system_path,
            "redfish_username": self.bmc_username,
            "redfish_password": self.bmc_password,
        }

    def power(self) -> str:
        return self._read("power")

    def running(self) -> str | None:
        """What it booted: `agent`, `live_iso`, `disk` or None."""
        return self._read("running")

    def disks(self) -> dict[str, str | None]:
        """What each device holds: the URL of the image written to it, a test's own text, or None."""
        return self._read("disks")

    def media(self) -> str | None:
        """The URL in its virtual CD drive."""
        return self._read("media")

    def config_drive(self) -> dict[str, Any] | None:
        """`user_data`, `meta_data` and `network_data`, as they came with the last image."""
        return self._read("config_drive")

    def set_power(self, power: str) -> None:
        """Press the button, as a technician would. That is no BMC write."""
        self._order(power=power)

    def install(self, image: str = "installed elsewhere", media: str | None = None) -> None:
        """Make it a running machine that something else installed, optionally with a URL in its CD drive."""
        self._order(install=image, media=media)

    def write_disk(self, disk: str, content: str | None) -> None:
        self._order(disk=disk, content=content)

    def hold(self, step: str) -> None:
        """Park the agent when it reaches `boot`, `erase` or `write_image`, before the step has any effect."""
        self._order(hold=step)

    def wait_until_held(self, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while not self._read("held"):
            if time.monotonic() > deadline:
                raise LabError(f"The agent on {self.name} did not reach its hold within {timeout} s.")
            time.sleep(0.05)

    def release(self) -> None:
        self._order(hold=None)

    def fail_next(self, step: str) -> None:
        """Fail the step once. After a failed `boot` no agent calls Ironic."""
        self._order(fail=step)

    def set_bmc_password(self, password: str) -> None:
        self._order(bmc_password=password)

    def set_health(self, health: str) -> None:
        """`OK`, `Warning` or `Critical`."""
        self._order(health=health)

    def lose(self, *parts: str) -> None:
        """From now on it lacks just these: disks by name, and `dimm`."""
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
