"""These are the default Ironic settings of Metal3's ironic-image and of Bifrost, where they differ from the lab's."""

from typing import Any

from deploy.lab.manifest import Manifest

Settings = dict[str, dict[str, Any]]

# Every minute, Ironic puts each machine back in the power state that it remembers.
STOCK_POWER_SYNC: Settings = {"conductor": {"force_power_state_during_sync": True, "sync_power_state_interval": 60}}


def distribution_settings(manifest: Manifest, name: str) -> list[Settings]:
    """Return the layers that the Ironic's plan puts over the lab's settings."""
    plan = manifest.ironics[name]
    if plan.distribution is None:
        return [STOCK_POWER_SYNC] if plan.stock_power_sync else []
    own = _ironic_image() if plan.distribution == "ironic-image" else _bifrost(manifest, name)
    return [STOCK_POWER_SYNC, _shared(manifest, name), own]


def _shared(manifest: Manifest, name: str) -> Settings:
    return {
        "DEFAULT": {
            "default_inspect_interface": "agent",
            "default_network_interface": "noop",
            **_enabled(rescue="no-rescue"),
        },
        "auto_discovery": {"driver": "ipmi"},
        # The agent's kernel and ramdisk are the conductor's, so no node shows them.
        "conductor": {key: manifest.agent_images(name)[key] for key in ("deploy_kernel", "deploy_ramdisk")},
        # The agent keeps running between inspection, cleaning and deployment, and Ironic serves live ISOs itself.
        "deploy": {"fast_track": True, "erase_devices_metadata_priority": 10, "ramdisk_image_download_source": "local"},
        "inspector": {"power_off": False, "require_managed_boot": False, "keep_ports": "present"},
        "ipmi": {"command_retry_timeout": 60},
        # A deployed machine that boots from the network is sent on to its disk.
        "pxe": {"enable_netboot_fallback": True},
    }


def _ironic_image() -> Settings:
    return {
        "DEFAULT": {
            "default_deploy_interface": "autodetect",
            "autodetect_deploy_interfaces": "ramdisk,bootc,direct",
            **_enabled(
                boot="ipxe pxe redfish-virtual-media idrac-redfish-virtual-media redfish-https fake",
                deploy="autodetect bootc custom-agent direct ramdisk fake",
                power="ipmitool redfish idrac-redfish fake",
            ),
        },
        "conductor": {
            "deploy_callback_timeout": 80 * 60,
            "node_history": False,
            "power_state_change_timeout": 120,
            # Each `manage` of a Dell node deletes the jobs in its iDRAC.
            "verify_step_priority_override": "management.clear_job_queue:90",
        },
        "inspector": {"hooks": "$default_hooks,parse-lldp", "add_ports": "all"},
        "ipmi": {"cipher_suite_versions": "3,17"},
        # A machine whose agent has not called after 20 minutes is rebooted. One with no script boots the agent.
        "pxe": {"boot_retry_timeout": 20 * 60, "ipxe_fallback_script": "inspector.ipxe"},
    }


def _bifrost(manifest: Manifest, name: str) -> Settings:
    # No dnsmasq reads what Ironic writes for it.
    scratch = manifest.ironic_directory(name) / "tmp"
    return {
        "DEFAULT": {
            "default_resource_class": "baremetal",
            "enabled_hardware_types": "ipmi,redfish,manual-management",
            **_enabled(
                bios="no-bios redfish",
                boot="ipxe pxe redfish-virtual-media",
                deploy="direct ramdisk",
                firmware="no-firmware redfish",
                inspect="agent no-inspect",
                management="ipmitool redfish noop",
                power="ipmitool redfish fake",
                raid="agent no-raid redfish",
                vendor="ipmitool no-vendor redfish",
            ),
        },
        "dhcp": {"dhcp_provider": "dnsmasq"},
        "dnsmasq": {"dhcp_hostsdir": scratch, "dhcp_optsdir": scratch, "dhcp_leasefile": "/dev/null"},
        "inspector": {"hooks": "$default_hooks", "add_ports": "pxe"},
        "pxe": {"ipxe_fallback_script": "pxelinux.cfg/default"},
    }


def _enabled(**interfaces: str) -> dict[str, str]:
    return {f"enabled_{kind}_interfaces": ",".join(names.split()) for kind, names in interfaces.items()}
