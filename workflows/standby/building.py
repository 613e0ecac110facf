"""Builds a host's copy on a warm standby, with no call to its BMC.

The node is never verified, so it has no power state that Ironic could impose later. It never holds an account, and once
it is built it does not even hold the BMC's address.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from inventory.base.encryption import is_secret_key
from inventory.base.errors import IronyardError, OperationOver
from inventory.models import BootMode
from inventory.nodes.instance_claims import releasing
from inventory.nodes.node_fields import COPY_MARK, STAMP, WARM_COPY, Node, capabilities_of
from inventory.policy.moves.copy_obstacles import NO_BMC, adoption_driver, offers_no_bmc_driver, prepares_network_boot
from inventory.policy.moves.warm_copies import change_in
from inventory.services.failover.copy_upkeep import Build, still_building
from workflows.ironic import node_copy
from workflows.ironic.client import IronicClient, Json, changes
from workflows.ironic.errors import Busy
from workflows.ironic.node_settings import ensure_boot_port
from workflows.runtime.timings import Timings

T = TypeVar("T")

# Up to this version, a new node is `available` at once, with no verification.
UNVERIFIED_API = (1, 10)
FIRST_POLL = 0.05


class CopyBuilder:
    """Builds one copy.

    A move may replace the copy with the host's real node, which has the same UUID. So the copy has a name of its own
    until its last patch, and is written to by that name, which no late call can mistake.
    """

    def __init__(self, build: Build, timings: Timings) -> None:
        self._copy, self._host, self._snapshot = build.copy, build.host, build.snapshot
        self._timings, self._deadline = timings, time.monotonic() + timings.warm_copy_deadline
        self._client = IronicClient(build.copy.ironic, before_write=self._require_wanted)
        self._by_name = {"uuid": f"warm-copy-{self._host.pk}-{self._copy.epoch}"}
        self._document = node_copy.node_document(self._host, self._snapshot, self._copy.ironic, self._copy.epoch)
        self._document["extra"][STAMP][COPY_MARK] = True
        self._has_parts = False

    def build(self) -> Node:
        """Return the finished node. After any error, a part of it may exist."""
        node = self._create()
        self._patiently(lambda: self._client.set_maintenance(self._by_name, WARM_COPY))
        state = self._copy.provision_state
        if node["provision_state"] not in (state, "manageable"):
            node = self._transition("manage", "manageable")
        if state == "available" and node["provision_state"] != state:
            node = self._transition("provide", "available")
        node = self._configure(node, self._settings() | self._adoption_settings())
        self._patiently(lambda: self._copy_parts(node))
        adopter = node.get("conductor")
        if state == "active":
            node = self._transition("adopt", "active")
        node = self._configure(node, self._settings() | self._last_settings())
        if node["provision_state"] == "active":
            self._patiently(lambda: node_copy.copy_allocation(self._client, self._snapshot, node))
        self._copy.conductor = adopter or ""
        if change := change_in(self._copy, node):
            raise IronyardError(f"The copy changed while it was built. {change}")
        return node

    def _require_wanted(self) -> None:
        if not still_building(self._copy).exists():
            raise OperationOver("The copy was dropped.")

    def _create(self) -> Node:
        standby, group = self._copy.ironic, self._document["conductor_group"]
        bare = {field: self._document[field] for field in ("uuid", "driver", "extra", "maintenance")}
        bare["name"] = self._by_name["uuid"]
        early = IronicClient(standby, before_write=self._require_wanted)
        early.version = UNVERIFIED_API
        try:
            early.create_node(bare)
        except Busy as error:
            # That API knows no conductor groups, and the default group may have no conductor.
            if "No conductor service" not in str(error):
                raise
            if not offers_no_bmc_driver(standby, group):
                raise IronyardError(
                    f"{error} A copy needs a conductor in the default group, or else the {NO_BMC['driver']} driver "
                    "with fake power and noop management in its own."
                ) from None
            return self._client.create_node(bare | NO_BMC | {"conductor_group": group, "automated_clean": False})
        return self._read()

    def _settings(self) -> Json:
        apart = {"uuid", "name", "driver_info", "maintenance"}
        if not self._document["conductor_group"]:
            # A host that names no group keeps the one that the standby gives its node.
            apart.add("conductor_group")
        return {field: value for field, value in self._document.items() if field not in apart}

    def _adoption_settings(self) -> Json:
        """Return what the node has only while it is adopted."""
        if self._copy.provision_state != "active":
            return {}
        document = self._document
        driver = adoption_driver(document, self._copy.ironic, document["conductor_group"])
        if driver is None:
            raise IronyardError(f"{self._copy.ironic} cannot adopt the node with no call to its BMC.")
        instance = node_copy.adoption_instance_info(document, self._snapshot["node"])
        if prepares_network_boot(document) and "boot_mode" not in capabilities_of(document):
            # Otherwise Ironic records its default mode for good, and a later takeover would set the machine to it.
            instance["capabilities"] = {"boot_mode": "bios" if self._host.boot_mode == BootMode.LEGACY else "uefi"}
        # Ironic checks that there are agent images and an address, and contacts neither.
        info = {key: value for key, value in document["driver_info"].items() if not _is_part_of_an_account(key)}
        return driver | {"instance_info": instance, "driver_info": info}

    def _last_settings(self) -> Json:
        original = self._snapshot["node"]
        kept = {"name": self._document["name"], "driver_info": {}, "instance_info": {}, "owner": original["owner"]}
        if not self._snapshot.get("allocations"):
            kept["instance_uuid"] = original["instance_uuid"]
        if self._copy.provision_state != "active":
            return kept | releasing(original, self._host.pk)
        return kept | {field: original[field] for field in ("protected", "protected_reason") if original["protected"]}

    def _configure(self, node: Node, wanted: Json) -> Node:
        driver = wanted["driver"]
        if driver != node["driver"]:
            # Ironic resets even an interface that such a patch names, if it names the present one.
            first: Json = {field: wanted[field] for field in ("driver", "conductor_group") if field in wanted}
            node = self._patch(changes(node, first), reset_interfaces=True)
        # The driver that stands in during adoption lacks most of the node's interfaces.
        foreign = [
            field
            for field, name in wanted.items()
            if field.endswith("_interface") and name not in self._copy.ironic.offers(driver, field.split("_")[0])
        ]
        patch = changes(node, {field: value for field, value in wanted.items() if field not in foreign})
        return self._patch(patch) if patch else node

    def _patch(self, patch: list[Json], *, reset_interfaces: bool = False) -> Node:
        return self._patiently(lambda: self._client.patch_node(self._by_name, patch, reset_interfaces=reset_interfaces))

    def _copy_parts(self, node: Node) -> None:
        is_new, self._has_parts = not self._has_parts, True
        node_copy.copy_ports(self._client, self._snapshot, node, is_new=is_new)
        if not self._snapshot.get("ports"):
            ensure_boot_port(self._client, self._host, node, is_new=is_new)
        node_copy.copy_traits_and_raid(self._client, self._snapshot, node | self._by_name)

    def _read(self) -> Node:
        if node := self._client.find_node(self._by_name["uuid"]):
            return node
        raise IronyardError(f"The copy was deleted from {self._copy.ironic} while it was built.")

    def _transition(self, verb: str, state: str) -> Node:
        self._patiently(lambda: self._client.set_provision_state(self._by_name, verb))
        pause = FIRST_POLL
        while (node := self._read())["reservation"] or node["provision_state"] != state:
            if node["last_error"] and not node["reservation"]:
                raise IronyardError(f'{self._copy.ironic} could not {verb} the copy: "{node["last_error"]}"')
            if time.monotonic() > self._deadline:
                raise IronyardError(f"The copy was still in {node['provision_state']} at its deadline.")
            time.sleep(pause)
            pause = min(2 * pause, self._timings.longest_node_poll)
        return node

    def _patiently(self, call: Callable[[], T]) -> T:
        """Repeat the call while Ironic is busy, until the copy's deadline."""
        while True:
            try:
                return call()
            except Busy:
                if time.monotonic() > self._deadline:
                    raise
                time.sleep(self._timings.busy_retry)


def _is_part_of_an_account(key: str) -> bool:
    return is_secret_key(key) or key.endswith(("_username", "_user"))
