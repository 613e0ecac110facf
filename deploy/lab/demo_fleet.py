"""This module describes the demo's fleet: each host, and the operations that give it its history."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from deploy.lab import loopback
from deploy.lab.client import Lab
from deploy.lab.firmware import FACTORY_VERSIONS
from deploy.lab.handles import LabMachine

SITE_BEHIND_LINK = "ams"
PRODUCTION_VLAN = 120
CORRUPT_IMAGE = "ubuntu-24.04-bad-checksum"
# One row for each position in a rack, one entry for each rack. Rows are driven in order.
STORIES = (
    ("control-plane",) * 6,
    ("cluster-worker",) * 6,
    ("storage",) * 6,
    ("bad-checksum", "worker", "worker", "maintenance", "worker", "worker"),
    ("available",) * 5 + ("outdated",),
    ("enrolled", "wrong-password", "new", "enrolled", "new", "new"),
)
IMAGES = {"storage": "debian-12", "bad-checksum": CORRUPT_IMAGE}


@dataclass(frozen=True)
class DemoHost:
    record: dict[str, Any]
    operations: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    protect: bool = False
    for_cluster: bool = False
    # Its machine has older firmware and other BIOS settings than its profile.
    outdated: bool = False
    for_rollout: bool = False

    @property
    def name(self) -> str:
        return self.record["name"]


def demo_sites(lab: Lab) -> list[dict[str, Any]]:
    return [
        {"name": site} | ({"proxy": link.url} if site == SITE_BEHIND_LINK else {}) for site, link in lab.links.items()
    ]


def demo_images(lab: Lab) -> list[dict[str, Any]]:
    images = {
        name: {"name": name, "url": image.url, "checksum": image.checksum, "format": image.format}
        for name, image in lab.images.items()
    }
    corrupt = images["ubuntu-24.04"] | {"name": CORRUPT_IMAGE, "checksum": lab.images["debian-12"].checksum}
    return [*images.values(), corrupt]


def demo_networks(lab: Lab) -> list[dict[str, Any]]:
    """Return a network for each site, from a range that is reserved for tests. Nothing connects to it."""
    return [
        {
            "name": f"{site}-prod",
            "site": site,
            "cidr": f"198.18.{number * 16}.0/20",
            "gateway": f"198.18.{number * 16}.1",
            "vlan": PRODUCTION_VLAN,
        }
        for number, site in enumerate(sorted({machine.site for machine in lab.machines.values()}))
    ]


def demo_profiles(lab: Lab) -> list[dict[str, Any]]:
    """Return a profile for each model, which a machine meets as it leaves the factory, and one for hosts to name."""
    firmware = [
        {"component": component, "version": version, "url": lab.firmware_url(component, version)}
        for component, version in FACTORY_VERSIONS.items()
        if component in ("bios", "bmc")
    ]
    common = {"firmware": firmware, "burn_in": {"cpu_seconds": 600, "memory_seconds": 600}}
    bios = {"LogicalProc": "Enabled", "ProcVirtualization": "Enabled"}
    mirror = {"raid_level": "1", "size_gb": "MAX", "controller": "software"}
    return [
        common | {"name": "compute", "selector": "model=Compute C1", "bios": bios},
        common | {"name": "storage", "selector": "model=Storage S2", "bios": bios | {"SysProfile": "Balanced"}},
        common | {"name": "database", "bios": {"SysProfile": "Performance"}, "raid": {"logical_disks": [mirror]}},
    ]


def demo_ironics(lab: Lab) -> list[dict[str, Any]]:
    """Return the demo's Ironics, with the standbys first, so that each primary can name its own."""
    standbys = {ironic.standby_for: ironic.name for ironic in lab.ironics.values() if ironic.standby_for}
    records = [
        {
            "name": ironic.name,
            "site": ironic.site,
            "url": ironic.url,
            "auth": ironic.auth,
            "username": ironic.username,
            "password": ironic.password,
            "ca_certificate": ironic.ca_certificate,
            "keystone_url": ironic.keystone_url,
            "driver_info": ironic.driver_info,
            "accepts_hosts": not ironic.standby_for,
            "standby": standbys.get(ironic.name),
            "fencing": "bmc" if ironic.name in standbys and ironic.site == SITE_BEHIND_LINK else None,
            "poll_seconds": 3,
            "down_after_seconds": 20,
        }
        for ironic in sorted(lab.ironics.values(), key=lambda ironic: not ironic.standby_for)
    ]
    return [{key: value for key, value in record.items() if value is not None} for record in records]


def demo_cluster(lab: Lab) -> dict[str, Any]:
    return {
        "name": "edge",
        "sites": sorted({machine.site for machine in lab.machines.values() if not machine.virtual}),
        "image": "ubuntu-24.04",
        "control_plane": 3,
        "workers": 6,
        "control_plane_needs": {"labels": {"role": "control-plane"}},
        "worker_needs": {"labels": {"role": "worker"}, "memory_mb": 65536},
        "example": "k3s",
        # From a range reserved for documentation. Nothing connects to it.
        "api_vip": "192.0.2.5",
        "boot_seconds": 30,
    }


