"""Writes hosts as files that the readers take back. No secret is written, whatever a record holds."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import yaml

from inventory.formats.fields import VERBATIM_FIELDS, says_nothing
from inventory.formats.records import HostRecord
from inventory.machine.names import as_label, name_problem
from inventory.machine.root_device import ironic_hints

COLUMNS = (
    "name",
    "site",
    "failure_domain",
    "bmc_address",
    "bmc_username",
    "bmc_verify_tls",
    "boot_mac",
    "boot_mode",
    "root_device",
    "conductor_group",
    "labels",
    "protected",
    "running",
    "interfaces",
)
# What an export has only on request. An import takes none of it, apart from a state that means "running".
EXTRA_COLUMNS = {
    "state": ("state", "power", "stale", "last_seen", "maintenance", "ironic", "image"),
    "hardware": (
        "hardware_manufacturer",
        "hardware_product",
        "hardware_serial",
        "hardware_cpu_model",
        "hardware_cpus",
        "hardware_memory_mb",
        "hardware_disks",
        "hardware_disk_bytes",
        "hardware_macs",
        "inspected_at",
        "hardware",
    ),
}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
# A spreadsheet that takes ';' or a tab for the separator starts a new cell there, even between our quotes.
_FORMULA_INSIDE = re.compile(r"""[;\t\r\n][\s"]*[=+@-]""")

_WORD = r"[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_FAILURE_DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"
# Metal3 and Cluster API act on labels with these in their prefix, and so does Ironyard.
_ACTED_ON = ("ironyard", "metal3.io", "k8s.io")
_METAL3_TEXT_HINTS = (
    "deviceName",
    "hctl",
    "model",
    "vendor",
    "serialNumber",
    "wwn",
    "wwnWithExtension",
    "wwnVendorExtension",
)


def exported_name(name: str) -> str:
    """Return the name to export: a valid stand-in if someone else gave the node a name that is no host name."""
    return _stand_in(name) if name_problem(name) else name


def _stand_in(name: str) -> str:
    return f"{as_label(name, 53) or 'host'}-x{sha256(name.encode()).hexdigest()[:8]}"


def _verbatim(record: HostRecord) -> str:
    """List the fields that an import would otherwise take for placeholders, such as a rack that is called `na`."""
    return ",".join(field for field in VERBATIM_FIELDS if (value := getattr(record, field)) and says_nothing(value))


def _as_object(record: HostRecord, extra: Sequence[str]) -> dict[str, Any]:
    verbatim = _verbatim(record)
    own = {column: getattr(record, column) for column in COLUMNS} | ({"verbatim": verbatim} if verbatim else {})
    return own | {column: record.observed[column] for column in extra}


def as_json(records: Iterable[HostRecord], extra: Sequence[str] = ()) -> str:
    lines = (json.dumps(_as_object(each, extra)) for each in records)
    return '{"hosts": [\n' + ",\n".join(lines) + "\n]}\n"


def as_csv(records: Iterable[HostRecord], extra: Sequence[str] = ()) -> str:
    # The whole report could pass the size that a spreadsheet, and an import, allows a cell.
    extra = [column for column in extra if column != "hardware"]
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow([*COLUMNS, *extra])
    for each in records:
        own = [_cell(getattr(each, column), column) for column in COLUMNS]
        table.writerow(own + [whole_cell(each.observed[column]) for column in extra])
    return text.getvalue()


def _cell(value: Any, column: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, sort_keys=True).replace(";", r"\u003b")
    if _FORMULA_INSIDE.search(value):
        return ""
    like_a_placeholder = column in VERBATIM_FIELDS and value and says_nothing(value)
    return f"'{value}" if like_a_placeholder or value.startswith(_FORMULA_STARTS) else value


def whole_cell(value: Any) -> str:
    """Return a cell that is no formula and loses nothing. Text that cannot be made harmless is given as JSON."""
    return _cell([value], "")[1:-1] if isinstance(value, str) and _FORMULA_INSIDE.search(value) else _cell(value, "")


class _Text(str):
    """A string that is always quoted, since Kubernetes' YAML reads more words as numbers and booleans than ours."""


class _Dumper(getattr(yaml, "CSafeDumper", yaml.SafeDumper)):  # type: ignore[misc]
    pass


