"""Each IPMI BMC is pyghmi's server on a UDP port of its own, with its machine's password and a log of writes."""

import logging
import os
import socket
import struct
import threading
from collections.abc import Mapping
from typing import Any

from pyghmi.ipmi.bmc import Bmc

from deploy.lab import loopback
from deploy.lab.delays import Delays
from deploy.lab.errors import LabError
from deploy.lab.machine import Machine

logger = logging.getLogger(__name__)

# The directives of the Chassis Control command, in order, as ipmitool calls them.
POWER_COMMANDS = ("off", "on", "cycle", "reset", "diag", "soft")
BOOT_DEVICES = {"Pxe": 1, "Hdd": 2, "Cd": 5, "BiosSetup": 6}
# Parameter 5 of the Set System Boot Options command, and two bits of its first byte.
BOOT_FLAGS, PERSISTENT, EFI = 5, 0x40, 0x20
# pyghmi's loop can miss a packet that arrives as it goes to sleep, so it sleeps briefly.
POLL_SECONDS = 0.2


class Passwords:
    """This mapping gives pyghmi the password that the machine has at each login."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def get(self, username: str) -> str | None:
        bmc = self._machine.state.bmc
        account = bmc.account(username)
        return account.password if account and account.enabled and not bmc.options.refuses_everyone else None


class IpmiBmc(Bmc):
    def __init__(self, machine: Machine, port: int, delays: Delays) -> None:
        try:
            super().__init__(Passwords(machine), port=port, address=loopback.IPV4)
        except OSError as error:
            raise LabError(f"The lab cannot listen on UDP port {port}: {os.strerror(error.errno or 0)}.") from error
        # pyghmi makes the socket blocking in one thread while another reads it, which could stall every BMC.
        self.serversocket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 0, 20_000))
        self._machine, self._delays = machine, delays

    def handle_raw_request(self, request: dict[str, Any], session: Any) -> None:
        """Answer a command after the delay. One thread reads for every BMC, so another has to wait."""
        if not self._delays.bmc_ms:
            return super().handle_raw_request(request, session)
        timer = threading.Timer(self._delays.bmc_ms / 1000, super().handle_raw_request, (request, session))
        timer.daemon = True
        timer.start()

    def get_power_state(self) -> str:
        return self._machine.state.power

    def control_chassis(self, request: dict[str, Any], session: Any) -> None:
        self._log_write("chassis power", command=POWER_COMMANDS[request["data"][0]])
        super().control_chassis(request, session)

    def power_on(self) -> None:
        self._machine.power_on()

    def power_off(self) -> None:
        self._machine.power_off()

    def power_shutdown(self) -> None:
        self._machine.shut_down()

    def power_reset(self) -> None:
        if self._machine.state.power == "on":
            self._machine.reboot()

    power_cycle = power_reset

    def get_boot_device(self) -> int:
        return BOOT_DEVICES[self._machine.state.boot_device] << 2

    def set_system_boot_options(self, request: dict[str, Any], session: Any) -> None:
        parameter, *values = request["data"]
        if parameter == BOOT_FLAGS:
            mode = "UEFI" if values[0] & EFI else "Legacy"
            device = next((name for name, code in BOOT_DEVICES.items() if code == values[1] >> 2 & 0xF), "Hdd")
            persistent = bool(values[0] & PERSISTENT)
            self._log_write("chassis bootdev", device=device, mode=mode, persistent=persistent)
            self._machine.update(
                boot_device=device, boot_mode=mode, boot_override="Continuous" if persistent else "Once"
            )
            session.send_ipmi_response()
        else:
            self._log_write("chassis bootparam", parameter=parameter)
            super().set_system_boot_options(request, session)

    def _log_write(self, path: str, **body: Any) -> None:
        with self._machine.change():
            self._machine.record("bmc_write", method="IPMI", path=path, body=body)


def serve_ipmi(machines: Mapping[str, Machine], ports: Mapping[str, int], delays: Delays) -> None:
    """Answer for the machine of each name in `ports`. pyghmi has one loop in a process, so call this once."""
    for name, port in ports.items():
        IpmiBmc(machines[name], port, delays)
    if ports:
        threading.Thread(target=_answer, daemon=True).start()


def _answer() -> None:
    while True:
        try:
            Bmc.listen(POLL_SECONDS)
        except Exception:
            logger.exception("An IPMI packet could not be handled.")
