"""A machine's hardware follows from its name, so it is the same in every run."""

import copy
import hashlib
import ipaddress
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

from deploy.lab.firmware import FACTORY_VERSIONS
from deploy.lab.plan import MachinePlan

GB = 1000**3
DIMM_GIB = 32
MANUFACTURER = "Ironyard Lab"


@dataclass(frozen=True)
class DiskModel:
    name: str
    size: int
    vendor: str
    model: str
    rotational: bool
    hctl: str | None
    path: str
    transport: str | None = None


@dataclass(frozen=True)
class Model:
    name: str
    processor: str
    cores_per_socket: int
    memory_gib: int
    disks: tuple[DiskModel, ...]
    sockets: int = 2

    @property
    def threads(self) -> int:
        return self.sockets * self.cores_per_socket * 2


SSD = DiskModel("/dev/sda", 480 * GB, "ATA", "Boot SSD 480", False, "0:0:0:0", "pci-0000:00:17.0-ata-1", "sata")
HDD = DiskModel(
    "/dev/sdb", 4000 * GB, "SEAGATE", "Bulk HDD 4000", True, "1:0:0:0", "pci-0000:3b:00.0-scsi-0:0:0:0", "sas"
)
NVME = DiskModel("/dev/nvme0n1", 1920 * GB, "KIOXIA", "Fast NVMe 1920", False, None, "pci-0000:5e:00.0-nvme-1", "nvme")
MODELS = (
    Model("Compute C1", "Intel(R) Xeon(R) Silver 4314 CPU @ 2.40GHz", 16, 128, (SSD, HDD)),
    Model("Storage S2", "Intel(R) Xeon(R) Gold 6338 CPU @ 2.00GHz", 32, 256, (SSD, HDD, NVME)),
)


def _link_local(mac: str) -> str:
    """Return the IPv6 address that Linux derives from a MAC, by modified EUI-64."""
    octets = bytes.fromhex(mac.replace(":", ""))
    interface = bytes([octets[0] ^ 2]) + octets[1:3] + b"\xff\xfe" + octets[3:]
    return str(ipaddress.IPv6Address(b"\xfe\x80" + bytes(6) + interface))


def _serial(digest: bytes) -> str:
    return f"LAB{digest[16:20].hex().upper()}"


class Hardware:
    def __init__(self, plan: MachinePlan) -> None:
        self.plan = plan
        self._digest = hashlib.sha256(plan.name.encode()).digest()
        self.uuid = str(uuid.UUID(bytes=self._digest[:16], version=4))
        self.model = MODELS[self._digest[20] % len(MODELS)]
        self._fit_board(0)
        self.boot_mac = self.macs[1 if self._digest[25] % 3 == 0 else 0]
        self.disks = [self.describe_disk(index, disk) for index, disk in enumerate(self.model.disks)]

    def _fit_board(self, board: int) -> None:
        digest = hashlib.sha256(f"{self.plan.name}/{board}".encode()).digest() if board else self._digest
        self.board = board
        self.serial = _serial(digest)
        self.macs = [f"52:{digest[21:25].hex(':')}:{port:02x}" for port in (1, 2)]

    def with_board(self, board: int) -> Self:
        """Return the same machine after this many board swaps. Its UUID stays, since its BMC's URL holds that."""
        swapped = copy.copy(self)
        swapped._fit_board(board)
        swapped.boot_mac = swapped.macs[self.macs.index(self.boot_mac)]
        return swapped

    def describe_disk(self, index: int, disk: DiskModel) -> dict[str, Any]:
        wwn = f"0x5000{self._digest[26:31].hex()}{index:02x}"
        return {
            "name": disk.name,
            "size": disk.size,
            "vendor": disk.vendor,
            "model": disk.model,
            "rotational": disk.rotational,
            "serial": f"{_serial(self._digest)}D{index}",
            "wwn": wwn,
            "wwn_with_extension": wwn,
            "wwn_vendor_extension": None,
            "hctl": disk.hctl,
            "by_path": f"/dev/disk/by-path/{disk.path}",
            "logical_sectors": 512,
            "physical_sectors": 4096 if disk.rotational else 512,
            "tran": disk.transport,
        }

    def memory_gib(self, lost: Collection[str]) -> int:
        return self.model.memory_gib - DIMM_GIB * ("dimm" in lost)

    def inventory(
        self,
        boot_mode: str,
        network_boot: bool,
        lost: Collection[str] = (),
        disks: list[dict[str, Any]] | None = None,
        bios_version: str = FACTORY_VERSIONS["bios"],
    ) -> dict[str, Any]:
        """Return the inventory as ironic-python-agent 13.0.0 reports it.

        It names the boot NIC only after a network boot.
        """
        return {
            "hostname": "(none)",
            "bmc_address": "127.0.0.1",
            "bmc_v6address": "::/0",
            "boot": {"current_boot_mode": boot_mode, "pxe_interface": self.boot_mac if network_boot else None},
            "cpu": {
                "architecture": "x86_64",
                "count": self.model.threads,
                "socket_count": self.model.sockets,
                "model_name": self.model.processor,
                "frequency": "3200.0000",
                "flags": ["aes", "avx2", "avx512f", "pdpe1gb", "pse", "sse4_2", "vmx"],
            },
            "memory": {"physical_mb": self.memory_gib(lost) * 1024, "total": self.memory_gib(lost) * 1024**3},
            "disks": [disk for disk in disks or self.disks if disk["name"] not in lost],
            "interfaces": [self._describe_nic(index, mac) for index, mac in enumerate(self.macs)],
            "system_vendor": {
                "manufacturer": MANUFACTURER,
                "product_name": self.model.name,
                "serial_number": self.serial,
                "firmware": {"vendor": MANUFACTURER, "version": bios_version, "build_date": "03/14/2025"},
            },
        }

    def _describe_nic(self, index: int, mac: str) -> dict[str, Any]:
        name = f"eno{index + 1}"
        return {
            "name": name,
            "mac_address": mac,
            # From a range reserved for documentation. Nothing connects to it.
            "ipv4_address": f"192.0.2.{self._digest[31] % 250 + 2}" if mac == self.boot_mac else None,
            "ipv6_address": f"{_link_local(mac)}%{name}",
            "has_carrier": True,
            "speed_mbps": 25000,
            "vendor": "0x8086",
            "product": "0x159b",
            "driver": "ice",
            "pci_address": f"0000:18:00.{index}",
            "biosdevname": None,
            "client_id": None,
            "lldp": self._lldp(index),
        }

    def _lldp(self, nic: int) -> list[tuple[int, str]]:
        switch = f"{self.plan.site}-{self.plan.rack}-tor-{'ab'[nic]}".encode()
        chassis_mac = b"\x52" + hashlib.sha256(switch).digest()[:5]
        port = f"Ethernet1/{self._digest[30] % 48 + 1}".encode()
        # TLV 1 is the chassis (subtype 4: a MAC), 2 the port (subtype 5: a name), 5 the system name.
        return [(1, (b"\x04" + chassis_mac).hex()), (2, (b"\x05" + port).hex()), (5, switch.hex())]
