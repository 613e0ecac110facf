"""Writes a host's settings to its node. That changes Ironic's record, and never the machine."""

from typing import Any

from inventory.base.errors import OperationFailed
from inventory.machine.bmc import Bmc
from inventory.machine.infiniband import client_ids_by_mac
from inventory.models import Host, Ironic
from inventory.nodes.boot_modes import mode_to_ask_for
from inventory.nodes.network_interfaces import lacking_interface
from inventory.nodes.node_fields import (
    CHANGING_DRIVER,
    CHANGING_PASSWORD,
    STAMP,
    Node,
    in_maintenance_for,
    is_stamped,
    stamp_of,
)
from inventory.nodes.node_secrets import host_accounts
from inventory.nodes.node_states import IN_USE
from inventory.services.hosts.bmc_credentials import password_is_settled
from inventory.services.hosts.ownership import record_observed_generation, record_ports_followed
from workflows.ironic.boot_capabilities import capabilities, corrections
from workflows.ironic.client import IronicClient, Json, changes
from workflows.ironic.node_ports import follow_board_swap
from workflows.ironic.plain_verification import put_driver_back

PROTECTED_REASON = "Protected in Ironyard."
# Outside these states, Ironic changes a node's interfaces only in maintenance.
OPEN_TO_INTERFACE_CHANGES = ("enroll", "manageable", "available")
AGENT_ONLY = {"driver": "manual-management", "power_interface": "agent"}
BMC_KEYS = (
    *(f"ipmi_{key}" for key in ("address", "port", "username", "password", "priv_level")),
    *(f"redfish_{key}" for key in ("address", "system_id", "username", "password")),
)


def stamp(host: Host, ironic: Ironic, epoch: int, defaults: list[str], *, protected: bool = False) -> Json:
    """Return the stamp that says whose the node is, and which of its values we set and so may later change or
    remove.
    """
    return {
        "host": str(host.pk),
        "ironic": ironic.name,
        "epoch": epoch,
        "scheme": host.bmc.scheme if host.bmc else None,
        "defaults": sorted(defaults),
        "protected": protected,
    }


def require_ours(node: Node, host: Host, epoch: int) -> None:
    if (marked := stamp_of(node)) and not is_stamped(node, host.pk, epoch):
        raise OperationFailed(
            f"The node of {host} is stamped for host {marked.get('host')} at epoch {marked.get('epoch')}, and ours is "
            f"{epoch}. Another installation may have taken it, so it was left alone. "
            "Forget the host, or adopt it again.",
            code="foreign_node",
        )


def _agent_interfaces(ironic: Ironic) -> Json:
    if "agent" not in ironic.offers(AGENT_ONLY["driver"], "power"):
        raise OperationFailed(
            f"{ironic} does not offer the {AGENT_ONLY['driver']} driver with agent power, which a host with no BMC "
            "credentials needs. Enable it there, or set the credentials.",
            code="driver_missing",
        )
    return AGENT_ONLY


def interfaces(bmc: Bmc, ironic: Ironic) -> Json:
    """Return the BMC's driver, with those of its interfaces that this Ironic offers."""
    driver = bmc.needs.driver
    boot = next((name for name in bmc.needs.boot if name in ironic.offers(driver, "boot")), None)
    if boot is None:
        raise OperationFailed(
            f"{ironic} does not offer the {driver} driver with {bmc.needs.boot[0]} boot. "
            "Enable it there, or give the host another BMC scheme.",
            code="driver_missing",
        )
    wanted = {"boot": boot, "deploy": "direct", **bmc.needs.optional_interfaces}
    return {"driver": driver} | {
        f"{kind}_interface": name for kind, name in wanted.items() if name in ironic.offers(driver, kind)
    }


def network_settings(ironic: Ironic, driver: str) -> Json:
    """Return the network interface that the Ironic is set to, if any, as a node's field."""
    if lack := lacking_interface(ironic, driver):
        raise OperationFailed(f"{ironic} {lack}. Enable it there, or choose another.", code="interface_missing")
    return {"network_interface": ironic.network_interface} if ironic.network_interface else {}


def bmc_driver_info(host: Host, node: Node | None = None) -> Json:
    """Return the BMC's keys of `driver_info`, without unknown ones, such as the password of an adopted node."""
    info: Json = {}
    for protocol in host_accounts(node) if node else ():
        info |= {f"{protocol}_username": host.bmc_username, f"{protocol}_password": host.bmc_password}
    if host.bmc:
        # The node may have the keys of an earlier scheme, which are not to be kept.
        info = {key: value for key, value in info.items() if key not in BMC_KEYS}
        info |= host.bmc.driver_info(host.bmc_username, host.bmc_password, host.bmc_verify_tls)
        if node and "redfish_address" in info:
            info["redfish_address"] += host.bmc.service_root(node["driver_info"])
    return {key: value for key, value in info.items() if value != ""}


def new_node(host: Host, ironic: Ironic, epoch: int) -> Json:
    assert host.bmc
    return {
        "uuid": str(host.node_uuid),
        "name": host.name,
        "conductor_group": host.conductor_group,
        "driver_info": ironic.driver_info | bmc_driver_info(host),
        "properties": {"capabilities": asked} if (asked := capabilities({}, mode_to_ask_for(host))) else {},
        "extra": {STAMP: stamp(host, ironic, epoch, list(ironic.driver_info))},
        **interfaces(host.bmc, ironic),
        **network_settings(ironic, host.bmc.needs.driver),
    }


