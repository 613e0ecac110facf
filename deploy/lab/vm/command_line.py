"""These arguments make QEMU one of the lab's machines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from deploy.lab import loopback
from deploy.lab.hardware import MANUFACTURER, Hardware
from deploy.lab.vm.prerequisites import FIRMWARE

# These files lie in the machine's directory, where QEMU runs.
VARIABLES_FILE = "uefi-variables.fd"
DISC_FILE = "disc.iso"
# These addresses exist only inside each guest's own user-mode network. The files in guest/ name them too.
GUEST_ADDRESS = "10.0.2.15"
LAB_ADDRESS = "10.0.2.100"
AGENT_PORT = 9999


@dataclass(frozen=True)
class NetworkBoot:
    """This holds what a network boot would have loaded."""

    kernel: Path
    ramdisk: Path
    parameters: str


def disk_file(bay: int) -> str:
    return f"disk-{bay}.raw"


def machine_arguments(hardware: Hardware, kvm: bool, agent_port: int, lab_ports: Sequence[int]) -> list[str]:
    """Return QEMU's arguments for the machine. They refer to the network `switch`, which the caller must supply."""
    # With `restrict`, the guest reaches the forwarded ports and nothing else.
    network = ["user,id=lab,restrict=on,ipv6=off"]
    network.append(f"hostfwd=tcp:{loopback.IPV4}:{agent_port}-{GUEST_ADDRESS}:{AGENT_PORT}")
    # A forward to a command is the only kind that takes more than one connection. Its errors would be sent too.
    relay = f"socat -lf/dev/null -b65536 STDIO,,shut-down TCP:{loopback.IPV4}"
    network += [f"guestfwd=tcp:{LAB_ADDRESS}:{port}-cmd:{relay}:{port}" for port in lab_ports]
    identity = f"manufacturer={MANUFACTURER},product={hardware.model.name},serial={hardware.serial}"
    arguments = [
        *("-machine", "q35", "-accel", "kvm" if kvm else "tcg", "-cpu", "host" if kvm else "qemu64"),
        *("-m", f"{hardware.model.memory_gib}G", "-uuid", hardware.uuid, "-smbios", f"type=1,{identity}"),
        *("-smbios", f"type=11,value={hardware.boot_mac},value={agent_port}"),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={FIRMWARE}"),
        *("-drive", f"if=pflash,format=raw,file={VARIABLES_FILE}"),
        *("-device", "virtio-rng-pci", "-device", "virtio-scsi-pci", "-netdev", ",".join(network)),
        *("-device", f"virtio-net-pci,netdev=lab,mac={hardware.macs[0]},romfile="),
        *("-device", f"virtio-net-pci,netdev=switch,mac={hardware.macs[1]},romfile="),
    ]
    for bay, disk in enumerate(hardware.disks):
        arguments += ["-drive", f"if=none,id=disk{bay},format=raw,cache=unsafe,discard=unmap,file={disk_file(bay)}"]
        identity = f"serial={disk['serial']},wwn={disk['wwn']}"
        arguments += ["-device", f"scsi-hd,drive=disk{bay},scsi-id={bay},{identity},bootindex={bay + 2}"]
    return arguments


def disc_arguments(boots: bool) -> list[str]:
    drive = f"if=none,id=disc,format=raw,readonly=on,media=cdrom,file={DISC_FILE}"
    return ["-drive", drive, "-device", f"scsi-cd,drive=disc,scsi-id=5{',bootindex=1' if boots else ''}"]


def network_boot_arguments(boot: NetworkBoot) -> list[str]:
    return ["-kernel", str(boot.kernel), "-initrd", str(boot.ramdisk), "-append", boot.parameters]
