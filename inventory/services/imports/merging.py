"""What a row may change in a host. It adds and corrects; it clears nothing, and lifts no safeguard."""

from collections.abc import Callable
from typing import Any

from inventory.formats import HostRecord
from inventory.formats.exports import COLUMNS, exported_name
from inventory.machine.bmc import parse_bmc
from inventory.machine.root_device import ironic_hints
from inventory.models import Host, HostState
from inventory.policy.actions import ACTIONS
from inventory.services.hosts.bmc_credentials import was_replaced
from inventory.services.imports.bmcs import address_meant
from inventory.services.imports.import_report import RowRefused
from inventory.services.imports.interface_merging import merged_interfaces

Warn = Callable[[str], None]
_FIELDS = (*(column for column in COLUMNS if column != "site"), "bmc_password")


def said_by(record: HostRecord) -> dict[str, Any]:
    """Return the fields that the row sets, in the form that the API takes."""
    values = {field: getattr(record, field) for field in _FIELDS} | {"labels": record.all_labels}
    return {field: value for field, value in values.items() if value not in (None, "", {}, [])}


def wanted_changes(record: HostRecord, host: Host, warn: Warn) -> dict[str, Any]:
    said = said_by(record)
    if "labels" in said:
        said["labels"] = host.labels | said["labels"]
    if "bmc_address" in said:
        said["bmc_address"] = address_meant(record, host.bmc_address)
    if "interfaces" in said:
        said["interfaces"] = merged_interfaces(said["interfaces"], host.interfaces, warn)
    wanted = {field: value for field, value in said.items() if not _has(host, field, value)}
    if host.state == HostState.RETIRED and wanted.pop("interfaces", None):
        warn("It is retired, so it takes no interfaces or addresses. Import the row again once it is back in use.")
    if "name" in wanted and not (record.named and host.state == HostState.DISCOVERED):
        del wanted["name"]
        if record.named:
            warn(f"This is the machine of {host}, which keeps its name. To rename it, edit the host.")
    _keep_rotated_credentials(host, wanted, warn)
    if wanted.get("protected") is False:
        del wanted["protected"]
        warn("It stays protected: an import never lifts protection. Do that on the host's page.")
    if "running" in wanted:
        wanted |= _mark(host, wanted.pop("running"), warn)
    if wanted.get("protected") and host.operation and any(field.startswith(("bmc_", "boot_mac")) for field in wanted):
        # The operation would have the row refused, and may be a step on the way to erasing the machine.
        warn(f"It is busy with a {host.operation.kind} operation, so it is only protected. Import the rest later.")
        return {"protected": True}
    if host.node_uuid or host.ironic_id or host.running or host.protected:
        _keep_the_machine(host, wanted, warn)
    return wanted


def _has(host: Host, field: str, value: Any) -> bool:
    """Return whether the host has this value already, in any spelling."""
    held = getattr(host, field)
    match field:
        case "name":
            return bool(value == exported_name(held))
        case "failure_domain":
            return bool(held and value == held.name)
        case "bmc_address":
            return bool(held) and (value == held or _meaning(value) == _meaning(held))
        case "boot_mode":
            return bool(value == held) and host.has_own_boot_mode
        case "root_device":
            return ironic_hints(value) == ironic_hints(held)
    return bool(value == held)


def _meaning(address: str) -> tuple[str, ...]:
    bmc = parse_bmc(address)
    return bmc.scheme, bmc.transport, bmc.identity, bmc.privilege_level


def _keep_rotated_credentials(host: Host, wanted: dict[str, Any], warn: Warn) -> None:
    """Drop a row's credentials if Ironyard has set the BMC's. Nobody else may know those, and the file may be older."""
    if not (host.bmc_rotated_at and wanted.keys() & {"bmc_username", "bmc_password"}):
        return
    if "bmc_address" in wanted and host.bmc and parse_bmc(wanted["bmc_address"]).host != host.bmc.host:
        return
    # After a restore the host's own may be the dead ones, and a file is the way to correct many.
    username, password = wanted.get("bmc_username", host.bmc_username), wanted.get("bmc_password")
    if host.bmc_restored and password and not was_replaced(host, username, password):
        return
    wanted.pop("bmc_username", None)
    wanted.pop("bmc_password", None)
    warn(
        f"It keeps the BMC credentials that Ironyard set or verified on {host.bmc_rotated_at:%Y-%m-%d}, since the "
        "row's may be dead. If the row's are newer, set them on the host."
    )


def _mark(host: Host, running: bool, warn: Warn) -> dict[str, bool]:
    """Return the changes for a row's `running`. A host that cannot take the mark is protected, so nothing erases it."""
    if not running:
        if host.marked_running:
            warn("It stays marked as running: an import never clears that. If it is wrong, edit the host.")
        return {}
    if host.state == HostState.DISCOVERED:
        cause = "it booted the discovery agent"
    elif host.state != HostState.NEW:
        cause = f"it is {host.state} here"
    elif host.operation and ACTIONS[host.operation.kind].registers_node:
        cause = "it is being enrolled"
    else:
        return {"running": True}
    warn(
        f"The file says that it is running, but {cause}, so it is protected instead. Check the machine. "
        "To adopt it, forget the host and import again; if it is free, unprotect it and correct the file."
    )
    return {} if host.protected else {"protected": True}


def _keep_the_machine(host: Host, wanted: dict[str, Any], warn: Warn) -> None:
    """Refuse a row that would point the host at another machine.

    Its node would have the next request erase that one, and a safeguard would leave the machine that it is for.
    """
    advice = "An import never points such a host at another machine. Correct the row, or edit the host."
    safeguard = "is marked as running" if host.running else "is protected"
    standing = f"has a node in {host.ironic or 'the making'}" if host.ironic or host.node_uuid else safeguard
    address, mac = wanted.get("bmc_address"), wanted.get("boot_mac")
    if address and host.bmc_address and parse_bmc(address).identity != parse_bmc(host.bmc_address).identity:
        raise RowRefused(f"{host} {standing}, and its BMC is {host.bmc_address}. {advice}")
    if mac and mac not in host.macs and (host.boot_mac or host.macs):
        own = f"its boot MAC is {host.boot_mac}" if host.boot_mac else f"it has no interface with the MAC {mac}"
        raise RowRefused(f"{host} {standing}, and {own}. {advice}")
    if mac and host.boot_mac:
        del wanted["boot_mac"]
        warn(f"{mac} is another interface of {host}. Its boot MAC stays {host.boot_mac}; to change it, edit the host.")
