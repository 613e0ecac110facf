"""This module writes what one Ironic needs on disk before it starts."""

import configparser
import shlex
import sys
import sysconfig
from pathlib import Path
from typing import Any

import bcrypt

from deploy.lab import loopback, oldest_release
from deploy.lab.distributions import distribution_settings
from deploy.lab.ipmitool import ipmitool_script
from deploy.lab.ironic_database import DATABASE_FILE
from deploy.lab.manifest import IRONIC_PASSWORD, IRONIC_USERNAME, Manifest
from deploy.lab.vm.ironic_settings import real_agent_settings

TEN_YEARS = 315_576_000
INTERFACES = {
    "bios": "no-bios,redfish,idrac-redfish,fake",
    "boot": "redfish-virtual-media,redfish-https,idrac-redfish-virtual-media,ipxe,fake",
    "console": "no-console",
    "deploy": "direct,ramdisk,custom-agent,noop,fake",
    "firmware": "no-firmware,redfish,fake",
    "inspect": "agent,redfish,idrac-redfish,fake,no-inspect",
    "management": "redfish,idrac-redfish,ipmitool,noop,fake",
    "network": "noop",
    "power": "redfish,idrac-redfish,ipmitool,agent,fake",
    "raid": "no-raid,redfish,idrac-redfish,agent,fake",
    "rescue": "no-rescue,agent",
    "storage": "noop",
    "vendor": "no-vendor,redfish,idrac-redfish,ipmitool,fake",
}


def write_configuration(manifest: Manifest, name: str) -> Path:
    directory = manifest.ironic_directory(name)
    for child in ("bin", "http", "tftp", "tmp", "cache", "locks"):
        (directory / child).mkdir(parents=True, exist_ok=True)
    if not manifest.ironics[name].real_agent:
        genisoimage = shlex.join([sys.executable, str(Path(sysconfig.get_path("scripts")) / "pycdlib-genisoimage")])
        _write_script(directory / "bin" / "genisoimage", f'exec {genisoimage} "$@"')
    _write_script(directory / "bin" / "ipmitool", ipmitool_script(manifest.ipmi_ports.values()))
    # Ironic checks the hash on every request, so it has the fewest rounds that bcrypt allows.
    digest = bcrypt.hashpw(IRONIC_PASSWORD.encode(), bcrypt.gensalt(rounds=4)).decode()
    (directory / "htpasswd").write_text(f"{IRONIC_USERNAME}:{digest}\n")

    settings = configparser.ConfigParser(interpolation=None, default_section="unused")
    layers = [_locations(manifest, name), _access(manifest, name), _discovery(manifest, name)]
    if manifest.ironics[name].real_agent:
        layers.append(real_agent_settings(manifest, name))
    for layer in (_behaviour(), *layers, *distribution_settings(manifest, name)):
        settings.read_dict(layer)
    if manifest.ironics[name].release == "oldest":
        oldest_release.adapt_settings(settings)
    settings.read_dict(manifest.ironics[name].options)
    path = directory / "ironic.conf"
    with path.open("w") as file:
        settings.write(file)
    return path


def _write_script(path: Path, body: str) -> None:
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def _behaviour() -> dict[str, dict[str, Any]]:
    return {
        "DEFAULT": {
            "rpc_transport": "none",
            "default_log_levels": "=WARNING",  # with no name, it is the root logger's
            "enabled_hardware_types": "redfish,ipmi,idrac,fake-hardware,manual-management",
            **{f"enabled_{kind}_interfaces": names for kind, names in INTERFACES.items()},
            "default_deploy_interface": "direct",
        },
        "agent": {
            "require_tls": False,
            "deploy_logs_collect": "never",
            "command_wait_interval": 1,
            "post_deploy_get_power_state_retry_interval": 1,
        },
        "api": {"response_validation": "ignore"},
        "conductor": {
            # Ironic retries a locked node for the usual two seconds, but in smaller steps.
            "node_locked_retry_interval": 0.05,
            "node_locked_retry_attempts": 40,
            "automated_clean": True,
            "sync_power_state_interval": 15,
            "force_power_state_during_sync": False,
            # On SQLite a conductor never heartbeats, and would be reported dead after this long.
            "heartbeat_timeout": TEN_YEARS,
            "conductor_cleanup_interval": 0,
            "graceful_shutdown_timeout": 5,
        },
        "database": {"sqlite_synchronous": False},
        "deploy": {"ramdisk_image_download_source": "http", "erase_devices_priority": 0},
        "dhcp": {"dhcp_provider": "none"},
        "inspector": {"hooks": "$default_hooks,memory,root-device,boot-mode,parse-lldp,local-link-connection"},
        # One attempt, which waits five seconds for each answer.
        "ipmi": {"command_retry_timeout": 5, "min_command_interval": 5},
        "redfish": {
            "connection_attempts": 1,
            # Ironic polls BIOS changes at this interval too.
            "firmware_update_status_interval": 1,
            "firmware_update_reboot_delay": 1,
            "firmware_update_bmc_version_check_interval": 1,
            "firmware_update_required_successes": 1,
            "firmware_update_validation_interval": 1,
        },
    }


def _locations(manifest: Manifest, name: str) -> dict[str, dict[str, Any]]:
    directory = manifest.ironic_directory(name)
    return {
        "DEFAULT": {"host": name, "my_ip": loopback.IPV4, "state_path": directory, "tempdir": directory / "tmp"},
        "agent": {"certificates_path": directory / "cache" / "certificates"},
        "api": {"host_ip": loopback.IPV4, "port": manifest.ironic_port(name)},
        "database": {"connection": f"sqlite:///{directory / DATABASE_FILE}?timeout=30"},
        "deploy": {
            "http_root": directory / "http",
            "http_url": f"{manifest.services_url}/published/{name}",
            "iso_master_path": directory / "cache" / "iso",
        },
        "oslo_concurrency": {"lock_path": directory / "locks"},
        "pxe": {
            "tftp_root": directory / "tftp",
            "tftp_master_path": directory / "cache" / "tftp",
            "images_path": directory / "cache" / "images",
            "instance_master_path": directory / "cache" / "instances",
        },
        "service_catalog": {"auth_type": "none", "endpoint_override": manifest.ironic_url(name)},
    }


def _discovery(manifest: Manifest, name: str) -> dict[str, dict[str, Any]]:
    if not manifest.ironics[name].discovery:
        return {}
    return {"auto_discovery": {"enabled": True, "driver": "manual-management"}, "deploy": {"fast_track": True}}


def _access(manifest: Manifest, name: str) -> dict[str, dict[str, Any]]:
    plan = manifest.ironics[name]
    settings: dict[str, dict[str, Any]] = {
        "DEFAULT": {
            "auth_strategy": "noauth" if plan.auth == "none" else plan.auth,
            "http_basic_auth_user_file": manifest.ironic_directory(name) / "htpasswd",
        }
    }
    if plan.tls:
        settings["api"] = {
            "enable_ssl_api": True,
            "cert_file": manifest.certificates / "ironic.crt",
            "key_file": manifest.certificates / "ironic.key",
        }
    if plan.auth == "keystone":
        settings["keystone_authtoken"] = {
            "www_authenticate_uri": manifest.keystone_url_of(name),
            "auth_url": manifest.keystone_url_of(name),
            "auth_type": "password",
            "username": IRONIC_USERNAME,
            "password": IRONIC_PASSWORD,
            "user_domain_id": "default",
            "project_name": "service",
            "project_domain_id": "default",
        }
    return settings
