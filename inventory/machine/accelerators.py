"""Finds the GPUs and other accelerators among a machine's PCI devices.

The agent's `pci-devices` collector gives a class as six hexadecimal digits. Redfish gives it as a word, and puts `0x`
before each id. Ironic's `accelerators` hook adds names for the devices that it knows to the node's properties.
"""

import re
from typing import Any

Json = dict[str, Any]

GPU, OTHER = KINDS = ("gpu", "other")
_NVIDIA, _AMD, _INTEL = "10de", "1002", "8086"
_VENDORS = {_NVIDIA: "NVIDIA", _AMD: "AMD", _INTEL: "Intel", "1da3": "Habana", "10ee": "Xilinx", "1172": "Altera"}
# The video chips of BMCs and of virtual machines: ASPEED, Matrox, Huawei's iBMC, XGI, QEMU, virtio and VMware.
_CONSOLE_VENDORS = {"1a03", "102b", "19e5", "18ca", "1234", "1af4", "15ad"}
# Older servers have ATI's Rage XL, Radeon 7000 or ES1000 on the board.
_CONSOLE_DEVICES = {(_AMD, "4752"), (_AMD, "5159"), (_AMD, "515e")}
# These begin the ids of Intel's cards. Its other display devices are part of a processor.
_INTEL_CARDS = ("0b6", "0bd", "490", "56", "e2")
_DISPLAY = ("03", "displaycontroller")
_PROCESSING = ("12", "processingaccelerators")
_COPROCESSOR = ("0b40", "coprocessor")


def accelerators_in(devices: list[Json], named: list[Json]) -> list[Json] | None:
    """Return the accelerators among the PCI `devices`, or None if nothing was reported. `named` is from the hook."""
    if not devices and not named:
        return None
    known = {(_id(each.get("vendor_id")), _id(each.get("device_id"))): each for each in named}
    listed = devices or [each | {"product_id": each.get("device_id"), "bus": each.get("pci_address")} for each in named]
    found = []
    for device in listed:
        vendor, product = _id(device.get("vendor_id")), _id(device.get("product_id"))
        hook = known.get((vendor, product), {})
        if kind := _kind(vendor, product, str(device.get("class")).lower().removeprefix("0x"), hook):
            ids = {"vendor_id": vendor or None, "device_id": product or None, "pci_address": _words(device.get("bus"))}
            found.append({"kind": kind, "vendor": _VENDORS.get(vendor), "model": _words(hook.get("device_info"))} | ids)
    return sorted(found, key=lambda each: (each["kind"], each["pci_address"] or ""))


def _kind(vendor: str, product: str, pci_class: str, hook: Json) -> str | None:
    if hook:
        return GPU if str(hook.get("type")).lower() == GPU else OTHER
    if pci_class.startswith(_PROCESSING):
        # AMD's Instinct MI300 has this class.
        return GPU if vendor in (_NVIDIA, _AMD) else OTHER
    if pci_class.startswith(_COPROCESSOR):
        return OTHER
    if not pci_class.startswith(_DISPLAY) or vendor in _CONSOLE_VENDORS or (vendor, product) in _CONSOLE_DEVICES:
        return None
    if vendor == _INTEL:
        return GPU if product.startswith(_INTEL_CARDS) else None
    return GPU if vendor in (_NVIDIA, _AMD) or pci_class.startswith(("0302", "0380")) else None


def _id(value: object) -> str:
    found = re.fullmatch(r"(?:0x)?([0-9a-f]{1,4})", value.strip().lower()) if isinstance(value, str) else None
    return found[1].zfill(4) if found else ""


def _words(value: object) -> str | None:
    return (value.strip()[:255] or None) if isinstance(value, str) and value.isprintable() else None
