"""This form edits a profile as text: a line for each BIOS setting and firmware file, and JSON for RAID."""

import json
import re
from typing import Any

from django import forms

from console.pages.common.editor import RecordForm
from console.pages.common.forms import Document, JsonDocument, Line
from inventory.base.errors import InvalidInput, IronyardError
from inventory.machine.bios import as_text
from inventory.models import Profile

BURN_IN = ("cpu_seconds", "memory_seconds", "disk_seconds", "gpu_seconds")


class BiosLines(Document):
    def clean(self, value: Any) -> dict[str, Any]:
        settings: dict[str, Any] = {}
        for line in filter(str.strip, super().clean(value).splitlines()):
            name, equals, text = (part.strip() for part in line.partition("="))
            if not (name and equals):
                raise forms.ValidationError(f"`{line}` is not Name=value. Write it as in LogicalProc=Disabled.")
            if name in settings:
                raise forms.ValidationError(f"{name} is given twice. Keep one.")
            settings[name] = json.loads(text) if re.fullmatch("true|false|0|-?[1-9][0-9]{0,14}", text) else text
        return settings


class FirmwareLines(Document):
    def clean(self, value: Any) -> list[dict[str, str]]:
        entries = []
        for number, line in enumerate(filter(str.strip, super().clean(value).splitlines()), 1):
            # A version may hold spaces.
            if not (found := re.fullmatch(r"(?P<component>\S+)\s+(?P<version>\S.*)\s(?P<url>\S+)", line.strip())):
                raise forms.ValidationError(f"Entry {number} needs a component, a version and a URL, in that order.")
            entries.append(found.groupdict())
        return entries


def _seconds(label: str, help_text: str = "") -> forms.IntegerField:
    return forms.IntegerField(label=f"{label}, in seconds", help_text=help_text, required=False)


class ProfileForm(RecordForm):
    name = Line("Name", example="compute", required=True)
    selector = Line(
        "Selector",
        "The hosts that get it, unless they name a profile. If it is empty, only hosts that name it do.",
        example="model=PowerEdge R650,labels.role=compute",
    )
    firmware = FirmwareLines(
        "Firmware", "A component (bios, bmc or nic:ID), its version and its URL to a line, in the order of flashing."
    )
    bios = BiosLines("BIOS settings", "One Name=value to a line. A host's page lists the names that its BMC has.", 5)
    raid = JsonDocument(
        "RAID",
        'Ironic\'s JSON, such as {"logical_disks": [{"raid_level": "1", "size_gb": 400}]}. Leave it empty to leave '
        "RAID alone. An empty list asks for no volumes.",
        6,
    )
    cpu_seconds = _seconds("CPUs")
    memory_seconds = _seconds("Memory")
    disk_seconds = _seconds("Disks", "This test overwrites the disks.")
    gpu_seconds = _seconds("GPUs")

    def __init__(self, data: Any, profile: Profile | None) -> None:
        super().__init__(data, _as_typed(profile) if profile else {})

    def values(self, *, only_edits: bool) -> dict[str, Any]:
        """Return the input for the service, which takes the burn-in times as one object."""
        given = self.edits if only_edits else self.cleaned_data
        times = {name: self.cleaned_data[name] for name in BURN_IN if self.cleaned_data[name] is not None}
        burn_in = {"burn_in": times or None} if given.keys() & {*BURN_IN} else {}
        return {name: value for name, value in given.items() if name not in BURN_IN} | burn_in

    def show_refusal(self, refusal: IronyardError) -> None:
        if not isinstance(refusal, InvalidInput):
            return super().show_refusal(refusal)
        for path, messages in refusal.errors.items():
            name, _, within = path.removeprefix("burn_in.").partition(".")
            place = [f"entry {int(part) + 1}" if part.isdecimal() else part for part in within.split(".") if part]
            words = f"In {', '.join(place)}: {' '.join(messages)}" if place else " ".join(messages)
            self.add_error(name if name in self.fields else None, words)


def _as_typed(profile: Profile) -> dict[str, Any]:
    return {
        "name": profile.name,
        "selector": profile.selector,
        "firmware": "\n".join("{component} {version} {url}".format(**entry) for entry in profile.firmware),
        "bios": "\n".join(f"{name}={as_text(value)}" for name, value in sorted(profile.bios.items())),
        "raid": json.dumps(profile.raid, indent=2) if profile.raid else "",
        **(profile.burn_in or {}),
    }
