"""One installation and one lab for the whole run. A boot is slow, so the stages of vm-1's life are fixtures too."""

import os
from dataclasses import dataclass, replace

import pytest

from deploy.lab import loopback
from deploy.lab.client import Lab
from deploy.lab.kubernetes_manifest import KubernetesManifest
from deploy.lab.plan import VM_SITE, IronicPlan, LabPlan, MachinePlan, virtual_ironics, virtual_machines
from tests.support.api import Api
from tests.support.installation import Installation
from tests.vm import guests
from tests.vm.agents import LOG_AGENT_COMMANDS, read_agent
from tests.vm.guests import GREETING


@dataclass(frozen=True)
class Stage:
    """The host as the API showed it when a stage ended, and what was read from the guest at that time."""

    host: dict
    inside: object


@pytest.fixture(scope="session")
def kubernetes_manifest(tmp_path_factory):
    return KubernetesManifest.prepare(tmp_path_factory.mktemp("kubernetes"))


@pytest.fixture(scope="session")
def download_port():
    return loopback.choose_port([])


@pytest.fixture(scope="session")
def lab(tmp_path_factory, kubernetes_manifest, download_port):
    ironics = [*virtual_ironics(), IronicPlan("simulated", "simulated", discovery=True)]
    plan = LabPlan(
        [replace(ironic, options=LOG_AGENT_COMMANDS) for ironic in ironics],
        [*virtual_machines(4), MachinePlan("simulated-1", "simulated", "rack-1")],
        kvm=os.environ.get("IRONYARD_LAB_KVM") == "1",
        guest_ports=[kubernetes_manifest.ports["api"], download_port],
    )
    with Lab.start(tmp_path_factory.mktemp("lab"), plan) as running:
        yield running


@pytest.fixture(scope="session")
def api(lab, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("installation") / "data") as installation:
        client = Api(installation, operation_seconds=guests.TIMEOUT, longest_pause=1)
        for site in (VM_SITE, "simulated"):
            client.create("sites", name=site)
        for ironic in lab.ironics.values():
            keys = ("name", "site", "url", "auth", "username", "password", "driver_info")
            fields = {key: value for key in keys if (value := getattr(ironic, key))}
            client.create("ironics", accepts_hosts=not ironic.standby_for, poll_seconds=3, **fields)
        for image in lab.images.values():
            client.create("images", name=image.name, url=image.url, checksum=image.checksum, format=image.format)
        yield client


@pytest.fixture(scope="session")
def machine(lab):
    return lab.machines["vm-1"]


@pytest.fixture(scope="session")
def discovered(api, machine):
    machine.boot_agent("vms-1")
    host = guests.eventually(lambda: api.discovered(machine), "the inbox")
    return Stage(host, guests.shell(machine, "cat /sys/class/dmi/id/product_serial"))


@pytest.fixture(scope="session")
def inspected(api, machine, discovered):
    host = api.enroll_discovered(discovered.host, machine)
    api.run("inspect", [host], method="agent")
    disks = guests.shell(machine, "lsblk --nodeps --noheadings --bytes --include 8 --output SERIAL,SIZE")
    sizes = {serial: int(size) for serial, size in map(str.split, disks.splitlines())}
    return Stage(api.get(f"hosts/{host['id']}/"), sizes)


@pytest.fixture(scope="session")
def cleaned(api, machine, inspected):
    """Each disk has a partition beforehand. The agent that inspected the machine cleans it too."""
    for disk in machine.hardware.disks:
        guests.shell(machine, f"echo ,1M | sfdisk {guests.device_of(disk)}; udevadm settle")
    before = guests.partitions(machine)
    api.run("clean", [inspected.host])
    return Stage(api.get(f"hosts/{inspected.host['id']}/"), (before, guests.partitions(machine)))


@pytest.fixture(scope="session")
def real_agent(lab, cleaned):
    return read_agent(lab.ironics["vms-1"], cleaned.host["node_uuid"])


@pytest.fixture(scope="session")
def provisioned(api, machine, cleaned, real_agent):
    """It asks for `real_agent`, because that agent is gone afterwards."""
    # The agent would choose the first disk by itself.
    hint = {"serialNumber": machine.hardware.disks[1]["serial"]}
    drive = {
        "user_data": guests.counting_user_data(GREETING),
        "network_data": guests.network_data(machine, guests.SEGMENT[1]),
    }
    api.run("provision", [cleaned.host], image="debian-vm-raw", root_device=hint, **drive)
    boot_id = guests.booted(machine)
    return Stage(api.get(f"hosts/{cleaned.host['id']}/"), boot_id)
