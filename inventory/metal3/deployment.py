"""A resource's image and Secrets, as the params of a provision."""

import hashlib
import json
from typing import Any

from inventory.access import Actor
from inventory.errors import Conflict, InvalidInput
from inventory.metal3.resource import BareMetalHost, Inputs
from inventory.models import Host, Image, ImageFormat
from inventory.names import as_label
from inventory.schemas.base import checked
from inventory.schemas.images import DIGEST_LENGTHS, ImageSchema
from inventory.services.images import create_image

Json = dict[str, Any]


def ensure_image(actor: Actor, wanted: Json) -> Image:
    """One that is known already brings its mirrors. The caller holds no host's lock."""
    given = {"url": wanted["url"], "checksum": wanted.get("checksum") or "", "format": wanted.get("format") or "auto"}
    if given["format"] == ImageFormat.LIVE_ISO:
        given["checksum"] = ""
    digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:10]
    stem = as_label(given["url"].partition("?")[0].rpartition("/")[2], 45) or "image"
    try:
        values = checked(ImageSchema, given | {"name": stem})
    except InvalidInput as error:
        raise InvalidInput({f"spec.image.{field}": causes for field, causes in error.errors.items()}) from None
    kind, length = wanted.get("checksumType") or "auto", len(values["checksum"])
    if kind != "auto" and length and "://" not in values["checksum"] and DIGEST_LENGTHS[length] != kind:
        raise InvalidInput({"spec.image.checksum": [f"It does not have the length of a {kind} digest."]})
    del values["name"]
    if known := Image.objects.filter(**values).order_by("pk").first():
        return known
    names = (f"{stem}-{digest}", *(f"{stem}-{digest}-{number}" for number in range(2, 1000)))
    return create_image(actor, given | {"name": next(n for n in names if not Image.objects.filter(name=n).exists())})


def provision_params(resource: BareMetalHost, inputs: Inputs, host: Host, image: Image) -> Json:
    if inputs.config_drive is None:
        raise Conflict(inputs.config_drive_problem)
    params: Json = {"image": image.name}
    if not host.root_device:
        # Metal3's choice. Ironic's own is the smallest disk, which may be another.
        params["root_device"] = {"deviceName": "/dev/vda" if host.bmc and host.bmc.scheme == "libvirt" else "/dev/sda"}
    if image.format == ImageFormat.LIVE_ISO:
        return params
    meta_data = dict.fromkeys(("metal3-name", "name", "local-hostname", "local_hostname"), resource.name)
    meta_data |= {"uuid": resource.uid, "metal3-namespace": resource.namespace} | inputs.config_drive.get(
        "meta_data", {}
    )
    # cloud-init prefers this key, which would otherwise hold the host's name in Ironyard.
    return params | inputs.config_drive | {"meta_data": {"hostname": meta_data["local-hostname"]} | meta_data}
