"""The converter for a part of a URL's path that names a host. Importing this module registers it as `host`."""

from django.urls import register_converter
from django.urls.converters import StringConverter

from inventory.policy.host_references import as_id

HOST = "host"


class HostConverter(StringConverter):
    """This converter takes a host's id, its name or `SITE/NAME`. A route that goes on after it must be tried first."""

    regex = "[^/]+(?:/[^/]+)?"

    def to_python(self, value: str) -> str:
        if "/" in value and as_id(value.partition("/")[0]):
            raise ValueError("What follows a host's id is a route that does not exist, and not a name.")
        return value


register_converter(HostConverter, HOST)
