"""Network namespaces with no way out of the machine.

They have no names, so the kernel removes them and their interfaces when their last user ends, however it ends.
"""

import ctypes
import os
import subprocess
from contextlib import contextmanager

# Python has os.setns and os.unshare only from 3.12.
CLONE_NEWNET = 0x40000000


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _open_present():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


@contextmanager
def _after(function, *arguments):
    """Move this thread with that system call, and then back."""
    home = _open_present()
    try:
        _call(function, *arguments)
        try:
            yield
        finally:
            _call("setns", home, CLONE_NEWNET)
    finally:
        os.close(home)


class Namespace:
    """Making one raises OSError without the right to. It is a context manager."""

    def __init__(self):
        with _after("unshare", CLONE_NEWNET):
            self._descriptor = _open_present()
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    def __enter__(self):
        self.ip("link set lo up")
        return self

    def __exit__(self, *error):
        os.close(self._descriptor)

    def entered(self):
        """The sockets that this thread opens meanwhile, and the programs that it starts, belong to the namespace."""
        return _after("setns", self._descriptor, CLONE_NEWNET)

    def run(self, *command):
        with self.entered():
            return subprocess.run(command, input="", capture_output=True, text=True, timeout=30, env=_plain_english())

    def ip(self, *commands):
        for command in commands:
            done = self.run("ip", *command.split())
            if done.returncode:
                raise OSError(f"ip {command}: {done.stderr.strip()}")


def _plain_english():
    return {"PATH": os.environ["PATH"], "LC_ALL": "C"}


class Switch(Namespace):
    """This stands for the internet. It joins namespaces to each other, and to nothing else."""

    def __enter__(self):
        super().__enter__().ip("link add name switch up type bridge")
        return self

    def plug(self, name, namespace, address):
        self.ip(f"link add name {name} up master switch type veth peer name uplink netns {namespace.path}")
        namespace.ip(f"address add {address}/24 dev uplink", "link set uplink up")

    def cut(self, name):
        """Drop every packet to and from that namespace. Neither end is told, and its interface stays up."""
        self.ip(f"link set {name} nomaster")

    def restore(self, name):
        self.ip(f"link set {name} master switch")
