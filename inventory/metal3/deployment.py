"""Converts a resource's image and Secrets into the params of a provision."""

import hashlib
import json
from typing import Any

from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.names import as_label
from inventory.metal3.resource import SKIP_CHECKS, BareMetalHost, Inputs
from inventory.models import Host, Image, ImageFormat
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.images import DIGEST_LENGTHS, ImageSerializer
from inventory.services.images import create_image

Json = dict[str, Any]


def ensure_image(actor: Actor, wanted: Json) -> Image:
    """Find or create the image that a spec names. A known image brings its mirrors. The caller holds no host's lock."""
    given = {"url": wanted["url"], "checksum": wanted.get("checksum") or "", "format": wanted.get("format") or "auto"}
    if given["format"] == ImageFormat.LIVE_ISO:
        given["checksum"] = ""
    digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode()).hexdigest()[:10]
    stem = as_label(given["url"].partition("?")[0].rpartition("/")[2], 45) or "image"
    try:
        values = validate(ImageSerializer, given | {"name": stem})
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
    if resource.annotations.get(SKIP_CHECKS) == "true":
        params["skip_checks"] = True
    if not host.root_device and (hints := resource.default_root_device):
        params["root_device"] = hints
    if image.format == ImageFormat.LIVE_ISO:
        return params
    meta_data = dict.fromkeys(("metal3-name", "name", "local-hostname", "local_hostname"), resource.name)
    meta_data |= {"uuid": resource.uid, "metal3-namespace": resource.namespace} | inputs.config_drive.get(
        "meta_data", {}
    )
    # cloud-init prefers this key, which would otherwise hold the host's name in Ironyard.
    return params | inputs.config_drive | {"meta_data": {"hostname": meta_data["local-hostname"]} | meta_data}