def needs_another_driver(host: Host, node: Node) -> bool:
    """Return whether the BMC's scheme was edited. An adopted node keeps interfaces of its own until then."""
    if host.agent_only:
        return bool(changes(node, AGENT_ONLY))
    return host.bmc is not None and stamp_of(node).get("scheme", host.bmc.scheme) != host.bmc.scheme


def protection(host: Host, node: Node) -> tuple[bool, Json]:
    """Return whether the host protects its node, and the values that make it so. Another's protection stays."""
    # Ironic protects a node only in these two states, and it stays protected while its system is rescued or serviced.
    state = node["provision_state"]
    protected = host.protected and (state in ("active", "rescue") or (node["protected"] and state in IN_USE))
    if protected and not node["protected"]:
        return True, {"protected": True, "protected_reason": PROTECTED_REASON}
    return protected, {"protected": False} if stamp_of(node).get("protected") and not protected else {}


def push_settings(client: IronicClient, host: Host, node: Node, *, end_maintenance: bool = False) -> Node:
    """Bring the node up to date with the host's edits and its protection."""
    require_ours(node, host, host.epoch)
    node = put_driver_back(client, node)
    marked, edited = stamp_of(node), host.generation != host.observed_generation
    if edited and needs_another_driver(host, node):
        node = _change_driver(client, host, node)

    wanted: Json = {}
    defaults = marked.get("defaults", [])
    if edited:
        info, defaults = _driver_info(host, client.ironic, node)
        wanted = {f"driver_info/{key}": value for key, value in info.items()} | {
            "conductor_group": host.conductor_group
        }
        wanted |= corrections(host, node)
        if host.name != node["uuid"]:
            wanted["name"] = host.name
    protected, protecting = protection(host, node)
    wanted |= protecting
    wanted[f"extra/{STAMP}"] = stamp(host, client.ironic, host.epoch, defaults, protected=protected)
    has_new_password = in_maintenance_for(node, CHANGING_PASSWORD) and password_is_settled(host)
    if end_maintenance or has_new_password or in_maintenance_for(node, CHANGING_DRIVER):
        wanted["maintenance"] = False
    node = client.patch_node(node, changes(node, wanted))
    if edited and host.replaced_macs:
        node = follow_board_swap(client, host, node)
        ensure_boot_port(client, host, node)
        record_ports_followed(host)
    if edited:
        record_observed_generation(host)
    return node


def _driver_info(host: Host, ironic: Ironic, node: Node) -> tuple[dict[str, Any], list[str]]:
    """Return the keys of `driver_info` to set or remove, and which of them are the Ironic's defaults."""
    present, earlier = node["driver_info"], stamp_of(node).get("defaults", [])
    defaults = {key: value for key, value in ironic.driver_info.items() if key in earlier or key not in present}
    obsolete = list(earlier)
    if host.bmc:
        obsolete += [key for key in BMC_KEYS if host.bmc_password_sealed or not key.endswith("password")]
        obsolete += ["redfish_verify_ca"] if str(present.get("redfish_verify_ca")).lower() == "false" else []
    info = dict.fromkeys(obsolete) | defaults | bmc_driver_info(host, node)
    if host.bmc_restored and not host.bmc_edited:
        # The node may hold the only copy of a password that was rotated after the backup.
        own = {f"{protocol}_{key}" for protocol in host_accounts(node) for key in ("username", "password")}
        info = {key: value for key, value in info.items() if key not in own}
    return info, list(defaults)


def _change_driver(client: IronicClient, host: Host, node: Node) -> Node:
    wanted = interfaces(host.bmc, client.ironic) if host.bmc else _agent_interfaces(client.ironic)
    wanted = wanted | {f"{kind}_interface": node[f"{kind}_interface"] for kind in ("deploy", "network", "storage")}
    if not node["maintenance"] and node["provision_state"] not in OPEN_TO_INTERFACE_CHANGES:
        client.set_maintenance(node, CHANGING_DRIVER)
    patch = [{"op": "add", "path": f"/{field}", "value": value} for field, value in wanted.items()]
    return client.patch_node(node, patch, reset_interfaces=True)


def ensure_boot_port(client: IronicClient, host: Host, node: Node, *, is_new: bool = False) -> None:
    """Give the node a port for the boot MAC, and its InfiniBand ports their client ids.

    A port that we made for a MAC since corrected is deleted, or its true owner's agent would answer for this host.
    """
    ports = [] if is_new else client.ports(node)
    client_ids = client_ids_by_mac(host.interfaces, (host.hardware or {}).get("nics", []))
    for port in ports:
        if (port.get("extra") or {}).get(STAMP) and port["address"] not in (host.boot_mac, *host.macs):
            client.baremetal.delete_port(port["uuid"], ignore_missing=False)
        elif (client_id := client_ids.get(port["address"])) and not (port.get("extra") or {}).get("client-id"):
            patch = [{"op": "add", "path": "/extra/client-id", "value": client_id}]
            client.write("PATCH", f"/v1/ports/{port['uuid']}", patch)
    if host.boot_mac and host.boot_mac not in [port["address"] for port in ports]:
        extra = {STAMP: True} | ({"client-id": client_ids[host.boot_mac]} if host.boot_mac in client_ids else {})
        port = {"node_uuid": node["uuid"], "address": host.boot_mac, "pxe_enabled": True, "extra": extra}
        client.baremetal.create_port(**port)
