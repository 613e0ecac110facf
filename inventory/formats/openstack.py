"""Reads files that describe Ironic nodes: `baremetal create` files, Bifrost inventories and TripleO's instackenv."""

import re
from collections.abc import Sequence
from typing import Any

from inventory.formats import fields
from inventory.formats.addresses import family_of, scheme_for, set_bmc_address
from inventory.formats.collector import Collector, Draft
from inventory.formats.documents import Mapping, find, find_list, find_mapping, find_text
from inventory.formats.network_data import set_from_network_data
from inventory.formats.static_addresses import set_static_addresses
from inventory.formats.tables import Row
from inventory.formats.text import trim
from inventory.machine.infiniband import infiniband_address
from inventory.machine.macs import written_mac

_PREFIXES = ("ipmi", "redfish", "drac", "ilo", "irmc")
_RUNNING_STATES = {"active", "rescue"}
_TRIPLEO_KEYS = {"address": "pm_addr", "username": "pm_user", "password": "pm_password", "system_id": "pm_system_id"}
_BIFROST_COLUMNS = ("mac", "username", "password", "address", *[""] * 6, "name", "ip", "", "target", "", "", "driver")

_BIFROST_ADDRESS = {
    "ipv4_address": "ipv4_address",
    "netmask": "ipv4_subnet_mask",
    "gateway": "ipv4_gateway",
    "nameservers": "ipv4_nameserver",
    "vlan": "vlan_id",
    "mtu": "network_mtu",
}


def read_nodes(document: Mapping | list[Any], where: str, collector: Collector) -> None:
    """Read a list of `nodes`, which both instackenv and `baremetal create` have. TripleO's have flat `pm_` keys."""
    nodes = document
    if isinstance(document, Mapping):
        chassis_nodes = [node for chassis in find_list(document, "chassis") for node in find_list(chassis, "nodes")]
        nodes = sorted(find_list(document, "nodes") + chassis_nodes, key=lambda node: getattr(node, "line", 0))
    if any(map(is_tripleo_node, nodes)):
        collector.recognise("instackenv")
        collector.add_entries(list(nodes), where, _tripleo_node)
    else:
        collector.recognise("baremetal-create")
        collector.add_entries(list(nodes), where, _ironic_node)


def is_tripleo_node(node: Any) -> bool:
    return isinstance(node, dict) and ("pm_type" in node or "pm_addr" in node or isinstance(node.get("mac"), list))


def is_ironic_node(node: Any) -> bool:
    return isinstance(node, dict) and ("driver_info" in node or "nics" in node)


def read_bifrost(document: Mapping, collector: Collector) -> None:
    collector.recognise("bifrost")
    nodes = []
    for key, node in document.items():
        if isinstance(node, Mapping) and not node.get("name"):
            line, node = node.line, Mapping(node, name=key)
            node.line = line
        nodes.append(node)
    collector.add_entries(nodes, document.where, _ironic_node)


def bifrost_start(rows: Sequence[Row]) -> int | None:
    """Return the position of the first row of Bifrost's CSV, or None.

    That format has no header. A row has a MAC, the BMC's three cells, and then CPUs, memory and disk.
    """
    for position, row in enumerate(rows):
        cells = [trim(cell) for cell in row.cells[:7]]
        if len(cells) < 7 or not all(cells[:4:3]):
            continue
        try:
            fits = written_mac(cells[0]) and _has_sizes(cells)
        except ValueError:
            continue
        if fits:
            # Full rows above it are hosts with a fault, which must be reported, not taken for titles.
            return next((above for above in range(position) if sum(map(bool, rows[above].cells)) > 3), position)
    return None


def _has_sizes(cells: list[str]) -> bool:
    """Return whether cells 5 to 7 hold sizes. They are not imported, but a stray comma would shift the BMC there."""
    return len(cells) >= 7 and all(
        re.fullmatch(r"(\d[\d.,'\s]*([Ee]\+?\d+)?)?", cell) and cell.count(".") < 3 for cell in cells[4:7]
    )


