"""This module holds the calls that Ironyard makes of Ironic's API.

For a new call, use the SDK's typed method on `IronicClient.baremetal`. Each raw call here says why it cannot.
"""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from operator import itemgetter
from typing import Any
from urllib.parse import quote, urlencode
from uuid import UUID

from openstack.baremetal.v1.node import ValidationResult

from inventory.base.connections import release_connection
from inventory.models import Ironic
from inventory.nodes.node_fields import Node
from workflows.ironic.errors import Refused, Unavailable
from workflows.ironic.transport import transport_for
from workflows.ironic.typed_calls import TypedCalls

Version = tuple[int, int]
Json = dict[str, Any]

# The oldest API with node inventories, and the newest that the tests run against.
OLDEST_API: Version = (1, 81)
NEWEST_API: Version = (1, 115)
CHILDREN_API: Version = (1, 83)
HEALTH_API: Version = (1, 109)

TIMEOUT = 15
# Ironic asks the image's server what kind of image it is before it answers a deployment.
ACTION_TIMEOUT = 70
PAGE_SIZE = 1000
READS_AT_ONCE = 3


def parse_version(text: object) -> Version | None:
    match = re.fullmatch(r"(\d{1,4})\.(\d{1,4})", str(text))
    return (int(match[1]), int(match[2])) if match else None


def version_text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"


