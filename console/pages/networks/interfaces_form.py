"""The form of a host's interfaces has a group of fields for each. It parses, and the host's serializer validates."""

import json
import re
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain
from typing import Any

from django import forms

from console.pages.common.editor import RecordForm
from console.pages.common.forms import Document, Line, Words, menu, words_in
from inventory.base.errors import InvalidInput, IronyardError
from inventory.machine.interfaces import BOND_MODES, COMMON_KEYS, DEFAULT_BOND_MODE, OWN_KEYS

SPARE_ROWS = 6
# A browser sends ten fields for each, and Django refuses a form with more than a thousand.
MAX_ROWS = 90
TYPES = {"ethernet": "Ethernet", "bond": "Bond", "vlan": "VLAN", "infiniband": "InfiniBand"}
_STATIC = re.compile(r"(?P<address>\S+/\d+)(?: via (?P<gateway>\S+))?(?: dns (?P<dns>.+))?")
# These always have a value, so they do not tell whether a row is in use.
_MENUS = ("type", "bond_mode")


class Addresses(Document):
    def __init__(self) -> None:
        forms_of_a_line = "One to a line: dhcp, or network NAME, or 192.0.2.5/24 via 192.0.2.1 dns 192.0.2.53."
        super().__init__("Addresses", forms_of_a_line, 2)

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(map(_line_of, value)) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[dict[str, Any]]:
        lines = enumerate(map(words_in, super().clean(value).splitlines()), 1)
        return [_entry_of(number, words) for number, words in lines if words]


def _line_of(entry: dict[str, Any]) -> str:
    if entry.get("dhcp"):
        return "dhcp"
    if entry.get("network"):
        return f"network {entry['network']}"
    parts = {"via": entry.get("gateway"), "dns": " ".join(entry.get("dns") or ())}
    return " ".join([entry["address"], *(f"{word} {text}" for word, text in parts.items() if text)])


def _entry_of(number: int, words: list[str]) -> dict[str, Any]:
    match words:
        case ["dhcp" | "DHCP"]:
            return {"dhcp": True}
        case ["network", name]:
            return {"network": name}
    if not (static := _STATIC.fullmatch(" ".join(words))):
        raise forms.ValidationError(f"Line {number} is not dhcp, network NAME, or an address with its prefix length.")
    return {key: text.split() if key == "dns" else text for key, text in static.groupdict().items() if text}


def _row_fields() -> dict[str, forms.Field]:
    fields: dict[str, forms.Field] = {
        "name": Line("Name"),
        "type": forms.ChoiceField(label="Type", choices=TYPES, required=False),
        "mtu": forms.IntegerField(label="MTU", required=False),
        "mac": Line("MAC"),
        "client_id": Line("Client id"),
        "members": Words("Members", "The names of its Ethernet interfaces."),
        "bond_mode": menu("Bond mode", choices=[(mode, mode) for mode in BOND_MODES]),
        "parent": Line("Parent", "The name of a bond or an Ethernet interface."),
        "vlan": forms.IntegerField(label="VLAN id", required=False),
        "addresses": Addresses(),
        "remove": forms.BooleanField(label="Remove this interface", required=False),
    }
    fields["bond_mode"].initial = DEFAULT_BOND_MODE
    fields["mac"].widget.attrs["list"] = "inspected-macs"
    return fields


def digest_of(interfaces: list[dict[str, Any]]) -> str:
    return sha256(json.dumps(interfaces, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Row:
    fields: dict[str, forms.BoundField]
    is_spare: bool

    @property
    def is_used(self) -> bool:
        return any(field.errors or field.value() for key, field in self.fields.items() if key not in _MENUS)

    @property
    def is_kept(self) -> bool:
        return self.is_used and not self.fields["remove"].value()


class InterfacesForm(RecordForm):
    # The list is saved whole, so a save is refused if it is no longer the one that was shown.
    shown = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, data: Any, stored: list[dict[str, Any]]) -> None:
        initial = {f"{row}-{key}": value for row, each in enumerate(stored) for key, value in each.items()}
        super().__init__(data, initial | {"shown": digest_of(stored)})
        self.rows: list[Row] = []
        for row in range(max(len(stored), min(len(stored) + SPARE_ROWS, MAX_ROWS))):
            fields = _row_fields()
            self.fields |= {f"{row}-{key}": field for key, field in fields.items()}
            self.rows.append(Row({key: self[f"{row}-{key}"] for key in fields}, is_spare=row >= len(stored)))

    @property
    def interfaces(self) -> list[dict[str, Any]]:
        """Return what to save. The page hides the fields of other types, so whatever they hold is dropped."""
        given = []
        for row in [each for each in self.rows if each.is_kept]:
            typed = {key: self.cleaned_data[field.name] for key, field in row.fields.items()}
            given.append({key: typed[key] for key in (*COMMON_KEYS, *OWN_KEYS.get(typed["type"], ()))})
        return given

    def clean(self) -> None:
        for row in self.rows:
            if row.fields["remove"].value():
                for field in row.fields.values():
                    self.errors.pop(field.name, None)
            elif row.is_used and not row.fields["name"].value():
                self.add_error(row.fields["name"].name, "Give the interface a name, such as eno1 or bond0.")

    def show_refusal(self, refusal: IronyardError) -> None:
        """Put a message that begins with an interface's name beside that name, and any other above the form."""
        if not isinstance(refusal, InvalidInput):
            return super().show_refusal(refusal)
        names = [row.fields["name"] for row in self.rows if row.is_kept]
        for message in chain(*refusal.errors.values()):
            about = (each.name for each in names if message.startswith((f"{each.value()}: ", f"{each.value()} is ")))
            self.add_error(next(about, None), message)
