"""The serializer for images, with their checksums and mirrors."""

import re
from typing import Any

from rest_framework import serializers

from inventory.models import Image, ImageFormat, Site
from inventory.serializers.base import NameField, StrictSerializer, UrlField

IMAGE_SCHEMES = ("http", "https", "file", "oci")
DIGEST_LENGTHS = {32: "md5", 64: "sha256", 128: "sha512"}


class MirrorsField(serializers.DictField):
    child = UrlField(IMAGE_SCHEMES, max_length=2000)

    def get_attribute(self, image: Image) -> dict[str, str]:
        return {mirror.site.name: mirror.url for mirror in image.mirrors.all()}


class ImageSerializer(StrictSerializer):
    null_as = {"checksum": "", "mirrors": {}}

    name = NameField()
    url = UrlField(IMAGE_SCHEMES, max_length=2000)
    checksum = serializers.CharField(
        max_length=2000,
        required=False,
        allow_blank=True,
        help_text="A SHA-256, SHA-512 or MD5 digest, or the URL of a checksum file. A live ISO needs none.",
    )
    format = serializers.ChoiceField(ImageFormat.choices)
    mirrors = MirrorsField(required=False, help_text="For each site that has a copy of its own, the URL.")

    def validate_checksum(self, checksum: str) -> str:
        if not checksum or "://" in checksum:
            return checksum and UrlField().to_internal_value(checksum)
        algorithm, _, digest = checksum.lower().rpartition(":")
        if not re.fullmatch("[0-9a-f]+", digest) or DIGEST_LENGTHS.get(len(digest), "?") not in (
            [algorithm] if algorithm else DIGEST_LENGTHS.values()
        ):
            raise serializers.ValidationError(
                "Give 64 (SHA-256), 128 (SHA-512) or 32 (MD5) hexadecimal digits, or the URL of a checksum file."
            )
        return digest

    def validate_mirrors(self, mirrors: dict[str, str]) -> dict[Site, str]:
        sites = Site.objects.in_bulk(mirrors, field_name="name")
        if unknown := sorted(set(mirrors) - set(sites)):
            raise serializers.ValidationError(f"There is no site named {', '.join(unknown)}.")
        return {sites[name]: url for name, url in mirrors.items()}

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        checksum, scheme = self.current(attrs, "checksum"), self.current(attrs, "url").lower().partition(":")[0]
        if scheme == "oci" and checksum:
            raise serializers.ValidationError({"checksum": "An OCI image carries its own digest. Leave this empty."})
        if scheme.startswith("http") and not checksum and self.current(attrs, "format") != ImageFormat.LIVE_ISO:
            raise serializers.ValidationError({"checksum": "A disk image needs a checksum."})
        return attrs
