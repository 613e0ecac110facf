"""A virtual machine is a QEMU guest, behind the same BMC and the same log as a simulated machine."""

import logging
import shutil
from collections.abc import Iterable
from functools import partial

from deploy.lab import images
from deploy.lab.errors import LabError
from deploy.lab.journal import Journal
from deploy.lab.machine import Machine
from deploy.lab.manifest import Manifest
from deploy.lab.network_boot import BootOffer
from deploy.lab.vm import command_line, console
from deploy.lab.vm.cache import AGENT
from deploy.lab.vm.guest_agent import CommandResult
from deploy.lab.vm.hardware import VirtualHardware
from deploy.lab.vm.prerequisites import FIRMWARE_VARIABLES
from deploy.lab.vm.qemu import Qemu
from deploy.lab.vm.switch import Switch
from deploy.lab.vm.workspace import KERNEL_PARAMETERS

logger = logging.getLogger(__name__)

# Ironic gives this volume label to the discs that it builds. ISO 9660 keeps the label at this offset.
IRONICS_LABEL = b"VMEDIA_BOOT_ISO"
LABEL_OFFSET = 32808
BOOT_SIGNATURE = b"\x55\xaa"


class VirtualMachine(Machine):
    def __init__(self, manifest: Manifest, name: str, journal: Journal, switch: Switch) -> None:
        super().__init__(VirtualHardware(manifest.machines[name]), journal, manifest.pace, lambda *_: None)
        self._manifest = manifest
        self._switch = switch
        self._directory = manifest.machine_directory(name)
        self._disc = self._directory / command_line.DISC_FILE
        self._disks = [self._directory / command_line.disk_file(bay) for bay in range(len(self.hardware.disks))]
        self._qemu: Qemu | None = None
        if not (self._directory / command_line.VARIABLES_FILE).exists():
            self._make_blank()

    def _make_blank(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)
        self._disc.unlink(missing_ok=True)
        (self._directory / console.LOG_FILE).touch()
        for path, disk in zip(self._disks, self.hardware.disks, strict=True):
            with path.open("wb") as file:
                file.truncate(disk["size"])
        shutil.copyfile(FIRMWARE_VARIABLES, self._directory / command_line.VARIABLES_FILE)

    def resume(self) -> None:
        """Boot it again if it was on when the lab stopped, as a server does after a power cut."""
        if self.state.power == "on":
            self._reboot_or_log()

    def power_off(self) -> None:
        with self.changed:
            qemu, self._qemu = self._qemu, None
            if qemu:
                qemu.kill()
            super().power_off()

    def shut_down(self) -> None:
        if qemu := self._qemu:
            qemu.press_power_button()

    def reboot(self, stray_agent: BootOffer | None = None, from_disc: bool = False) -> None:
        if from_disc:
            raise LabError(f"{self.name} is a virtual machine, which boots an unasked agent only over the network.")
        with self.changed:
            into, device, boot_arguments = self._boot_choice(stray_agent)
            self.power_off()
            agent_port = self._manifest.ports[f"agent/{self.name}"]
            arguments = command_line.machine_arguments(
                self.hardware, self._manifest.kvm, agent_port, self._manifest.ports_for_guests
            )
            on_line = partial(self._note_disk_work, console.AgentLog())
            self._qemu = Qemu(self._directory, arguments + boot_arguments, self._switch, on_line, self._qemu_ended)
            with self.change() as state:
                state.power, state.running = "on", into
                self.record("boot", into=into, device=device, mode=state.boot_mode)

    def _boot_choice(self, stray_agent: BootOffer | None) -> tuple[str | None, str, list[str]]:
        """Return what will boot, from which device, and the arguments that make it so."""
        if stray_agent and stray_agent.agent_for:
            return "agent", "Pxe", command_line.network_boot_arguments(self._agent_of(stray_agent.agent_for))
        has_disc = "Cd" in self.state.media
        if has_disc and self.state.boot_device == "Cd":
            with self._disc.open("rb") as disc:
                is_agent = disc.read(LABEL_OFFSET + len(IRONICS_LABEL)).endswith(IRONICS_LABEL)
            return "agent" if is_agent else "live_iso", "Cd", command_line.disc_arguments(boots=True)
        into = "disk" if self._has_partition_table() else None
        return into, "Hdd", command_line.disc_arguments(boots=False) if has_disc else []

    def _agent_of(self, ironic: str) -> command_line.NetworkBoot:
        if not self._manifest.ironics[ironic].real_agent:
            raise LabError(f"{ironic} is set up for simulated agents, and {self.name} is a virtual machine.")
        url = self._manifest.ironic_url_for_agents(ironic)
        parameters = [KERNEL_PARAMETERS, f"ipa-api-url={url}", f"BOOTIF={self.hardware.boot_mac}"]
        parameters.append(f"ipa-inspection-callback-url={url}/v1/continue_inspection")
        files = AGENT.directory
        return command_line.NetworkBoot(files / "agent.kernel", files / "agent.initramfs", " ".join(parameters))

    def _has_partition_table(self) -> bool:
        for path in self._disks:
            with path.open("rb") as disk:
                if disk.read(512).endswith(BOOT_SIGNATURE):
                    return True
        return False

    def _qemu_ended(self, qemu: Qemu, reset: bool) -> None:
        with self.changed:
            if qemu is self._qemu:
                self.power_off()
                if reset:
                    self._reboot_or_log()

    def _reboot_or_log(self) -> None:
        try:
            self.reboot()
        except LabError as error:
            logger.warning("%s stays off. %s", self.name, error)

    def _note_disk_work(self, agent_log: console.AgentLog, line: str) -> None:
        if entry := agent_log.entry_for(line):
            with self.change():
                self.record(entry[0], **entry[1])

    def set_firmware(self, *, boot_mode: str, secure_boot: bool) -> None:
        if boot_mode != "UEFI" or secure_boot:
            raise LabError(f"{self.name} is a virtual machine, which boots only by UEFI without secure boot.")

    def insert_media(self, device: str, url: str, content: Iterable[bytes]) -> None:
        """Download the disc into the virtual drive. The guest sees it from its next boot on."""
        if device != "Cd":
            raise LabError(f"{self.name} is a virtual machine, whose only virtual media device is Cd.")
        download = self._disc.with_suffix(".download")
        try:
            with download.open("w+b") as file:
                file.writelines(content)
                file.seek(0)
                if ironic := images.ironic_named_in(file.read(4096)):
                    raise LabError(
                        f"This is the simulated agent of {ironic}, which the virtual machine {self.name} cannot boot. "
                        "Move the host to an Ironic that has the real agent."
                    )
            with self.change() as state:
                download.replace(self._disc)
                state.media[device] = {"url": url, "agent_for": None}
        finally:
            download.unlink(missing_ok=True)

    def eject_media(self, device: str) -> None:
        with self.changed:
            super().eject_media(device)
            if device == "Cd":
                self._disc.unlink(missing_ok=True)

    def run(self, script: str, timeout: float) -> CommandResult:
        if not (qemu := self._qemu):
            raise LabError(f"{self.name} is off. Power it on first.")
        return qemu.guest.run(script, timeout)

    def reset(self) -> None:
        with self.changed:
            self.power_off()
            self._make_blank()
            super().reset()
