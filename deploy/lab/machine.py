"""A simulated server: its power, its firmware's choice of what to boot, and its disks."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any
from urllib.parse import urlsplit

from deploy.lab.hardware import Hardware
from deploy.lab.journal import Journal
from deploy.lab.manifest import BMC_PASSWORD
from deploy.lab.network_boot import BootOffer

STEPS = ("boot", "erase", "write_image")


@dataclass
class AgentState:
    """The memory of a running agent. It lasts until the machine loses power."""

    boot_id: str
    ironic: str
    network_boot: bool
    step: str | None
    step_ends: float
    step_params: dict[str, Any] = field(default_factory=dict)
    node_uuid: str | None = None
    token: str | None = None
    inventory_sent: bool = False
    # No Ironic booted it, so it tells one about the machine unasked.
    unbidden: bool = False
    commands: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class MachineState:
    disks: dict[str, str | None]
    power: str = "off"
    running: str | None = None  # "agent", "live_iso" or "disk"
    boot_device: str = "Hdd"
    boot_mode: str = "UEFI"
    secure_boot: bool = False
    media: dict[str, dict[str, Any]] = field(default_factory=dict)
    config_drive: dict[str, Any] | None = None
    bmc_password: str = BMC_PASSWORD
    health: str = "OK"
    # Parts that have failed, and that no inventory lists: disks by name, and "dimm".
    lost: list[str] = field(default_factory=list)
    hold: str | None = None
    failures: list[str] = field(default_factory=list)
    agent: AgentState | None = None


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


class Machine:
    def __init__(
        self, hardware: Hardware, journal: Journal, pace: float, boot_offer: Callable[[list[str]], BootOffer | None]
    ) -> None:
        self.name = hardware.plan.name
        self.hardware = hardware
        self.pace = pace
        self.changed = threading.Condition()
        self._journal = journal
        self._boot_offer = boot_offer
        self._happenings: list[tuple[str, dict[str, Any]]] = []
        self.state = self._blank_state()
        if saved := journal.saved_state(self.name):
            self.state = MachineState(**{**saved, "agent": saved["agent"] and AgentState(**saved["agent"])})

    def _blank_state(self) -> MachineState:
        return MachineState(disks={disk["name"]: None for disk in self.hardware.disks})

    @contextmanager
    def change(self) -> Iterator[MachineState]:
        """Alter the state, then save it together with whatever was recorded meanwhile."""
        with self.changed:
            yield self.state
            self._journal.commit(self.name, asdict(self.state), self._happenings)
            self._happenings = []
            self.changed.notify_all()

    def record(self, kind: str, **detail: Any) -> None:
        """Log something. Call it inside `change`."""
        self._happenings.append((kind, detail))

    def update(self, **values: Any) -> None:
        with self.change() as state:
            for name, value in values.items():
                setattr(state, name, value)

    def power_off(self) -> None:
        self.update(power="off", running=None, agent=None)

    def power_on(self) -> None:
        with self.changed:
            if self.state.power == "off":
                self.reboot()

    def reboot(self, stray_agent: BootOffer | None = None, from_disc: bool = False) -> None:
        """With `stray_agent`, someone has it boot that Ironic's agent this once."""
        with self.change() as state:
            state.power, state.agent = "on", None
            offer = stray_agent or self._what_to_boot()
            device = ("Cd" if from_disc else "Pxe") if stray_agent else state.boot_device
            if offer is None:
                state.running = "disk" if any(state.disks.values()) else None
            elif offer.agent_for is None:
                state.running = "live_iso"
            else:
                state.running = "agent"
                state.agent = AgentState(
                    boot_id=uuid.uuid4().hex,
                    ironic=offer.agent_for,
                    network_boot=device == "Pxe",
                    unbidden=bool(stray_agent),
                    step="boot",
                    step_ends=time.time() + self.pace,
                )
            self.record("boot", into=state.running, device=device if offer else "Hdd", mode=state.boot_mode)

    def _what_to_boot(self) -> BootOffer | None:
        if self.state.boot_device == "Pxe":
            return self._boot_offer(self.hardware.macs)
        if self.state.boot_device == "Cd" and (disc := self.state.media.get("Cd")):
            return BootOffer(disc["agent_for"])
        return None

    def install(self, image: str, media: str | None) -> None:
        """Become a running machine that something else installed. Nothing is logged."""
        with self.change() as state:
            state.disks[self.hardware.disks[0]["name"]] = image
            state.power, state.running, state.boot_device, state.agent = "on", "disk", "Hdd", None
            state.media = {"Cd": {"url": media, "agent_for": None}} if media else {}

    def reset(self) -> None:
        with self.change():
            self.state = self._blank_state()