_Dumper.add_representer(_Text, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", str(text), '"'))


def as_bare_metal_hosts(records: Iterable[HostRecord], extra: Sequence[str] = ()) -> str:
    heading = (
        "# Each host is paused, so that applying this file starts nothing. Their Secrets are not included.\n"
        "# Before you unpause one, forget it in Ironyard: only one Ironic may act on a machine.\n"
    )
    kind = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost"}
    documents = (kind | _body(each, extra) for each in records)
    return heading + yaml.dump_all(documents, Dumper=_Dumper, explicit_start=True, sort_keys=False, width=2**20)


def _body(record: HostRecord, extra: Sequence[str]) -> dict[str, Any]:
    site = record.site or "default"
    metadata = {
        "name": _Text(record.name),
        # A name is unique only in its site.
        "namespace": _Text(site if site == as_label(site) else _stand_in(site)),
        "labels": {_Text(key): _Text(value) for key, value in _labels(record).items()},
        "annotations": {key: _Text(value) for key, value in _annotations(record, extra).items()},
    }
    return {"metadata": metadata, "spec": _spec(record)}


def _labels(record: HostRecord) -> dict[str, str]:
    ours = {
        "ironyard/site": record.site,
        _FAILURE_DOMAIN: record.failure_domain,
        "ironyard/conductor-group": record.conductor_group,
    }
    return {key: value for key, value in ours.items() if value and re.fullmatch(_WORD, value)} | {
        key: value for key, value in sorted((record.labels or {}).items()) if _suits_kubernetes(key, value)
    }


def _suits_kubernetes(key: str, value: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    if slash and (name_problem(prefix) or any(word in prefix for word in _ACTED_ON)):
        return False
    return bool(re.fullmatch(_WORD, name) and re.fullmatch(f"({_WORD})?", value))


def _annotations(record: HostRecord, extra: Sequence[str]) -> dict[str, str]:
    other_labels = {key: value for key, value in (record.labels or {}).items() if not _suits_kubernetes(key, value)}
    hints = record.root_device
    annotations = {
        "baremetalhost.metal3.io/paused": "ironyard",
        # Metal3 refuses this for a host with no boot MAC. It inspects no externally provisioned host in any case.
        "inspect.metal3.io": "disabled" if record.running and record.boot_mac else None,
        "ironyard/protected": json.dumps(bool(record.protected)),
        "ironyard/bmc-username": record.bmc_username,
        "ironyard/verbatim": _verbatim(record),
        "ironyard/labels": json.dumps(other_labels, sort_keys=True) if other_labels else None,
        "ironyard/root-device": json.dumps(hints, sort_keys=True) if hints and not _metal3_hints(hints) else None,
        "ironyard/interfaces": json.dumps(record.interfaces) if record.interfaces else None,
        "ironyard/observed": json.dumps({column: record.observed[column] for column in extra}) if extra else None,
    }
    return {key: value for key, value in annotations.items() if value}


def _spec(record: HostRecord) -> dict[str, Any]:
    # Metal3 forces the power to `online`, so false would cut it.
    spec: dict[str, Any] = {"online": True, "externallyProvisioned": bool(record.running)}
    if record.running or record.protected:
        spec["automatedCleaningMode"] = "disabled"
    if record.bmc_address:
        spec["bmc"] = {
            "address": _Text(record.bmc_address),
            "credentialsName": _Text(f"{record.name[:240].rstrip('.-')}-bmc-secret"),
            "disableCertificateVerification": record.bmc_verify_tls is False,
        }
    optional = {
        "bootMACAddress": record.boot_mac and _Text(record.boot_mac),
        "bootMode": record.boot_mode and _Text(record.boot_mode),
        "rootDeviceHints": _metal3_hints(record.root_device or {}),
    }
    return spec | {key: value for key, value in optional.items() if value}


def _metal3_hints(hints: dict[str, Any]) -> dict[str, Any]:
    """Return all the hints as Metal3 spells them, or none of them, since a subset could pick another disk."""
    spelt: dict[str, Any] = {}
    for hint, expression in ironic_hints(hints).items():
        operator, _, value = str(expression).partition(" ")
        if hint == "rotational":
            spelt[hint] = expression == "true"
        elif hint == "size" and operator == ">=":
            spelt["minSizeGigabytes"] = int(value)
        elif value and (
            word := next((each for each in _METAL3_TEXT_HINTS if _means(each, value, hint, expression)), "")
        ):
            spelt[word] = _Text(value)
        else:
            return {}
    return spelt


def _means(word: str, value: str, hint: str, expression: Any) -> bool:
    try:
        return ironic_hints({word: value}) == {hint: expression}
    except ValueError:
        return False


class Format(NamedTuple):
    title: str
    content_type: str
    extension: str
    write: Callable[[Iterable[HostRecord], Sequence[str]], str]


FORMATS = {
    "csv": Format("CSV", "text/csv", "csv", as_csv),
    "json": Format("JSON", "application/json", "json", as_json),
    "bmh": Format("BareMetalHost YAML", "application/yaml", "yaml", as_bare_metal_hosts),
}
