"""Values that Ironic shows masked, wholly or in part, as in `https://images/os.iso?token=******`.

Ironic would store a mask that it is sent, so such a value is restored from Ironyard's own records, or it is lost.
"""

import re
from collections.abc import Iterator
from typing import Any

from inventory.base.encryption import MASK, has_mask
from inventory.nodes.next_boot import runs_live_system

Json = dict[str, Any]

# The keys of `instance_info` that hold a deployment's own values. Ironic copies `image_source` to the last.
_FROM_DEPLOYMENT = {
    "boot_iso": "url",
    "image_checksum": "checksum",
    "image_source": "url",
    "original_image_source": "url",
}
_WITH_KERNEL = ("ramdisk", "ramdisk_kernel_arguments", "kernel_append_params")


def unmasked(values: Json) -> Json:
    """Return the values without each one that holds a mask."""
    inner = {key: unmasked(value) if isinstance(value, dict) else value for key, value in values.items()}
    return {key: value for key, value in inner.items() if not has_mask(value)}


def masked_keys(values: Json) -> Iterator[str]:
    return (key for key, value in values.items() if has_mask(value))


def is_restorable(instance_info: Json) -> bool:
    """Return whether `instance_info` has a masked value of a kind that a stored deployment holds."""
    return any(has_mask(instance_info.get(key)) for key in _FROM_DEPLOYMENT)


def restored(instance_info: Json, deployment: Json) -> Json:
    """Return `instance_info` with the stored deployment's values in place of the masked ones that they fit."""
    known = {key: deployment.get(field) for key, field in _FROM_DEPLOYMENT.items()}
    return instance_info | {key: real for key, real in known.items() if _hides(instance_info.get(key), real)}


def _hides(shown: Any, real: str | None) -> bool:
    """Return whether the masked value can be the real one. Someone may have changed the node since the deployment."""
    if not (real and isinstance(shown, str) and MASK in shown):
        return False
    return re.fullmatch(".*".join(map(re.escape, shown.split(MASK))), real) is not None


def masked_boot_values(node: Json) -> list[str]:
    """Return the masked keys from which Ironic builds the boot of a system that runs from memory.

    Ironic builds that boot again whenever another conductor takes the node over. A system on disk needs none of them.
    """
    if not runs_live_system(node):
        return []
    info = node.get("instance_info") or {}
    kernel = "kernel" if info.get("kernel") else "image_source"
    keys = ("boot_iso",) if info.get("boot_iso") else (kernel, *_WITH_KERNEL)
    values = {"kernel_append_params": node["driver_info"].get("kernel_append_params")} | info
    return [key for key in keys if has_mask(values.get(key))]
