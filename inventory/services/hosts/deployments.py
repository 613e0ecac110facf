"""What a provision or a rebuild writes, fixed when it is asked for, so that later edits cannot change it."""

from typing import Any

from inventory.base.errors import InvalidInput
from inventory.machine.root_device import ironic_hints
from inventory.models import BootMode, Host, HostArchive, HostState, ImageFormat
from inventory.nodes.boot_modes import mode_to_ask_for
from inventory.policy.actions import ACTIONS
from inventory.preflight.findings import SKIP_CHECKS
from inventory.serializers.params import CONFIG_DRIVE_PARTS
from inventory.services.networks.addresses import AddressPlan
from inventory.services.networks.config_drive import network_data_of, sets_up_network

NO_REBUILD_ONTO_LIVE_ISO = "Ironic cannot rebuild a running host onto a live ISO. Deprovision it, then provision it."


def stored_deployment(host: Host, archive: HostArchive | None = None) -> dict[str, Any]:
    archive = archive or HostArchive.objects.filter(host=host).first()
    return archive.deployment if archive else {}


def store_deployment(host: Host, deployment: dict[str, Any]) -> None:
    archive = HostArchive(host=host)
    archive.deployment = deployment
    HostArchive.objects.update_or_create(host=host, defaults={"deployment_sealed": archive.deployment_sealed})


def failed_config_drive(host: Host, archive: HostArchive | None = None) -> dict[str, Any]:
    """Return the config drive of the deployment that left the host failed, or nothing for any other host."""
    return (stored_deployment(host, archive).get("config_drive") or {}) if host.state == HostState.FAILED else {}


def root_device_for(host: Host, running: dict[str, Any], params: dict[str, Any]) -> dict[str, Any]:
    """Return the hints to deploy with.

    `running` is the deployment that a rebuild replaces, and empty for a provision.
    """
    return params.get("root_device", running.get("root_device", host.root_device))


def plan_deployment(
    host: Host,
    kind: str,
    params: dict[str, Any],
    archive: HostArchive | None = None,
    addresses: AddressPlan | None = None,
) -> dict[str, Any]:
    """Return what to deploy.

    A rebuild keeps the root device and each part of the config drive that it does not replace, but network data that
    came from the host's interfaces is made from them anew. A caller with many hosts reads their archives together,
    and gives each here.
    """
    rebuilds = ACTIONS[kind].keeps_deployment
    running = stored_deployment(host, archive) if rebuilds else {}
    image = params["image"]
    if rebuilds and image.format == ImageFormat.LIVE_ISO:
        raise InvalidInput({"params.image": [NO_REBUILD_ONTO_LIVE_ISO]})
    boot_mode = params.get("boot_mode", mode_to_ask_for(host))
    if boot_mode == BootMode.SECURE and host.bmc and host.bmc.is_ipmi:
        raise InvalidInput({"params.boot_mode": ["IPMI cannot set secure boot. Give the host a Redfish address."]})

    kept = failed_config_drive(host, archive) if params.get("keep_config_drive") else running.get("config_drive") or {}
    if kept and (running or stored_deployment(host, archive)).get("from_interfaces"):
        kept = {part: value for part, value in kept.items() if part != "network_data"}
    parts = kept | {part: params[part] for part in CONFIG_DRIVE_PARTS if part in params}
    # With none, Ironic reuses the one that it holds for a system that something else installed.
    keeps_ironics = rebuilds and running.get("config_drive") is None and not parts
    root_device = root_device_for(host, running, params)
    try:
        ironic_hints(root_device)
    except (ValueError, AttributeError) as error:
        raise InvalidInput(
            {"params.root_device": [f"The node's own hints cannot be used ({error}). Give them here."]}
        ) from None
    has_drive = not keeps_ironics and image.format != ImageFormat.LIVE_ISO
    from_interfaces = has_drive and parts.get("network_data") is None and sets_up_network(host)
    if from_interfaces:
        parts["network_data"] = network_data_of(host, archive, addresses, checked=not params.get(SKIP_CHECKS))
    return {
        "image": image.name,
        "url": image.url_in(host.site),
        "checksum": image.checksum,
        "format": image.format,
        "boot_mode": boot_mode,
        "root_device": root_device,
        "config_drive": parts if has_drive else None,
    } | ({"from_interfaces": True} if from_interfaces else {})
