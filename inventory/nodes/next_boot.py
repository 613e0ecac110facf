"""How an Ironic adopts a running machine with no write to its BMC, and what the machine finds when it next boots."""

from typing import Any

from inventory.models import Host, Ironic

Json = dict[str, Any]

# While it adopts through the agent, Ironic writes these a script that boots the disk, and nothing to the BMC.
NETWORK_BOOT = ("pxe", "ipxe", "http", "http-ipxe")
_AGENT_DEPLOY = ("direct", "custom-agent", "bootc")
# These also write to the BMC then, so they are adopted with no script.
_VENDOR_NETWORK_BOOT = ("ilo-pxe", "ilo-ipxe", "irmc-pxe")
# These request the ISO that adoption through `ramdisk` names.
_ILO_MEDIA = ("ilo-virtual-media", "ilo-uefi-https")
HARMLESS_DEPLOY_INTERFACES = ("fake", "noop")
# The API of Ironic 2024.1. An earlier Ironic may prepare no boot while it adopts.
_WRITES_SCRIPTS_FROM = 90
ISO_SOURCE = "ramdisk_image_download_source"


def runs_live_system(node: Json) -> bool:
    info = node.get("instance_info") or {}
    interface = info.get("deploy_interface") or node.get("deploy_interface")
    return interface == "ramdisk" or (interface == "autodetect" and bool(info.get("boot_iso")))


def boot_needs_of(node: Json) -> Json:
    info = node.get("instance_info") or {}
    return {"live": runs_live_system(node), "own_iso": bool(info.get("boot_iso")) and info.get(ISO_SOURCE) == "http"}


def adoption_interface(boot: str | None, deploy: str | None, *, live: bool) -> str | None:
    """Return the deploy interface to adopt through, or None if the node's own will do.

    With virtual media, any other than `ramdisk` ejects the disc.
    """
    if deploy in HARMLESS_DEPLOY_INTERFACES:
        return None
    if boot in NETWORK_BOOT and not live:
        return None if deploy in _AGENT_DEPLOY else "direct"
    return "ramdisk"


def _how_it_boots(host: Host, needs: Json) -> tuple[str, str, bool]:
    """Return the boot and deploy interfaces, and whether it runs a live system. Older records do not say the last."""
    if not needs:
        return host.bmc.needs.boot[0] if host.bmc else "", "direct", False
    boot, deploy = needs["interfaces"]["boot"], needs["interfaces"]["deploy"]
    return boot, deploy, needs.get("live", deploy == "ramdisk")


def _has_a_mac(host: Host, needs: Json) -> bool:
    return bool(needs.get("has_ports") or host.boot_mac or host.macs)


def boot_obstacles(host: Host, needs: Json, target: Ironic) -> list[str]:
    """Say why the target could not adopt the running host, or could not boot it afterwards."""
    boot, deploy, live = _how_it_boots(host, needs)
    if deploy in HARMLESS_DEPLOY_INTERFACES:
        return []
    problems = []
    if boot in _ILO_MEDIA:
        problems.append(
            f"Ironic cannot adopt a running machine with the {boot} boot interface and spare its BMC. "
            "Give the host a Redfish address, such as ilo5-virtualmedia://."
        )
    if boot in _VENDOR_NETWORK_BOOT and not _has_a_mac(host, needs):
        problems.append(f"Ironic adopts a machine with the {boot} boot interface only if it has a port. Give it one.")
    # The Ironic that has only lost its database may still have the files.
    if live and boot in (*NETWORK_BOOT, *_VENDOR_NETWORK_BOOT) and target.pk != host.ironic_id:
        problems.append(
            "It runs a live system from the network, and after a move would have nothing to boot. "
            "Deprovision it first, or forget it and provision it anew."
        )
    interface = adoption_interface(boot, deploy, live=live)
    driver = needs.get("driver") or (host.bmc.needs.driver if host.bmc else "")
    if interface and driver in target.drivers and interface not in target.offers(driver, "deploy"):
        problems.append(
            f"{target} does not offer the {interface} deploy interface, which adoption needs to spare the BMC."
        )
    return problems


def boot_warnings(host: Host, needs: Json, source: Ironic | None, target: Ironic) -> list[str]:
    """Say what may go wrong for the running host after a move, by settings that Ironic's API does not show."""
    boot, deploy, live = _how_it_boots(host, needs)
    if deploy in HARMLESS_DEPLOY_INTERFACES or target == source:
        return []
    if boot not in (*NETWORK_BOOT, *_VENDOR_NETWORK_BOOT):
        if not live or needs.get("own_iso"):
            return []
        return [
            f"Its live ISO may be served by {source}, and a move does not change the disc. "
            "Keep that Ironic's web server running until the host is provisioned again."
        ]
    if not _has_a_mac(host, needs):
        cause = "it has no boot MAC"
    elif boot in _VENDOR_NETWORK_BOOT:
        cause = f"the {boot} boot interface would also write to its BMC"
    elif target.api_version and int(target.api_version.partition(".")[2]) < _WRITES_SCRIPTS_FROM:
        cause = "that Ironic is older than 2024.1"
    else:
        return []
    return [
        f"It gets no boot script from {target}, because {cause}. If it boots from the network first, it may start "
        "the inspection agent. Put its disk first in its boot order."
    ]


def move_warnings(host: Host, needs: Json, source: Ironic | None, target: Ironic) -> list[str]:
    """List what the operator should know of a running host that gets a new node."""
    of_rescue = ["It stays in rescue, although its new node is active. Unrescue still brings it back."]
    return boot_warnings(host, needs, source, target) + (of_rescue if host.in_rescue else [])
