"""This module keeps the lab's traffic on this machine."""

import ipaddress
import os
import random
import socket
from collections.abc import Collection
from pathlib import Path
from typing import Any

import requests

from deploy.embedded.ports import reserve
from deploy.lab.errors import LabError

IPV4 = "127.0.0.1"
IPV6 = "::1"


def direct_session() -> requests.Session:
    """Return an HTTP session that ignores proxy variables."""
    session = requests.Session()
    session.trust_env = False
    return session


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def confine_process() -> None:
    """Make every other host unresolvable, so that an address typed into the demo reaches no real BMC."""
    resolve = socket.getaddrinfo

    def resolve_loopback_only(host: Any, *args: Any, **kwargs: Any) -> Any:
        if host and not is_loopback(host.decode() if isinstance(host, bytes) else host):
            raise socket.gaierror(socket.EAI_NONAME, f"the lab reaches loopback addresses only, not {host}")
        return resolve(host, *args, **kwargs)

    socket.getaddrinfo = resolve_loopback_only
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[variable]


def can_listen(host: str, port: int) -> bool:
    try:
        listen(host, port).close()
    except LabError:
        return False
    return True


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if host == IPV6 else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=256)
    except OSError as error:
        raise LabError(f"The lab cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}.") from error


def _is_free_for_udp(port: int) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((IPV4, port))
        except OSError:
            return False
    return True


def choose_port(taken: Collection[int]) -> int:
    """Reserve a port that is free for TCP and UDP, and that the kernel gives to no outgoing connection."""
    try:
        low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    except OSError:
        low, high = 32768, 65535
    candidates = [port for port in range(12000, 65536) if not low <= port <= high and port not in taken]
    candidates = candidates or list(range(12000, 65536))
    for port in random.SystemRandom().sample(candidates, min(200, len(candidates))):
        if port not in taken and can_listen(IPV4, port) and _is_free_for_udp(port) and reserve(port):
            return port
    raise LabError("The lab found no free port.")