def demo_allocation() -> dict[str, Any]:
    return {"name": "training", "selector": "site=fra,gpus>=4", "count": 1, "owner": "research"}


def demo_rollout(host_ids: list[str]) -> dict[str, Any]:
    """Return a rolling reboot that stops after its canary, until a visitor approves it."""
    return {
        "kind": "power",
        "params": {"action": "reboot"},
        "hosts": host_ids,
        "approve": "canary",
        # Its host in maintenance counts as one.
        "max_unavailable": 2,
        "soak_seconds": 5,
    }


def demo_rules(lab: Lab) -> list[dict[str, Any]]:
    """Return discovery rules that give every machine its rack, and only the storage servers a credential."""
    if not (unknown := [each for each in lab.machines.values() if each.unknown]):
        return []
    machine = unknown[0]
    return [
        {
            "name": "rack-from-switch",
            "site": machine.site,
            "match": {"switch": f"{machine.site}-{{rack}}-tor-?"},
            "failure_domain": "{rack}",
        },
        {
            "name": "storage-servers",
            "site": machine.site,
            "match": {"product": "Storage *"},
            "labels": {"role": "storage"},
        },
        *(credential_rule(each) for each in unknown if each.hardware.model.name.startswith("Storage ")),
    ]


def credential_rule(machine: LabMachine) -> dict[str, Any]:
    """Return a rule for one machine's BMC.

    Each needs its own, since they differ by system UUID, which no agent reports.
    """
    return {
        "name": f"bmc-of-{machine.serial.lower()}",
        "site": machine.site,
        "match": {"serial": machine.serial},
        "bmc_address": machine.bmc_address.replace(loopback.IPV4, "{bmc_ip}"),
        "bmc_username": machine.bmc_username,
        "bmc_password": machine.bmc_password,
    }


def demo_hosts(lab: Lab) -> list[DemoHost]:
    """Return the demo's hosts, alternating between racks and sites, so that all of them fill in together."""
    simulated = [each for each in lab.machines.values() if not each.virtual]
    known = [each for each in simulated if not (each.unknown or each.hardware.plan.for_kubernetes)]
    racks = sorted({(machine.rack, machine.site) for machine in known})
    filled: Counter[int] = Counter()
    placed = {}
    for machine in known:
        rack = racks.index((machine.rack, machine.site))
        placed[filled[rack], rack] = machine
        filled[rack] += 1
    return [
        _host(machine, STORIES[slot % len(STORIES)][rack % len(STORIES[0])])
        for (slot, rack), machine in sorted(placed.items())
    ]


def host_record(machine: LabMachine, labels: dict[str, str]) -> dict[str, Any]:
    return {
        "name": machine.name,
        "site": machine.site,
        "failure_domain": machine.rack,
        "bmc_address": machine.bmc_address,
        "bmc_username": machine.bmc_username,
        "bmc_password": machine.bmc_password,
        "boot_mac": machine.boot_mac,
        "labels": labels,
    }


def _host(machine: LabMachine, story: str) -> DemoHost:
    role = {"control-plane": story, "storage": story, "bad-checksum": "web", "worker": "web", "outdated": "spare"}.get(
        story, "worker"
    )
    record = host_record(machine, {"role": role})
    if story in ("storage", "worker", "maintenance"):
        vlan = {"name": "prod", "parent": "boot", "vlan": PRODUCTION_VLAN}
        record["interfaces"] = [{"name": "boot"}, vlan | {"addresses": [{"network": f"{machine.site}-prod"}]}]
    if story == "wrong-password":
        record["bmc_password"] = "not-the-password"
    user_data = f"#cloud-config\nhostname: {machine.name}\nwrite_files:\n  - path: /etc/role\n    content: {role}\n"
    operations: list[tuple[str, dict[str, Any]]] = [
        ("enroll", {}),
        # Redfish inspection boots nothing, which gets the first hosts to `provisioned` sooner.
        ("inspect", {"method": "redfish" if story in ("control-plane", "cluster-worker") else "agent"}),
        ("clean", {}),
        ("provision", {"image": IMAGES.get(story, "ubuntu-24.04"), "user_data": user_data}),
        ("maintenance", {"on": True, "reason": "Replacing a power supply"}),
    ]
    for_cluster = story in ("control-plane", "cluster-worker")
    lengths = {"new": 0, "wrong-password": 1, "enrolled": 2, "available": 3, "outdated": 3, "maintenance": 5}
    return DemoHost(
        record,
        operations[: 3 if for_cluster else lengths.get(story, 4)],
        story == "storage",
        for_cluster,
        story == "outdated",
        # The tour fails the other site over, and counts the boots there.
        for_rollout=machine.site != SITE_BEHIND_LINK and story in ("storage", "worker", "maintenance"),
    )
