"""The serializer for sites, with their proxy and their template for the names of discovered hosts."""

import re
from string import Formatter
from typing import Any
from urllib.parse import unquote, urlsplit

from rest_framework import serializers

from inventory.base.encryption import MASK
from inventory.models import Site
from inventory.models.sites import PROXY_PORTS
from inventory.serializers.base import NameField, StrictSerializer, UrlField

TEMPLATE_FIELDS = ("site", "hostname", "ip", "serial", "boot_mac", "node_uuid")
_CREDENTIAL = r"([A-Za-z0-9._~!$&'()*+,;=:@-]|%[0-9A-Fa-f]{2})+"


class ProxyField(UrlField):
    """A proxy's URL, which is given with its credentials and shown without them. No error repeats it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(tuple(PROXY_PORTS), **options)

    def get_attribute(self, site: Site) -> str:
        return site.proxy_url

    def to_internal_value(self, data: Any) -> str:
        if not isinstance(data, str):
            self.fail("invalid")
        scheme, slashes, rest = data.strip().partition("://")
        credentials, at, place = rest.rpartition("@")
        url = urlsplit(super().to_internal_value(f"{scheme}{slashes}{place}"))
        if url.path.strip("/") or url.query or url.fragment:
            raise serializers.ValidationError("Give the proxy's host and port alone, with no path or query.")
        if not re.fullmatch(r"([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[0-9a-f:.]+\])(:\d+)?", url.netloc.lower(), re.ASCII):
            raise serializers.ValidationError("The proxy needs a valid host name or IP address, and may have a port.")
        if MASK in credentials:
            raise serializers.ValidationError("This holds a mask. Type the user name and password again.")
        parts = credentials.partition(":")[::2]
        if credentials and not all(re.fullmatch(_CREDENTIAL, part) for part in parts):
            raise serializers.ValidationError(
                "Give credentials as user:password@, and percent-encode special characters, such as %2F for a slash."
            )
        if url.scheme.startswith("socks") and not all(
            len(each) < 256 and each.isascii() for each in map(unquote, parts)
        ):
            raise serializers.ValidationError("A SOCKS5 user name or password may have up to 255 ASCII characters.")
        return f"{url.scheme}://{credentials}{at}{url.netloc.lower()}"


class SiteSerializer(StrictSerializer):
    null_as = {"description": "", "worker_only_domains": [], "proxy": ""}

    name = NameField()
    description = serializers.CharField(max_length=200, required=False, allow_blank=True)
    name_template = serializers.CharField(max_length=200, required=False, help_text="Names discovered hosts.")
    proxy = ProxyField(
        max_length=500,
        required=False,
        allow_blank=True,
        help_text="An http, https, socks5 or socks5h URL, through which Ironyard reaches the site. It is shown without "
        "its credentials, and sending it back as shown keeps them. An `@` with nothing before it removes them.",
    )
    proxy_has_credentials = serializers.BooleanField(read_only=True)
    failure_domains = serializers.SlugRelatedField(slug_field="name", many=True, read_only=True)  # type: ignore[var-annotated]
    worker_only_domains = serializers.ListField(
        child=NameField(), max_length=1000, required=False, help_text="Its domains that may hold no control plane."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        # A client that sends back what it read means to keep the credentials. Any other URL gets only its own.
        if self.instance and attrs.get("proxy") == self.instance.proxy_url:
            del attrs["proxy"]
        elif "proxy" in attrs:
            attrs["proxy"] = attrs["proxy"].replace("://@", "://")
        return attrs

    def validate_name_template(self, template: str) -> str:
        known = ", ".join(f"{{{field}}}" for field in TEMPLATE_FIELDS)
        try:
            parts = list(Formatter().parse(template))
        except ValueError:
            raise serializers.ValidationError(f"The braces do not match. The fields are {known}.") from None
        for _, field, spec, conversion in parts:
            if field is not None and (field not in TEMPLATE_FIELDS or spec or conversion):
                raise serializers.ValidationError(f"A template may hold only text and {known}.")
        return template