def read_bifrost_rows(rows: Sequence[Row], collector: Collector) -> None:
    collector.recognise("bifrost-csv")
    collector.expect(len(rows))
    for row in rows:
        cells = [trim(cell) for cell in row.cells]
        if cells[0].startswith("#"):
            continue
        if not _has_sizes(cells):
            collector.error(
                row.where, "Cells 5 to 7 must be the CPUs, memory and disk. Put a value that holds a comma in quotes."
            )
            continue
        given = dict(zip(_BIFROST_COLUMNS, cells, strict=False))
        driver = given.get("driver") or "ipmi"
        info = {f"{family_of(driver)}_{key}": given[key] for key in ("address", "username", "password")}
        draft = Draft(row.where)
        draft.name_is_optional = True
        draft.set(name=given.get("name"), boot_mac=given["mac"])
        _bmc(draft, driver, info | {"ipmi_bridging": "single" if given.get("target") else None})
        set_static_addresses(draft, {"ipv4_address": given.get("ip")})
        collector.add(draft)


def _tripleo_node(node: Mapping, draft: Draft) -> None:
    driver = find_text(node, "pm_type") or "ipmi"
    prefix = "redfish" if "pm_system_id" in node and family_of(driver) == "drac" else family_of(driver)
    info = {f"{prefix}_{key}": node.get(written) for key, written in (_TRIPLEO_KEYS | {"port": "pm_port"}).items()}
    # TripleO passes on keys that already have a driver's prefix.
    info |= {key: value for key, value in node.items() if key.startswith(_PREFIXES)}
    _bmc(draft, driver, info, find_text(node, "boot_interface"))
    macs = node.get("mac")
    mac = _boot_mac(find_list(node, "ports")) or (next(iter(macs), None) if isinstance(macs, list) else macs)
    draft.name_is_optional = True
    draft.set(
        name=node.get("name"),
        boot_mac=mac,
        boot_mode=_capabilities(node.get("capabilities")).get("boot_mode"),
        root_device=node.get("root_device"),
        conductor_group=node.get("conductor_group"),
    )
    _infiniband(draft, [*find_list(node, "ports"), *(macs if isinstance(macs, list) else [])])


def _ironic_node(node: Mapping, draft: Draft) -> None:
    info = find_mapping(node, "driver_info")
    # Older Bifrost inventories keep the BMC one level down.
    info = info | find_mapping(info, "power")
    _bmc(draft, find_text(node, "driver"), info, find_text(node, "boot_interface"))
    grouped = [port for group in find_list(node, "portgroups") for port in find_list(group, "ports")]
    ports = find_list(node, "nics") + find_list(node, "ports") + grouped
    state = find_text(node, "provision_state").lower()
    draft.name_is_optional = True
    draft.set(
        name=node.get("name"),
        boot_mac=_boot_mac(ports),
        boot_mode=_boot_mode(node),
        root_device=find(node, "instance_info", "root_device") or find(node, "properties", "root_device"),
        conductor_group=node.get("conductor_group"),
        protected=node.get("protected"),
        running=state in _RUNNING_STATES if state else None,
    )
    _infiniband(draft, ports)
    _addresses(node, draft)


def _infiniband(draft: Draft, ports: list[Any]) -> None:
    for port in ports:
        if isinstance(port, dict):
            address = find_text(port, "address") or find_text(port, "mac")
            client_id = find(port, "extra", "client-id") or find(port, "client_id")
        else:
            address, client_id = str(port), None
        if client_id or infiniband_address(address):
            draft.infiniband[infiniband_address(address) or address] = client_id


def _addresses(node: Mapping, draft: Draft) -> None:
    """Read the network data of the node's config drive, or else the variables from which Bifrost would make it."""
    drive = find(node, "instance_info", "configdrive")
    sources = {
        "node_network_data": node.get("node_network_data"),
        "config drive": find(drive, "network_data") if isinstance(drive, dict) else None,
        "network_data": node.get("network_data"),
    }
    if source := next((key for key, data in sources.items() if data), None):
        set_from_network_data(draft, source, sources[source])
    elif find_text(node, "addressing_mode") == "dhcp":
        if node.get("ipv4_address"):
            draft.warn("Its ipv4_address is not kept, because its addressing_mode leaves that to DHCP.")
    elif node.get("ipv4_address"):
        draft.translated_from = "ipv4_address"
        parts = {part: node.get(key) for part, key in _BIFROST_ADDRESS.items()}
        set_static_addresses(draft, parts, node.get("ipv4_interface_mac"))


