"""A simulated machine has a power state, firmware that chooses what to boot, and disks."""

import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Self
from urllib.parse import urlsplit

from deploy.lab import images
from deploy.lab.bios import FACTORY_SETTINGS
from deploy.lab.bmc_state import BmcState
from deploy.lab.firmware import FACTORY_VERSIONS
from deploy.lab.hardware import Hardware
from deploy.lab.journal import Journal
from deploy.lab.manifest import BMC_PASSWORD, IPMI_PASSWORD
from deploy.lab.network_boot import BootOffer, FindOffer

BURN_IN_STEPS = tuple(f"burnin_{part}" for part in ("cpu", "gpu", "disk", "memory", "network"))
# These take time, so they can be held as well as failed.
STEPS = ("boot", "erase", "write_image", "software_raid", *BURN_IN_STEPS, "flash")
FAILURES = (*STEPS, "bios", "volume", "rescue")
KEPT_EVENTS = 200


@dataclass
class AgentState:
    """This is the memory of a running agent. It lasts until the machine loses power."""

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
class Volume:
    id: str
    name: str
    level: str
    size_bytes: int
    # They are drives by ID, or for a software volume disks by name.
    drives: list[str]
    device: str
    software: bool


@dataclass
class FlashTask:
    id: str
    url: str
    component: str = ""
    version: str = ""
    error: str = ""
    ends: float = 0
    running: bool = True


@dataclass
class MachineState:
    disks: dict[str, str | None]
    bmc: BmcState
    power: str = "off"
    running: str | None = None  # "agent", "rescue", "live_iso", "disk" or "bios_setup"
    boot_device: str = "Hdd"
    boot_override: str = "Continuous"  # or "Once", or "Disabled"
    # The Ironic that DHCP points it at. With none, it finds whichever has a script for it.
    boot_server: str | None = None
    boot_mode: str = "UEFI"
    secure_boot: bool = False
    media: dict[str, dict[str, Any]] = field(default_factory=dict)
    config_drive: dict[str, Any] | None = None
    health: str = "OK"
    # Parts that have failed, and that no inventory lists: disks by name, and "dimm".
    lost: list[str] = field(default_factory=list)
    hold: str | None = None
    failures: list[str] = field(default_factory=list)
    agent: AgentState | None = None
    # This many boards have been swapped out.
    board: int = 0
    bios: dict[str, Any] = field(default_factory=FACTORY_SETTINGS.copy)
    pending_bios: dict[str, Any] = field(default_factory=dict)
    firmware: dict[str, str] = field(default_factory=FACTORY_VERSIONS.copy)
    tasks: list[FlashTask] = field(default_factory=list)
    added_drives: int = 0
    volumes: list[Volume] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    rescue_password: str | None = None

    @property
    def first_in_boot_order(self) -> str:
        return "Pxe" if self.boot_server else "Hdd"

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        # An earlier release stored a password, and no accounts.
        bmc = BmcState.from_json(saved["bmc"]) if "bmc" in saved else BmcState.with_password(saved.pop("bmc_password"))
        parts = {
            "agent": saved["agent"] and AgentState(**saved["agent"]),
            "tasks": [FlashTask(**each) for each in saved.get("tasks", ())],
            "volumes": [Volume(**each) for each in saved.get("volumes", ())],
        }
        return cls(**{**saved, "bmc": bmc, **parts})


def factory_password(hardware: Hardware) -> str:
    """Return the password of the first account on the BMC of this board."""
    if hardware.board:
        return f"new-board-{hardware.board}"
    return IPMI_PASSWORD if hardware.plan.ipmi else BMC_PASSWORD


def without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


