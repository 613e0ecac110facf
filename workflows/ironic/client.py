"""The calls that Ironyard makes of Ironic's API."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote, urlencode
from uuid import UUID

from inventory.models import Ironic
from inventory.nodes import Node
from workflows.ironic.errors import Refused, Unavailable
from workflows.ironic.readings import Readings
from workflows.ironic.transport import transport_for

Version = tuple[int, int]
Json = dict[str, Any]
FoundNode = TypeVar("FoundNode", bound=Node | None)

# The oldest API with node inventories, and the newest that the tests run against.
OLDEST_API: Version = (1, 81)
NEWEST_API: Version = (1, 115)
HEALTH_API: Version = (1, 109)

TIMEOUT = 15
# Ironic asks the image's server what kind of image it is before it answers a deployment.
ACTION_TIMEOUT = 70
PAGE_SIZE = 1000
LISTING_RESTARTS = 3


def parse_version(text: object) -> Version | None:
    match = re.fullmatch(r"(\d{1,4})\.(\d{1,4})", str(text))
    return (int(match[1]), int(match[2])) if match else None


def version_text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


class IronicClient:
    """`before_write` runs before each call that changes anything, and stops it by raising.

    With `readings`, a node that was just read or written is not fetched again.
    """

    def __init__(
        self,
        ironic: Ironic,
        *,
        timeout: float = TIMEOUT,
        before_write: Callable[[], None] | None = None,
        readings: Readings | None = None,
    ) -> None:
        self.ironic = ironic
        self.timeout = timeout
        self.version = min(parse_version(ironic.api_version) or OLDEST_API, NEWEST_API)
        self._transport = transport_for(ironic)
        self._before_write = before_write
        self._readings = readings

    def get(self, path: str, **query: Any) -> Json:
        path += f"?{urlencode(query)}" if query else ""
        return self._object(self._transport.call("GET", path, version=version_text(self.version), timeout=self.timeout))

    def write(self, method: str, path: str, body: Any = None, *, once: bool = False) -> Any:
        if self._before_write:
            self._before_write()
        if self._readings and path != "/v1/ports":
            self._readings.forget(self.ironic.pk)
        timeout = ACTION_TIMEOUT if once else self.timeout
        return self._transport.call(method, path, body, version=version_text(self.version), timeout=timeout, once=once)

    def _object(self, reply: Any, *keys: str) -> Json:
        if not isinstance(reply, dict) or not reply.keys() >= {*keys}:
            message = f"{self.ironic} answered with JSON that is not Ironic's. Check its URL and any proxy."
            raise Unavailable(message, may_have_acted=True)
        return reply

    def negotiate(self) -> str:
        """The newest version that the Ironic offers. Later calls use it, up to our own newest."""
        root = self._transport.call("GET", "/v1/", version=None, timeout=min(self.timeout, 10))
        offered = parse_version(self._object(self._object(root, "version")["version"], "version")["version"])
        if offered is None or offered < OLDEST_API:
            raise Refused(
                f"{self.ironic} offers API {version_text(offered) if offered else 'of no known version'}, and Ironyard "
                f"needs {version_text(OLDEST_API)} (OpenStack 2023.1) or newer. Upgrade it.",
                406,
            )
        self.version = min(offered, NEWEST_API)
        return version_text(offered)

    def list_all(self, collection: str, *keys: str, **query: Any) -> list[Json]:
        """Every page or an error, never a part. Each item has the `keys`."""
        for _ in range(LISTING_RESTARTS):
            try:
                return self._pages(collection, keys, query)
            except Refused as error:
                # The item that marks the next page was deleted meanwhile.
                if error.status != 404:
                    raise
                failure = error
        raise failure

    def _pages(self, collection: str, keys: Sequence[str], query: Json) -> list[Json]:
        items: list[Json] = []
        paging: Json = {"limit": PAGE_SIZE}
        while True:
            page = self._object(self.get(f"/v1/{collection}", **query, **paging), collection)
            listed: list[Any] = page[collection] if isinstance(page[collection], list) else [None]
            items += [self._object(item, *keys) for item in listed]
            if not page.get("next") or not listed:
                return items
            # The `next` link names the host that Ironic believes it has, which a proxy makes wrong.
            if paging.get("marker") == listed[-1][keys[0]]:
                raise Unavailable(f"{self.ironic} repeats one page of its {collection}.", may_have_acted=False)
            paging["marker"] = listed[-1][keys[0]]

    def nodes(self, fields: Sequence[str] | None = None, **filters: str) -> dict[str, Node]:
        query = filters | ({"fields": ",".join(fields)} if fields else {"detail": "true"})
        return {node["uuid"]: node for node in self.list_all("nodes", "uuid", "provision_state", **query)}

    def drivers(self) -> dict[str, dict[str, list[str]]]:
        """For each driver, the enabled interfaces of each kind."""
        listed = self._object(self.get("/v1/drivers", detail="true"), "drivers")["drivers"]
        return {
            driver["name"]: {
                match[1]: sorted(names or [])
                for key, names in driver.items()
                if (match := re.fullmatch(r"enabled_(\w+)_interfaces", key))
            }
            for driver in (self._object(entry, "name") for entry in listed)
        }

    def conductors(self) -> list[Json]:
        try:
            return self.list_all("conductors", "hostname", detail="true")
        except Refused as error:
            # A site's policy may keep conductors from our credentials.
            if error.status != 403:
                raise
            return []

    def find_node(self, uuid: UUID | str) -> Node | None:
        """By UUID or name. None only if Ironic itself says that it has no such node."""
        if self._readings:
            with suppress(KeyError):
                return self._readings.recall(self.ironic.pk, str(uuid))
        try:
            node = self._object(self.get(f"/v1/nodes/{quote(str(uuid), safe='')}"), "uuid", "provision_state")
        except Refused as error:
            if error.status != 404 or str(uuid) not in str(error):
                raise
            node = None
        return self._keep(str(uuid), node)

    def _keep(self, uuid: str, node: FoundNode) -> FoundNode:
        if self._readings:
            self._readings.keep(self.ironic.pk, uuid, node)
        return node

    def create_node(self, document: Json) -> Node:
        node = self._object(self.write("POST", "/v1/nodes", document), "uuid")
        return self._keep(node["uuid"], node)

    def patch_node(self, node: Node, patch: list[Json], *, reset_interfaces: bool = False) -> Node:
        if not patch:
            return node
        path = f"/v1/nodes/{node['uuid']}" + ("?reset_interfaces=true" if reset_interfaces else "")
        return self._keep(node["uuid"], self._object(self.write("PATCH", path, patch), "uuid"))

    def delete_node(self, node: Node) -> None:
        self.write("DELETE", f"/v1/nodes/{node['uuid']}")

    def ports(self, node: Node) -> list[Json]:
        return self.list_all("ports", "uuid", "address", node=node["uuid"], detail="true")

    def parts_of(self, node: Node) -> Json:
        """The node with all that hangs on it."""
        portgroups = self.list_all("portgroups", "uuid", node=node["uuid"], detail="true")
        allocations = [self.get(f"/v1/allocations/{node['allocation_uuid']}")] if node.get("allocation_uuid") else []
        return {"node": node, "ports": self.ports(node), "portgroups": portgroups, "allocations": allocations}

    def set_provision_state(self, node: Node, verb: str, **options: Any) -> None:
        body = {"target": verb} | {name: value for name, value in options.items() if value is not None}
        self.write("PUT", f"/v1/nodes/{node['uuid']}/states/provision", body, once=True)

    def set_power_state(self, node: Node, target: str) -> None:
        self.write("PUT", f"/v1/nodes/{node['uuid']}/states/power", {"target": target}, once=True)

    def set_maintenance(self, node: Node, reason: str) -> None:
        """Ironic lifts maintenance that carries a fault by itself, and only clearing it drops the fault."""
        if node.get("fault"):
            self.clear_maintenance(node)
        self.write("PUT", f"/v1/nodes/{node['uuid']}/maintenance", {"reason": reason})

    def clear_maintenance(self, node: Node) -> None:
        self.write("DELETE", f"/v1/nodes/{node['uuid']}/maintenance")

    def inventory(self, node: Node) -> Json | None:
        try:
            return self.get(f"/v1/nodes/{node['uuid']}/inventory")
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def last_error(self, node: Node) -> str:
        """A failed node can have no `last_error`, with the cause in its history."""
        if node.get("last_error"):
            return str(node["last_error"])
        history = self.get(f"/v1/nodes/{node['uuid']}/history", detail="true").get("history") or []
        errors = sorted(
            (entry for entry in history if entry.get("severity") == "ERROR"), key=lambda entry: entry["created_at"]
        )
        return str(errors[-1]["event"]) if errors else ""


def changes(node: Node, wanted: Json) -> list[Json]:
    """A JSON patch that gives the node these values. A key is a field or `field/key`; None removes."""
    patch = []
    for path, value in wanted.items():
        field, _, key = path.partition("/")
        present = (node.get(field) or {}).get(key) if key else node.get(field)
        pointer = f"/{field}/{key.replace('~', '~0').replace('/', '~1')}" if key else f"/{field}"
        if value != present:
            # Ironic answers 500 to the removal of `automated_clean`, and takes a null.
            removes = value is None and path != "automated_clean"
            patch.append(
                {"op": "remove", "path": pointer} if removes else {"op": "add", "path": pointer, "value": value}
            )
    return patch
