"""A host's settings as its node holds them. Writing them changes Ironic's record, and never the machine."""

from typing import Any

from inventory.bmc import Bmc
from inventory.errors import OperationFailed
from inventory.models import BootMode, Host, Ironic
from inventory.nodes import CHANGING_DRIVER, STAMP, Node, capabilities_of, in_maintenance_for, is_stamped, stamp_of
from inventory.portability import password_key
from inventory.services.ownership import note_node_edition
from workflows.ironic.client import IronicClient, Json, changes

PROTECTED_REASON = "Protected in Ironyard."
# Outside these states, Ironic changes a node's interfaces only in maintenance.
OPEN_TO_INTERFACE_CHANGES = ("enroll", "manageable", "available")
AGENT_ONLY = {"driver": "manual-management", "power_interface": "agent"}
BMC_KEYS = (
    *(f"ipmi_{key}" for key in ("address", "port", "username", "password", "priv_level")),
    *(f"redfish_{key}" for key in ("address", "system_id", "username", "password")),
)


def stamp(host: Host, ironic: Ironic, epoch: int, defaults: list[str], *, protected: bool = False) -> Json:
    """Whose the node is, and which of its values we set: only those may we change or remove later."""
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
    """The driver, and those of the interfaces that suit the BMC which this Ironic offers."""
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


def bmc_driver_info(host: Host, node: Node | None = None) -> Json:
    """Without what we do not know, such as the password of a node that we adopted."""
    info: Json = {}
    if host.bmc:
        info = host.bmc.driver_info(host.bmc_username, host.bmc_password, host.bmc_verify_tls)
    elif node and (key := password_key(node)):
        # A driver that no BMC URL describes.
        info = {key: host.bmc_password}
    return {key: value for key, value in info.items() if value != ""}


def capabilities(node: Node, boot_mode: str) -> str:
    values = capabilities_of(node) | {
        "boot_mode": "bios" if boot_mode == BootMode.LEGACY else "uefi",
        "secure_boot": "true",
    }
    if boot_mode != BootMode.SECURE:
        del values["secure_boot"]
    return ",".join(f"{key}:{value}" for key, value in values.items())


def new_node(host: Host, ironic: Ironic, epoch: int) -> Json:
    assert host.bmc
    return {
        "uuid": str(host.node_uuid),
        "name": host.name,
        "conductor_group": host.conductor_group,
        "driver_info": ironic.driver_info | bmc_driver_info(host),
        "properties": {"capabilities": capabilities({}, host.boot_mode)},
        "automated_clean": True,
        "extra": {STAMP: stamp(host, ironic, epoch, list(ironic.driver_info))},
        **interfaces(host.bmc, ironic),
    }


def needs_another_driver(host: Host, node: Node) -> bool:
    """Whether the BMC's scheme was edited. An adopted node keeps interfaces of its own until then."""
    if host.agent_only:
        return bool(changes(node, AGENT_ONLY))
    return host.bmc is not None and stamp_of(node).get("scheme", host.bmc.scheme) != host.bmc.scheme


def push_settings(client: IronicClient, host: Host, node: Node, *, end_maintenance: bool = False) -> Node:
    """Bring the node up to date with the host's edits and its protection."""
    require_ours(node, host, host.epoch)
    marked, edited = stamp_of(node), host.settings_edition != host.node_edition
    if edited and needs_another_driver(host, node):
        node = _change_driver(client, host, node)

    wanted: Json = {}
    defaults = marked.get("defaults", [])
    if edited:
        info, defaults = _driver_info(host, client.ironic, node)
        wanted = {f"driver_info/{key}": value for key, value in info.items()} | {
            "conductor_group": host.conductor_group
        }
        if host.name != node["uuid"]:
            wanted["name"] = host.name
    protected = host.protected and node["provision_state"] in ("active", "rescue")
    if protected and not node["protected"]:
        wanted |= {"protected": True, "protected_reason": PROTECTED_REASON}
    elif marked.get("protected") and not protected:
        wanted["protected"] = False
    wanted[f"extra/{STAMP}"] = stamp(host, client.ironic, host.epoch, defaults, protected=protected)
    if end_maintenance or in_maintenance_for(node, CHANGING_DRIVER):
        wanted["maintenance"] = False
    node = client.patch_node(node, changes(node, wanted))
    if edited:
        note_node_edition(host)
    return node


def _driver_info(host: Host, ironic: Ironic, node: Node) -> tuple[dict[str, Any], list[str]]:
    """The keys to set or remove, and which of them are the Ironic's defaults."""
    present, earlier = node["driver_info"], stamp_of(node).get("defaults", [])
    defaults = {key: value for key, value in ironic.driver_info.items() if key in earlier or key not in present}
    obsolete = list(earlier)
    if host.bmc:
        obsolete += [key for key in BMC_KEYS if host.bmc_password_sealed or not key.endswith("password")]
        obsolete += ["redfish_verify_ca"] if str(present.get("redfish_verify_ca")).lower() == "false" else []
    return dict.fromkeys(obsolete) | defaults | bmc_driver_info(host, node), list(defaults)


def _change_driver(client: IronicClient, host: Host, node: Node) -> Node:
    wanted = interfaces(host.bmc, client.ironic) if host.bmc else _agent_interfaces(client.ironic)
    wanted = wanted | {f"{kind}_interface": node[f"{kind}_interface"] for kind in ("deploy", "network", "storage")}
    if not node["maintenance"] and node["provision_state"] not in OPEN_TO_INTERFACE_CHANGES:
        client.set_maintenance(node, CHANGING_DRIVER)
    patch = [{"op": "add", "path": f"/{field}", "value": value} for field, value in wanted.items()]
    return client.patch_node(node, patch, reset_interfaces=True)


def ensure_boot_port(client: IronicClient, host: Host, node: Node, *, is_new: bool = False) -> None:
    """A port that we made for a boot MAC since corrected goes, or its true owner's agent would answer for this host."""
    ports = [] if is_new else client.ports(node)
    for port in ports:
        if (port.get("extra") or {}).get(STAMP) and port["address"] not in (host.boot_mac, *host.macs):
            client.write("DELETE", f"/v1/ports/{port['uuid']}")
    if host.boot_mac and host.boot_mac not in [port["address"] for port in ports]:
        port = {"node_uuid": node["uuid"], "address": host.boot_mac, "pxe_enabled": True, "extra": {STAMP: True}}
        client.write("POST", "/v1/ports", port)
