"""An Ironic needs these settings in order to boot the real agent on the lab's virtual machines."""

from typing import Any

from deploy.lab.manifest import Manifest
from deploy.lab.vm.cache import AGENT
from deploy.lab.vm.workspace import KERNEL_PARAMETERS

# Ironic's own template waits five seconds.
GRUB_TEMPLATE = """\
set timeout=0
menuentry "ironic-python-agent" {
linux {{ linux }} {{ kernel_params }} --
initrd {{ initrd }}
}
"""


def real_agent_settings(manifest: Manifest, name: str) -> dict[str, dict[str, Any]]:
    template = manifest.ironic_directory(name) / "grub.template"
    template.write_text(GRUB_TEMPLATE)
    return {
        "DEFAULT": {"grub_config_template": template},
        # An emulated guest on a busy computer answers slowly.
        "agent": {"require_tls": True, "command_timeout": 300, "post_deploy_get_power_state_retries": 60},
        # The agent heartbeats at about half of this, and Ironic starts some steps only on a heartbeat.
        "api": {"ramdisk_heartbeat_timeout": 30},
        "conductor": {"bootloader": f"{manifest.vm_files_url}/{AGENT.name}/bootloader.img"},
        "deploy": {"fast_track": True, "http_url": f"{manifest.services_url_for_guests}/published/{name}"},
        "redfish": {"kernel_append_params": KERNEL_PARAMETERS, "use_swift": False},
        "service_catalog": {"endpoint_override": manifest.ironic_url_for_agents(name)},
    }
