"""Compares the firmware, BIOS settings and RAID that are wanted of a host with those that were read."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from inventory.machine.bios import Value, as_text, same_value, typed_value
from inventory.machine.raid import describe_layout, same_layout
from inventory.models import Compliance, Reading
from inventory.models.profiles import PARTS

PART_TITLES = {"firmware": "Firmware", "bios": "BIOS settings", "raid": "RAID"}


@dataclass(frozen=True)
class Difference:
    """One component, one setting or the whole RAID layout. `read` is None if the machine reports no such thing."""

    part: str
    name: str
    wanted: Any
    read: Any

    @property
    def wanted_text(self) -> str:
        if self.part == "raid":
            return describe_layout(self.wanted)
        return "a new version" if self.wanted is None else as_text(self.wanted)

    @property
    def read_text(self) -> str:
        if self.part == "raid":
            return describe_layout(self.read)
        return "not reported" if self.read is None else self.read

    def __str__(self) -> str:
        if self.part == "raid":
            return f"RAID has {self.read_text}, and should have {self.wanted_text}."
        subject = f"The BIOS setting {self.name}" if self.part == "bios" else f"The firmware of {self.name}"
        return f"{subject} is {self.read_text or 'empty'}, and should be {self.wanted_text or 'empty'}."


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    # The parts that are wanted and were never read.
    unread: list[str]

    @property
    def compliance(self) -> Compliance:
        if self.differences:
            return Compliance.DIFFERS
        return Compliance.UNKNOWN if self.unread else Compliance.COMPLIANT

    def of(self, part: str) -> list[Difference]:
        return [difference for difference in self.differences if difference.part == part]


def stated_parts(wanted: Mapping[str, Any]) -> list[str]:
    """Return the parts of which something is wanted. RAID with an empty list of volumes is one."""
    return [part for part in PARTS if wanted.get(part)]


def compare(wanted: Mapping[str, Any], reading: Reading | None) -> Comparison:
    """Compare `firmware`, `bios` and `raid`, each in a profile's format, with the reading."""
    differences: list[Difference] = []
    unread = []
    for part in stated_parts(wanted):
        if reading is None or getattr(reading, part) is None:
            unread.append(part)
        else:
            differences += _COMPARERS[part](wanted[part], reading)
    return Comparison(differences, unread)


def _firmware(wanted: list[dict[str, str]], reading: Reading) -> Iterator[Difference]:
    for entry in wanted:
        read = (reading.firmware or {}).get(entry["component"], {}).get("current_version")
        if read is None or read != entry.get("version"):
            yield Difference("firmware", entry["component"], entry.get("version"), read)


def _bios(wanted: dict[str, Value], reading: Reading) -> Iterator[Difference]:
    for name, value in sorted(wanted.items()):
        read = (reading.bios or {}).get(name)
        if read is None or not same_value(value, read, reading.bios_types.get(name, {}).get("attribute_type")):
            yield Difference("bios", name, value, read)


def _raid(wanted: dict[str, Any], reading: Reading) -> Iterator[Difference]:
    if not same_layout(wanted["logical_disks"], reading.raid or []):
        yield Difference("raid", "logical_disks", wanted["logical_disks"], reading.raid)


_COMPARERS: dict[str, Any] = {"firmware": _firmware, "bios": _bios, "raid": _raid}


def bios_value(name: str, wanted: Value, reading: Reading | None) -> Value:
    """Return the value to send to the BMC, or raise ValueError if the reading shows that the BMC would refuse it."""
    if reading is None or reading.bios is None:
        return wanted
    if name not in reading.bios:
        hint = next((f" Its name is {each}." for each in reading.bios if each.casefold() == name.casefold()), "")
        raise ValueError(f"The BIOS has no setting named {name}.{hint}")
    return typed_value(name, wanted, reading.bios_types.get(name, {}))
