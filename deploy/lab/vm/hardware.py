"""This module describes a virtual machine's hardware."""

from deploy.lab.hardware import DiskModel, Hardware, Model
from deploy.lab.plan import MachinePlan

GIB = 1024**3
# The files are sparse. The agent passes over a disk of less than 4 GiB.
DISKS = (
    DiskModel("/dev/sda", 5 * GIB, "QEMU", "QEMU HARDDISK", True, "0:0:0:0", "pci-0000:00:02.0-scsi-0:0:0:0"),
    DiskModel("/dev/sdb", 6 * GIB, "QEMU", "QEMU HARDDISK", True, "0:0:1:0", "pci-0000:00:02.0-scsi-0:0:1:0"),
)


class VirtualModel(Model):
    @property
    def threads(self) -> int:
        return self.sockets * self.cores_per_socket


MODEL = VirtualModel("Virtual V1", "QEMU Virtual CPU", cores_per_socket=1, memory_gib=2, disks=DISKS, sockets=1)


class VirtualHardware(Hardware):
    def __init__(self, plan: MachinePlan) -> None:
        super().__init__(plan)
        self.model = MODEL
        self.boot_mac = self.macs[0]
        self.disks = [self.describe_disk(index, disk) for index, disk in enumerate(DISKS)]


def hardware_of(plan: MachinePlan) -> Hardware:
    return VirtualHardware(plan) if plan.virtual else Hardware(plan)
