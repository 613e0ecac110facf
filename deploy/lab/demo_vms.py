"""The demo takes each of its virtual machines from enrollment to a running Debian."""

from typing import Any

from deploy.lab.client import Lab
from deploy.lab.demo_fleet import DemoHost, host_record
from deploy.lab.handles import LabMachine

IMAGE = "debian-vm-raw"


def virtual_hosts(lab: Lab) -> list[DemoHost]:
    return [_host(machine) for machine in lab.machines.values() if machine.virtual]


def _host(machine: LabMachine) -> DemoHost:
    root_device = {"serialNumber": machine.hardware.disks[0]["serial"]}
    user_data = f"#cloud-config\nfinal_message: Ironyard provisioned {machine.name}.\n"
    # With fast track, the last three share one boot of the agent.
    operations: list[tuple[str, dict[str, Any]]] = [
        ("enroll", {}),
        ("inspect", {"method": "agent"}),
        ("clean", {}),
        ("provision", {"image": IMAGE, "root_device": root_device, "user_data": user_data}),
    ]
    return DemoHost(host_record(machine, {"lab": "vm"}), operations)
