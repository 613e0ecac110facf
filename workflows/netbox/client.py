"""Reads a source's devices from NetBox through pynetbox, and writes to them. It calls no URL that NetBox supplies."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pynetbox
import requests

from inventory.base.encryption import redact
from inventory.base.errors import IronyardError, shortened
from inventory.formats.netbox_devices import Device, Json
from inventory.models import NetBoxSource, WriteBack
from inventory.serializers.netbox import filters_in
from inventory.services.netbox.write_back import STATE_FIELD, Write
from workflows.ironic.errors import error_of_transport

MAX_DEVICES = 10_000
MAX_PARTS = 50_000
PAGE_SIZE = 250
# Their ids must fit in a request line.
DEVICES_A_QUERY = 100
_NO_SUCH_VALUE = "ironyard-no-such-value"
_OPPOSITES = {"true": "false", "false": "true", "1": "0", "0": "1"}
_NEGATION = re.compile(r"__n(ic|ie|isw|iew)?$")


class NetBoxError(IronyardError):
    code = "netbox_failed"


class _Session(requests.Session):
    def __init__(self, base_url: str, timeout: float, before_call: Callable[[], None]) -> None:
        super().__init__()
        self.base_url, self.timeout, self.before_call = base_url, timeout, before_call
        self.max_redirects = 0
        # With no `auth`, an entry in ~/.netrc would replace the token.
        self.auth = lambda request: request

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        if not url.startswith(f"{self.base_url}/"):
            raise NetBoxError("NetBox's answer links to another address, which is not followed. Check the URL.")
        self.before_call()
        options["timeout"] = self.timeout
        return super().request(method, url, *args, **options)


class NetBoxClient:
    """Calls one source's NetBox. `before_call` runs before each request, and stops the work by raising."""

    def __init__(self, source: NetBoxSource, timeout: float, before_call: Callable[[], None]) -> None:
        self._filters, self._token, self._timeout = filters_in(source.filter), source.token, timeout
        self._api = pynetbox.api(source.url, self._token)
        self._api.http_session = _Session(source.url, timeout, before_call)

    def close(self) -> None:
        self._api.http_session.close()

    def devices(self) -> list[Device]:
        """Return every device that the filter finds, with its interfaces and addresses, or else raise."""
        with self._explaining():
            self._refuse_ignored_filters()
            query = self._filters | {"exclude": "config_context"}
            devices = {each["id"]: Device(each) for each in _whole_list(self._api.dcim.devices, query, MAX_DEVICES)}
            ids = list(devices)
            for start in range(0, len(ids), DEVICES_A_QUERY):
                self._add_parts({pk: devices[pk] for pk in ids[start : start + DEVICES_A_QUERY]})
            return list(devices.values())

    def _add_parts(self, devices: dict[int, Device]) -> None:
        query, owners = {"device_id": list(devices)}, {}
        for interface in _whole_list(self._api.dcim.interfaces, query, MAX_PARTS):
            if device := devices.get(interface["device"]["id"]):
                device.interfaces.append(interface)
                owners[interface["id"]] = device
        for address in _whole_list(self._api.ipam.ip_addresses, query, MAX_PARTS):
            if address["assigned_object_type"] == "dcim.interface" and address["assigned_object_id"] in owners:
                owners[address["assigned_object_id"]].addresses.append(address)

    def _refuse_ignored_filters(self) -> None:
        """Refuse a filter that NetBox does not know, since it then answers with every device.

        A known one leaves out a device with its own values or with others, or else NetBox refuses those others.
        """
        count = self._api.dcim.devices.count
        total = count()
        for key, values in self._filters.items() if total else ():
            # The total is read again, so that a device that is deleted meanwhile does not pass for one left out.
            if not any(self._count(query) < min(total, count()) for query in _probes(key, values)):
                raise NetBoxError(
                    f"NetBox ignores the filter {key}, and would answer with all of its {total:,} devices. "
                    "Check the filter's name and value.",
                    code="filter_ignored",
                )

    def _count(self, query: Json) -> int:
        """Return how many devices the query finds. One that NetBox refuses finds none."""
        try:
            return int(self._api.dcim.devices.count(**query))
        except pynetbox.RequestError as error:
            if error.req.status_code != 400:
                raise
            return 0

    def write(self, write: Write) -> bool:
        """Make the write, unless NetBox has been given a value since it was read. Returns whether it was made."""
        dcim = self._api.dcim
        with self._explaining():
            if write.kind == WriteBack.STATE:
                dcim.devices.update([{"id": write.target, "custom_fields": {STATE_FIELD: write.value}}])
                return True
            endpoint, key = (
                (dcim.devices, "serial") if write.kind == WriteBack.SERIAL else (dcim.interfaces, "mac_address")
            )
            if not (found := endpoint.get(write.target)) or (now := dict(found)).get(key):
                return False
            # Since NetBox 4.2 a MAC is an object of its own.
            if "primary_mac_address" in now:
                endpoint.update([{"id": write.target, "primary_mac_address": self._mac_id(now, write)}])
            else:
                endpoint.update([{"id": write.target, key: write.value}])
            return True

    def _mac_id(self, interface: Json, write: Write) -> int:
        for known in interface.get("mac_addresses") or []:
            if known["mac_address"].lower() == write.value:
                return int(known["id"])
        owner = {"assigned_object_type": "dcim.interface", "assigned_object_id": write.target}
        return int(self._api.dcim.mac_addresses.create(mac_address=write.value, **owner).id)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except pynetbox.RequestError as error:
            raise self._refusal(error.req) from None
        except requests.TooManyRedirects:
            raise NetBoxError("NetBox answered with a redirect, which is not followed. Give the final URL.") from None
        except requests.exceptions.SSLError:
            raise NetBoxError("TLS failed. Check the URL's scheme; for a private CA, set REQUESTS_CA_BUNDLE.") from None
        except requests.RequestException as error:
            raise NetBoxError(str(error_of_transport("NetBox", error, self._timeout)), code="unreachable") from None
        except (pynetbox.ContentError, pynetbox.AllocationError, KeyError, TypeError, AttributeError, ValueError):
            raise NetBoxError("The answer is not that of NetBox's API. Check the URL.") from None

    def _refusal(self, reply: requests.Response) -> NetBoxError:
        status, is_json = reply.status_code, "json" in reply.headers.get("Content-Type", "")
        advice = {
            400: "Check the filter." if reply.request.method == "GET" else "Check the device in NetBox.",
            401: "Check the token.",
            403: "Check the token and its permissions.",
            404: "Check the URL.",
        }.get(status, "Check NetBox, and sync again.")
        said = shortened(redact(reply.text, [self._token]).replace("\0", ""), 300) if is_json and status < 500 else ""
        return NetBoxError(f"NetBox answered HTTP {status}. {advice}{said and f' It said: {said}'}")


def _probes(key: str, values: list[str]) -> Iterator[Json]:
    yield {key: values}
    yield {_NEGATION.sub(lambda lookup: f"__{lookup[1]}" if lookup[1] else "", key): _NO_SUCH_VALUE}
    if opposite := _OPPOSITES.get(values[-1].lower()):
        yield {key: opposite}


def _whole_list(endpoint: Any, query: Json, most: int) -> list[Json]:
    """Read each page by its offset, and raise unless the pages add up to the count that each of them gave."""
    found: dict[int, Json] = {}
    count = None
    while count is None or len(found) < count:
        page = endpoint.filter(**query, ordering="id", limit=PAGE_SIZE, offset=len(found))
        rows, before = [dict(record) for record in page], len(found)
        count = len(page) if count is None else count
        if count > most:
            raise NetBoxError(f"The filter finds {count:,} {endpoint.name}, and the limit is {most:,}. Narrow it.")
        found |= {row["id"]: row for row in rows}
        if len(page) != count or len(found) != before + len(rows) or len(found) > count or (count and not rows):
            raise NetBoxError(
                f"NetBox's list of {endpoint.name} was incomplete, or changed while it was read. Sync again.",
                code="partial_answer",
            )
    return list(found.values())