def _bmc(draft: Draft, driver: str, info: dict[str, Any], boot_interface: str = "") -> None:
    present = [prefix for prefix in _PREFIXES if find_text(info, f"{prefix}_address")]
    if not driver and len(present) > 1:
        raise ValueError("This node has the addresses of several drivers, and names no driver. Add one.")
    driver = driver or "".join(present)
    family, scheme = family_of(driver), scheme_for(driver, boot_interface)
    # The vendors' drivers can use Redfish, or IPMI, with those drivers' keys.
    usable = [family] if family in ("ipmi", "redfish") else ["redfish", family, "ipmi"]
    prefix = next((each for each in usable if each in present), None)
    if not scheme or not prefix:
        if driver and not scheme and not any(word in driver for word in ("manual", "fake")):
            draft.warn("Ironyard has no BMC scheme for this node's driver. Give it an IPMI or Redfish address later.")
        return
    if prefix == "ipmi":
        scheme = "ipmi"
    elif prefix != "redfish":
        draft.warn(f"Ironyard does not use the {prefix} protocol. Check that this BMC answers Redfish, as is assumed.")
    address = find_text(info, f"{prefix}_address")
    if prefix == "ipmi" and (level := find_text(info, "ipmi_priv_level").upper()) not in ("", "ADMINISTRATOR"):
        address += f"?privilegelevel={level}"
    set_bmc_address(draft, scheme, address, find_text(info, f"{prefix}_port"), find_text(info, f"{prefix}_system_id"))
    if prefix == "redfish" and _has_own_service_root(address):
        draft.warn(
            "A BMC URL cannot hold the path of its redfish_address, so a new node looks for the service at "
            "/redfish/v1. If this BMC is behind a gateway, adopt its node where it is."
        )
    draft.set(bmc_username=info.get(f"{prefix}_username"), bmc_password=info.get(f"{prefix}_password"))
    verify = info.get(f"{prefix}_verify_ca")
    if isinstance(verify, str) and "/" in verify:
        draft.warn("Its CA file is not imported. Put the path in the Ironic's default driver_info.")
        verify = True
    draft.set(bmc_verify_tls=verify)
    if prefix == "ipmi" and info.get("ipmi_bridging") not in (None, False, "", "no"):
        # Without the bridge, a power command would reach the controller in front: some other machine.
        draft.set(bmc_password=None)
        draft.warn(
            "It is reached by IPMI bridging, which a BMC URL cannot express, so this address may be another machine's. "
            "Its credentials were left out. Give it an address of its own before adding them."
        )


def _has_own_service_root(address: str) -> bool:
    path = address.rpartition("://")[2].partition("/")[2].strip("/")
    return path.endswith("/redfish/v1")


def _boot_mac(ports: list[Any]) -> Any:
    """Return the MAC of the first port that is marked for PXE, or else of the first that is not marked against it."""
    unmarked = None
    for port in ports:
        mac = port if isinstance(port, str) else find(port, "address") or find(port, "mac")
        marked = None if isinstance(port, str) else find(port, "pxe_enabled")
        if marked is None:
            unmarked = unmarked or mac
        elif fields.flag("pxe_enabled", marked):
            return mac
    return unmarked


def _boot_mode(node: Mapping) -> Any:
    """Return the node's boot mode, preferring the BMC's report.

    In its properties, `secure_boot` only means "able to".
    """
    for given in (node, _capabilities(find(node, "instance_info", "capabilities"))):
        if fields.flag("secure_boot", given.get("secure_boot")):
            return "UEFISecureBoot"
        if given.get("boot_mode"):
            return given["boot_mode"]
    return _capabilities(find(node, "properties", "capabilities")).get("boot_mode")


def _capabilities(capabilities: Any) -> dict[str, Any]:
    if isinstance(capabilities, str) and not capabilities.lstrip().startswith("{"):
        pairs = (pair.partition(":") for pair in capabilities.split(","))
        capabilities = {key.strip(): value.strip() for key, _, value in pairs}
    return fields.mapping(capabilities) if capabilities else {}