class IronicClient:
    """`before_write` runs before each call that changes anything, and stops it by raising."""

    def __init__(
        self,
        ironic: Ironic,
        *,
        timeout: float = TIMEOUT,
        before_write: Callable[[], None] | None = None,
    ) -> None:
        self.ironic = ironic
        self.timeout = timeout
        self.version = min(parse_version(ironic.api_version) or OLDEST_API, NEWEST_API)
        self._transport = transport_for(ironic)
        self._before_write = before_write

    @property
    def baremetal(self) -> TypedCalls:
        """Return the SDK's typed calls, which get this client's timeout, version, `before_write` and errors."""
        return TypedCalls(self._transport.session, version_text(self.version), self._send_typed)

    def _send_typed(self, method: str, path: str, body: Any) -> Json | None:
        if method == "GET":
            return self.get(path)
        reply = self.write(method, path, body)
        return None if reply is None else self._object(reply)

    def get(self, path: str, **query: Any) -> Json:
        path += f"?{urlencode(query)}" if query else ""
        return self._object(self._transport.call("GET", path, version=version_text(self.version), timeout=self.timeout))

    def write(self, method: str, path: str, body: Any = None, *, once: bool = False, slow: bool = False) -> Any:
        if self._before_write:
            self._before_write()
        timeout = ACTION_TIMEOUT if once or slow else self.timeout
        return self._transport.call(method, path, body, version=version_text(self.version), timeout=timeout, once=once)

    def _object(self, reply: Any, *keys: str) -> Json:
        if not isinstance(reply, dict) or not reply.keys() >= {*keys}:
            message = f"{self.ironic} answered with JSON that is not Ironic's. Check its URL and any proxy."
            raise Unavailable(message, may_have_acted=True)
        return reply

    def negotiate(self) -> str:
        """Return the newest API version that the Ironic offers. Later calls use it, up to our own newest."""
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
        """Return the items of every page, or raise an error, and never return a part. Each item has the `keys`."""
        # The SDK's listings follow `next` links, and building their objects is slow for thousands of nodes.
        items: list[Json] = []
        deleted: set[str] = set()
        # Ironic drops the ports of a node that has just been deleted from a page, and gives a short page no `next`.
        # A search by address has one port at most, and ignores the marker.
        until_empty = collection == "ports" and not query.keys() & {"node", "address"}
        while True:
            # The `next` link names the host that Ironic believes it has, which a proxy makes wrong.
            marker = {"marker": items[-1][keys[0]]} if items else {}
            try:
                page = self._object(self.get(f"/v1/{collection}", **query, limit=PAGE_SIZE, **marker), collection)
            except Refused as error:
                if error.status != 404 or not marker or marker["marker"] not in str(error):
                    raise
                deleted.add(items.pop()[keys[0]])
                continue
            listed: list[Any] = page[collection] if isinstance(page[collection], list) else [None]
            items += [self._object(item, *keys) for item in listed]
            if not listed or not (page.get("next") or until_empty):
                return items
            if items[-1][keys[0]] in (*marker.values(), *deleted):
                raise Unavailable(f"{self.ironic} repeats one page of its {collection}.", may_have_acted=False)

    def nodes(self, fields: Sequence[str] | None = None, **filters: str) -> dict[str, Node]:
        query = filters | ({"fields": ",".join(fields)} if fields else {"detail": "true"})
        if self.version >= CHILDREN_API and "parent_node" not in filters:
            # Otherwise Ironic leaves out each node that has a parent.
            query["include_children"] = "true"
        return {node["uuid"]: node for node in self.list_all("nodes", "uuid", "provision_state", **query)}

    def drivers(self) -> dict[str, dict[str, list[str]]]:
        """Return each driver's enabled interfaces, by kind."""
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
            listed = self.list_all("conductors", "hostname", detail="true")
        except Refused as error:
            # A site's policy may keep conductors from our credentials.
            if error.status != 403:
                raise
            return []
        if all(each.get("alive") for each in listed):
            return listed
        # On SQLite a conductor never heartbeats, so it is listed as dead. Its drivers show that it is given nodes.
        drivers = self._object(self.get("/v1/drivers"), "drivers")["drivers"]
        serving = {host for driver in drivers for host in self._object(driver).get("hosts") or []}
        return [each | {"alive": True} if each["hostname"] in serving else each for each in listed]

    # Nodes are read and written raw, because the SDK's Node renames fields and drops those newer than it knows.
    def find_node(self, uuid: UUID | str) -> Node | None:
        """Fetch a node by its UUID or name. Return None only if Ironic itself says that it has no such node."""
        try:
            return self._object(self.get(f"/v1/nodes/{quote(str(uuid), safe='')}"), "uuid", "provision_state")
        except Refused as error:
            if error.status != 404 or str(uuid) not in str(error):
                raise
            return None

    def create_node(self, document: Json) -> Node:
        return self._object(self.write("POST", "/v1/nodes", document), "uuid")

    def patch_node(self, node: Node, patch: list[Json], *, reset_interfaces: bool = False) -> Node:
        if not patch:
            return node
        path = f"/v1/nodes/{node['uuid']}" + ("?reset_interfaces=true" if reset_interfaces else "")
        return self._object(self.write("PATCH", path, patch), "uuid")

    def delete_node(self, node: Node) -> None:
        self.baremetal.delete_node(node["uuid"], ignore_missing=False)

    def validate(self, node: Node, interface: str) -> ValidationResult:
        """Return Ironic's verdict on one interface. Its `result` is None if Ironic gives none."""
        return self.baremetal.validate_node(node["uuid"], required=()).get(interface, ValidationResult(None, None))

    def ports(self, node: Node) -> list[Json]:
        return self.list_all("ports", "uuid", "address", node=node["uuid"], detail="true")

    def children(self, node: Node) -> list[Node]:
        if self.version < CHILDREN_API:
            return []
        return list(self.nodes(("uuid", "provision_state"), parent_node=node["uuid"]).values())

    def parts_of(self, node: Node) -> Json:
        """Return the node with its ports, port groups, children and allocation."""
        portgroups, ports, children = read_together(
            partial(self.list_all, "portgroups", "uuid", node=node["uuid"], detail="true"),
            partial(self.ports, node),
            partial(self.children, node),
        )
        # A snapshot keeps Ironic's own field names, which the SDK's objects change.
        allocations = [self.get(f"/v1/allocations/{node['allocation_uuid']}")] if node.get("allocation_uuid") else []
        hanging_on = {"ports": ports, "portgroups": portgroups, "children": children}
        return {"node": node, "allocations": allocations} | hanging_on

    # These two are raw, because they need the longer timeout, and an at-most-once call needs a new socket.
    def set_provision_state(self, node: Node, verb: str, *, repeatable: bool = False, **options: Any) -> None:
        body = {"target": verb} | {name: value for name, value in options.items() if value is not None}
        self.write("PUT", f"/v1/nodes/{node['uuid']}/states/provision", body, once=not repeatable, slow=True)

    def set_power_state(self, node: Node, target: str) -> None:
        self.write("PUT", f"/v1/nodes/{node['uuid']}/states/power", {"target": target}, once=True)

    # These two are raw, because the SDK reads the node afterwards, and a failed read would hide that the write acted.
    def set_maintenance(self, node: Node, reason: str) -> None:
        """Put the node in maintenance. A fault is cleared first, since Ironic would lift such maintenance by itself."""
        if node.get("fault"):
            self.clear_maintenance(node)
        self.write("PUT", f"/v1/nodes/{node['uuid']}/maintenance", {"reason": reason})

    def clear_maintenance(self, node: Node) -> None:
        self.write("DELETE", f"/v1/nodes/{node['uuid']}/maintenance")

    def inventory(self, node: Node) -> Json | None:
        return self.read_inventory(node)[0]

    def read_inventory(self, node: Node) -> tuple[Json | None, str]:
        """Return the node's inventory, if Ironic gives one, and the cause if Ironic has one that it cannot give."""
        try:
            return self.baremetal.get_node_inventory(node["uuid"]), ""
        except Refused as error:
            if error.status != 404:
                raise
            return None, ""
        except Unavailable as error:
            # Ironic 2023.1 adds a row for each inspection, and expects to find one.
            if "Multiple rows were found" not in str(error):
                raise
            return None, (
                f"{self.ironic} cannot read the inventory of a node that was inspected more than once. "
                "Ironic 2024.1 and later can."
            )

    def last_error(self, node: Node, *, within: timedelta) -> str:
        """Return the cause of the node's last failure, which may be only in its history, among older ones.

        `within` is counted back from the node's last change, since Ironic's clock need not agree with ours.
        """
        if node.get("last_error"):
            return str(node["last_error"])
        # MariaDB keeps whole seconds.
        since = (datetime.fromisoformat(node["updated_at"] or node["created_at"]) - within).replace(microsecond=0)
        # The SDK's listing of history would follow `next` links.
        history = self.get(f"/v1/nodes/{node['uuid']}/history", detail="true").get("history") or []
        errors = [
            (written, str(entry["event"]))
            for entry in history
            if entry.get("severity") == "ERROR" and (written := datetime.fromisoformat(entry["created_at"])) >= since
        ]
        return sorted(errors, key=itemgetter(0))[-1][1] if errors else ""


def read_together(first: Callable[[], Any], *others: Callable[[], Any]) -> list[Any]:
    """Make these reads of an Ironic side by side, so that a distant one costs a single round trip.

    They must not use the database. The error that is raised is that of the earliest in the list to fail.
    """
    release_connection()
    pool = ThreadPoolExecutor(READS_AT_ONCE - 1, "reading")
    try:
        begun = [pool.submit(read) for read in others]
        return [first(), *(each.result() for each in begun)]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def changes(node: Node, wanted: Json) -> list[Json]:
    """Return a JSON patch that gives the node these values. A key is a field or `field/key`, and None removes it."""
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
