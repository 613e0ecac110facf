"""A test reads and sets up a machine with these orders, which stand for a technician's hands."""

from dataclasses import asdict
from typing import Any

from deploy.lab import bios, storage
from deploy.lab.errors import LabError
from deploy.lab.machine import FAILURES, STEPS, Machine
from deploy.lab.network_boot import BootOffer
from deploy.lab.vm.machine import VirtualMachine

SIMULATED_ONLY = {"hold", "fail", "install", "disk", "boot_mode", "boot_server", "add_drives", "volume", "swap_board"}


def describe(machine: Machine) -> dict[str, Any]:
    with machine.changed:
        state = machine.state
        step = state.agent and state.agent.step
        flashing = any(task.running for task in state.tasks)
        return {
            "power": state.power,
            "running": state.running,
            "boot_mac": machine.hardware.boot_mac,
            "step": step,
            "held": flashing if state.hold == "flash" else step is not None and step == state.hold,
            "disks": None if isinstance(machine, VirtualMachine) else dict(state.disks),
            "media": state.media.get("Cd", {}).get("url"),
            "config_drive": state.config_drive,
        }


def describe_in_full(machine: Machine) -> dict[str, Any]:
    with machine.changed:
        state = machine.state
        facts = ("board", "bios", "pending_bios", "events", "boot_device", "boot_override", "rescue_password")
        return {
            **describe(machine),
            **{fact: getattr(state, fact) for fact in facts},
            "firmware": dict(state.firmware),
            "volumes": [asdict(volume) for volume in state.volumes],
        }


def apply_order(machine: Machine, order: dict[str, Any]) -> None:
    if isinstance(machine, VirtualMachine) and (SIMULATED_ONLY & order.keys() or order.get("lost")):
        raise LabError(f"{machine.name} is a virtual machine, and only a simulated one can do this: {order}")
    match order:
        case {"power": "on"}:
            machine.power_on()
        case {"power": "off"}:
            machine.power_off()
        case {"hold": step} if step is None or step in STEPS:
            machine.update(hold=step)
        case {"fail": step} if step in FAILURES:
            with machine.change() as state:
                state.failures.append(step)
        case {"health": "OK" | "Warning" | "Critical" as health}:
            with machine.change() as state:
                if state.health != health:
                    machine.add_event(f"The system's health changed to {health}.", health)
                state.health = health
        case {"install": str(image), "media": media}:
            machine.install(image, media)
        case {"boot_mode": "UEFI" | "UEFISecureBoot" | "legacy" as mode}:
            machine.set_firmware(
                boot_mode="Legacy" if mode == "legacy" else "UEFI", secure_boot=mode == "UEFISecureBoot"
            )
        case {"boot_server": str(ironic)}:
            machine.update(boot_device="Pxe", boot_server=ironic)
        case {"disk": disk, "content": content} if disk in machine.state.disks:
            with machine.change() as state:
                state.disks[disk] = content
        case {"lost": list(parts)} if set(parts) <= {"dimm", *machine.state.disks}:
            with machine.change() as state:
                for part in sorted(set(parts) - set(state.lost)):
                    name = "A memory module" if part == "dimm" else f"The disk {part}"
                    machine.add_event(f"{name} failed.", "Critical")
                state.lost = parts
        case {"boot_agent": str(ironic), "iso": bool(from_disc)}:
            machine.reboot(BootOffer(ironic), from_disc)
        case {"bios": dict(settings)}:
            bios.check_settings(settings)
            with machine.change() as state:
                state.bios = state.bios | settings
        case {"firmware": str(component), "version": str(version)} if component in machine.state.firmware:
            with machine.change() as state:
                state.firmware[component] = version
        case {"add_drives": int(count)}:
            storage.add_drives(machine, count)
        case {"volume": str(level), "drives": list(drives), "name": str(name)}:
            with machine.change():
                storage.create_volume(machine, level, drives, name=name)
        case {"event": str(message), "severity": "OK" | "Warning" | "Critical" as severity}:
            with machine.change():
                machine.add_event(message, severity)
        case {"swap_board": True}:
            machine.swap_board()
        case {"reset": True}:
            machine.reset()
        case _:
            raise LabError(f"Machine {machine.name} cannot do this: {order}")
