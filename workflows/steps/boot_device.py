"""Sets a machine's boot device, and ejects its ISO, through Ironic. None of this restarts the machine."""

from inventory.nodes.node_fields import Node
from inventory.services.hosts.rescues import DISK
from inventory.services.operations import progress
from workflows.ironic.client import Version
from workflows.ironic.errors import Refused, Unavailable
from workflows.steps.step_run import Pending, StepRun

VIRTUAL_MEDIA_API: Version = (1, 89)


def has_virtual_media(run: StepRun, node: Node) -> bool:
    return run.client.version >= VIRTUAL_MEDIA_API and "redfish" in (node.get("management_interface") or "")


def set_boot_device(run: StepRun, node: Node, device: str, *, persistent: bool) -> None:
    body = {"boot_device": device, "persistent": persistent}
    # The call is raw for its longer timeout, since Ironic answers only when the BMC has.
    run.client.write("PUT", f"/v1/nodes/{node['uuid']}/management/boot_device", body, once=True)


def change_media(run: StepRun, node: Node, url: str | None) -> str:
    """Attach the ISO at this URL, or eject what is attached. Return Ironic's error, which it reports only later."""
    path = f"/v1/nodes/{node['uuid']}/vmedia"

    def send() -> None:
        if url:
            run.client.write("POST", path, {"device_type": "cdrom", "image_url": url})
        else:
            run.client.write("DELETE", f"{path}?device_types=cdrom")

    run.send_once(node, "attach" if url else "eject", None, send, erases=False, repeatable=True)
    if node.get("reservation"):
        raise Pending("Ironic is fetching and attaching the ISO." if url else "Ironic is ejecting the ISO.")
    return run.quote_ironic(node) if node["last_error"] else ""


def boot_from_disk(run: StepRun, node: Node, *, eject: bool) -> str:
    """Have the machine boot from its disk from now on. Return a warning if an ISO could not be ejected."""
    if not run.sent("eject"):
        set_boot_device(run, node, "disk", persistent=True)
    error = change_media(run, node, None) if eject and has_virtual_media(run, node) else ""
    return error and f"An ISO may still be attached, so eject it in the BMC. {error}"


def end_one_time_boot(run: StepRun, node: Node) -> str:
    """Remove what an earlier one-time boot left on the BMC, and return what to tell the operator.

    A BMC that refuses holds up nothing, because a reboot may be what it needs.
    """
    # A system that is shutting down may still need its ISO.
    if run.host.booted_once in ("", DISK) or run.params.get("action") in ("off", "soft_off"):
        return ""
    try:
        words = boot_from_disk(run, node, eject=run.host.booted_once == "iso") or "The disk is the boot device again."
    except Refused as error:
        words = f"The boot device could not be set to the disk, so the machine's own boot order decides. {error}"
    except Unavailable as error:
        return f"The one-time boot could not be ended, and the next operation tries again. {error}"
    progress.update_host(run.id, run.name, lambda host: setattr(host, "booted_once", DISK))
    return words
