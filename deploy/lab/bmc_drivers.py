"""These drivers back the sushy-tools emulator with the lab's machines, in place of libvirt or its own fake."""

from typing import Any

import flask
import requests
from sushy_tools import error
from sushy_tools.emulator.resources import vmedia
from sushy_tools.emulator.resources.systems.base import AbstractSystemsDriver

from deploy.lab.loopback import direct_session
from deploy.lab.machine import Machine, without_credentials

CHUNK_BYTES = 1024**2
BOOT_TARGETS = ("Pxe", "Cd", "Hdd", "BiosSetup")


class Systems(AbstractSystemsDriver):
    driver = "<lab>"

    @property
    def machines(self) -> dict[str, Machine]:
        """Return, by UUID, the machines of the BMC that the present request came to."""
        return flask.g.systems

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
        elif state == "ForceOff":
            machine.power_off()
        elif state == "GracefulShutdown":
            machine.shut_down()
        elif state in ("ForceRestart", "GracefulRestart"):
            machine.reboot()
        elif state != "Nmi":
            raise error.BadRequest(f"Reset type {state} is not supported")

    def get_boot_device(self, identity: str) -> str:
        return self.machine(identity).state.boot_device

    def set_boot_device(self, identity: str, boot_source: str) -> None:
        if boot_source not in BOOT_TARGETS:
            raise error.BadRequest(f"Boot target {boot_source} is not supported")
        self.machine(identity).update(boot_device=boot_source)

    def get_boot_mode(self, identity: str) -> str:
        return self.machine(identity).state.boot_mode

    def set_boot_mode(self, identity: str, boot_mode: str) -> None:
        self.machine(identity).set_firmware(boot_mode=boot_mode, secure_boot=self.get_secure_boot(identity))

    def get_secure_boot(self, identity: str) -> bool:
        return self.machine(identity).state.secure_boot

    def set_secure_boot(self, identity: str, secure: bool) -> None:
        self.machine(identity).set_firmware(boot_mode=self.get_boot_mode(identity), secure_boot=secure)

    def set_boot_image(self, identity: str, device: str, boot_image: Any = None, write_protected: bool = True) -> None:
        """Do nothing, because the machine boots straight from its virtual media."""

    def set_http_boot_uri(self, uri: str) -> None:
        """Do nothing, because the emulator has already inserted the URI as a CD, which is what the machine boots."""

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
            with direct_session() as session, session.get(image_url, timeout=30, stream=True) as response:
                response.raise_for_status()
                self._systems.machine(identity).insert_media(device, url, response.iter_content(CHUNK_BYTES))
        except requests.RequestException as problem:
            raise error.BadRequest(f"Cannot download virtual media from {url}") from problem
        return url

    def eject_image(self, identity: str, device: str) -> None:
        self._systems.machine(identity).eject_media(device)