class Machine:
    def __init__(self, hardware: Hardware, journal: Journal, pace: float, boot_offer: FindOffer) -> None:
        self.name = hardware.plan.name
        self.hardware = hardware
        self.pace = pace
        self.changed = threading.Condition()
        self._journal = journal
        self._boot_offer = boot_offer
        self._happenings: list[tuple[str, dict[str, Any]]] = []
        self.state = self._blank_state()
        if saved := journal.saved_state(self.name):
            self.state = MachineState.from_json(saved)
            self.hardware = hardware.with_board(self.state.board)

    def _blank_state(self) -> MachineState:
        password = factory_password(self.hardware)
        return MachineState({disk["name"]: None for disk in self.hardware.disks}, BmcState.with_password(password))

    @contextmanager
    def change(self) -> Iterator[MachineState]:
        """Alter the state, then save it together with whatever was recorded meanwhile."""
        with self.changed:
            yield self.state
            self._journal.commit(self.name, asdict(self.state), self._happenings)
            self._happenings = []
            self.changed.notify_all()

    def record(self, kind: str, **detail: Any) -> None:
        """Add an entry to the lab's log. Call this inside `change`."""
        self._happenings.append((kind, detail))

    def add_event(self, message: str, severity: str = "OK") -> None:
        """Add an entry to the BMC's event log. Call this inside `change`."""
        events = self.state.events
        number, now = events[-1]["id"] + 1 if events else 1, datetime.now(UTC).isoformat(timespec="seconds")
        event = {"id": number, "created": now, "severity": severity, "message": message}
        self.state.events = [*events[1 - KEPT_EVENTS :], event]

    def take_failure(self, step: str) -> bool:
        """Say whether the step was told to fail, which it then does only this once. Call this inside `change`."""
        if told := step in self.state.failures:
            self.state.failures.remove(step)
        return told

    def update(self, **values: Any) -> None:
        with self.change() as state:
            for name, value in values.items():
                setattr(state, name, value)

    def power_off(self) -> None:
        with self.change() as state:
            if state.power == "on":
                self.add_event("The system was powered off.")
            state.power, state.running, state.agent, state.rescue_password = "off", None, None, None

    def shut_down(self) -> None:
        """Ask the running system to power the machine off. A simulated one does so at once."""
        self.power_off()

    def power_on(self) -> None:
        with self.changed:
            if self.state.power == "off":
                self.reboot()

    def reboot(self, stray_agent: BootOffer | None = None, from_disc: bool = False) -> None:
        """Reboot the machine.

        With `stray_agent`, it boots that Ironic's agent this once, as if someone had chosen it.
        """
        with self.change() as state:
            self.add_event("The system was reset." if state.power == "on" else "The system was powered on.")
            state.power, state.agent, state.rescue_password = "on", None, None
            self.apply_pending_bios()
            offer = stray_agent or self._what_to_boot()
            device = ("Cd" if from_disc else "Pxe") if stray_agent else state.boot_device
            if state.boot_override != "Continuous":
                state.boot_device, state.boot_override = state.first_in_boot_order, "Disabled"
            if device == "BiosSetup":
                state.running = "bios_setup"
            elif offer is None:
                state.running = "disk" if any(state.disks.values()) else None
            elif offer.agent_for is None:
                state.running = "live_iso"
            else:
                state.running = "agent"
                state.agent = AgentState(
                    boot_id=uuid.uuid4().hex,
                    ironic=offer.agent_for,
                    network_boot=device == "Pxe",
                    unbidden=bool(stray_agent) or offer.to_inspect,
                    step="boot",
                    step_ends=time.time() + self.pace,
                )
            booted_from = device if offer or device == "BiosSetup" else "Hdd"
            self.record("boot", into=state.running, device=booted_from, mode=state.boot_mode)

    def apply_pending_bios(self) -> None:
        """Apply or refuse the pending BIOS settings, as the firmware does at each boot. Call this inside `change`."""
        state = self.state
        pending, state.pending_bios = state.pending_bios, {}
        if pending and self.take_failure("bios"):
            self.add_event("The BIOS refused its pending settings (a fault set in the lab).", "Warning")
        elif changed := {name: value for name, value in pending.items() if state.bios[name] != value}:
            state.bios = state.bios | changed
            self.record("bios_change", settings=changed)
            self.add_event(f"These BIOS settings were changed: {', '.join(changed)}.")

    def _what_to_boot(self) -> BootOffer | None:
        if self.state.boot_device == "Pxe":
            return self._boot_offer(self.hardware, self.state.boot_server)
        if self.state.boot_device == "Cd" and (disc := self.state.media.get("Cd")):
            return BootOffer(disc["agent_for"])
        return None

    def set_firmware(self, *, boot_mode: str, secure_boot: bool) -> None:
        self.update(boot_mode=boot_mode, secure_boot=secure_boot)

    def insert_media(self, device: str, url: str, content: Iterable[bytes]) -> None:
        agent_for = images.ironic_named_in(next(iter(content), b""))
        with self.change() as state:
            state.media[device] = {"url": url, "agent_for": agent_for}

    def eject_media(self, device: str) -> None:
        with self.change() as state:
            state.media.pop(device, None)

    def install(self, image: str, media: str | None) -> None:
        """Become a running machine that something else installed. Nothing is logged."""
        with self.change() as state:
            state.disks[next(iter(state.disks))] = image
            state.power, state.running, state.boot_device, state.agent = "on", "disk", "Hdd", None
            state.media = {"Cd": {"url": media, "agent_for": None}} if media else {}

    def swap_board(self) -> None:
        """Fit a board with other MACs, another serial number and a BMC as it left the factory. The disks stay."""
        with self.change() as old:
            self.hardware = self.hardware.with_board(old.board + 1)
            new = self._blank_state()
            new.board, new.bmc.options = self.hardware.board, old.bmc.options
            for kept in ("disks", "volumes", "added_drives", "config_drive", "lost", "boot_mode", "boot_server"):
                setattr(new, kept, getattr(old, kept))
            new.boot_device = new.first_in_boot_order
            self.state = new

    def reset(self) -> None:
        with self.change():
            self.hardware = self.hardware.with_board(0)
            self.state = self._blank_state()
