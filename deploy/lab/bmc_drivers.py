"""Backs the sushy-tools emulator with the lab's machines, in place of libvirt or its own fake."""

from collections.abc import Iterable
from typing import Any

import requests
from sushy_tools import error
from sushy_tools.emulator.resources import vmedia
from sushy_tools.emulator.resources.systems.base import AbstractSystemsDriver

from deploy.lab import images
from deploy.lab.loopback import direct_session
from deploy.lab.machine import Machine, without_credentials


class Systems(AbstractSystemsDriver):
    driver = "<lab>"

    def __init__(self, machines: Iterable[Machine]) -> None:
        self.machines = {machine.hardware.uuid: machine for machine in machines}

    def machine(self, identity: str) -> Machine:
        if identity not in self.machines:
            raise error.NotFound(f"System {identity} was not found")
        return self.machines[identity]

    @property
    def systems(self) -> list[str]:
        return list(self.machines)

    def uuid(self, identity: str) -> str:
        return self.machine(identity).hardware.uuid

    def name(self, identity: str) -> str:
        return self.machine(identity).name

    def get_power_state(self, identity: str) -> str:
        return self.machine(identity).state.power.capitalize()

    def set_power_state(self, identity: str, state: str) -> None:
        machine = self.machine(identity)
        if state in ("On", "ForceOn"):
            machine.power_on()
        elif state in ("ForceOff", "GracefulShutdown"):
            machine.power_off()
        elif state in ("ForceRestart", "GracefulRestart"):
            machine.reboot()
        elif state != "Nmi":
            raise error.BadRequest(f"Reset type {state} is not supported")

    def get_boot_device(self, identity: str) -> str:
        return self.machine(identity).state.boot_device

    def set_boot_device(self, identity: str, boot_source: str) -> None:
        self.machine(identity).update(boot_device=boot_source)

    def get_boot_mode(self, identity: str) -> str:
        return self.machine(identity).state.boot_mode

    def set_boot_mode(self, identity: str, boot_mode: str) -> None:
        self.machine(identity).update(boot_mode=boot_mode)

    def get_secure_boot(self, identity: str) -> bool:
        return self.machine(identity).state.secure_boot

    def set_secure_boot(self, identity: str, secure: bool) -> None:
        self.machine(identity).update(secure_boot=secure)

    def set_boot_image(self, identity: str, device: str, boot_image: Any = None, write_protected: bool = True) -> None:
        """The machine boots straight from its virtual media, so there is nothing to attach."""

    def set_http_boot_uri(self, uri: str) -> None:
        """The emulator has already inserted the URI as a CD, which is what the machine boots."""

    def get_nics(self, identity: str) -> list[dict[str, str]]:
        return [{"id": mac, "mac": mac} for mac in self.machine(identity).hardware.macs]

    def get_total_memory(self, identity: str) -> int:
        machine = self.machine(identity)
        return machine.hardware.memory_gib(machine.state.lost)

    def get_total_cpus(self, identity: str) -> int:
        return self.machine(identity).hardware.model.sockets

    def get_processors(self, identity: str) -> list[dict[str, Any]]:
        model = self.machine(identity).hardware.model
        return [
            {
                "id": f"CPU{socket}",
                "socket": f"CPU {socket}",
                "vendor": "Intel",
                "model": model.processor,
                "cores": model.cores_per_socket,
                "threads": model.threads // model.sockets,
            }
            for socket in range(model.sockets)
        ]


class VirtualMedia(vmedia.BaseDriver):
    def __init__(self, config: Any, logger: Any, systems: Systems) -> None:
        super().__init__(config, logger)
        self._systems = systems

    def _get_device(self, identity: str, device: str) -> dict[str, Any]:
        if device not in self._device_types:
            raise error.NotFound(f"There is no virtual media device {device}")
        url = self._systems.machine(identity).state.media.get(device, {}).get("url", "")
        return {**self._device_types[device], "Image": url, "ImageName": url.rpartition("/")[2], "Inserted": bool(url)}

    def insert_image(self, identity: str, device: str, image_url: str, *args: Any, **kwargs: Any) -> str:
        self._get_device(identity, device)
        url = without_credentials(image_url)
        try:
            with direct_session() as session:
                response = session.get(image_url, timeout=30)
            response.raise_for_status()
        except requests.RequestException as problem:
            raise error.BadRequest(f"Cannot download virtual media from {url}") from problem
        with self._systems.machine(identity).change() as state:
            state.media[device] = {"url": url, "agent_for": images.ironic_named_in(response.content)}
        return url

    def eject_image(self, identity: str, device: str) -> None:
        with self._systems.machine(identity).change() as state:
            state.media.pop(device, None)
