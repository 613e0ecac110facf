"""The lab's Ironics run the real `ipmitool` through a wrapper that keeps it to the lab's own BMCs."""

import shlex
import shutil
from collections.abc import Iterable

from deploy.lab import loopback

INSTALL = "Install it, as with `apt install ipmitool`."
# Ironic probes for options with -h when it loads the driver, and does not start if the program is missing.
NOT_INSTALLED = f"""\
case " $* " in *" -h "*) exit 0 ;; esac
echo {shlex.quote(f"The lab's IPMI machines need ipmitool. {INSTALL} Then restart the lab.")} >&2
exit 1"""
# It is a program of its own, so `loopback.confine_process` does not bind it.
CONFINED = """\
previous= host= port=
for argument; do
    case $previous in -H) host=$argument ;; -p) port=$argument ;; esac
    previous=$argument
done
case $host:$port in {allowed}) exec {program} "$@" ;; esac
echo "The lab has no IPMI BMC at $host:$port, so nothing was sent." >&2
exit 1"""


def ipmitool_script(ports: Iterable[int]) -> str:
    """Return a shell script that runs ipmitool only with no address, or with one of these ports of loopback."""
    if not (program := shutil.which("ipmitool")):
        return NOT_INSTALLED
    allowed = [":", *(f"{loopback.IPV4}:{port}" for port in ports)]
    return CONFINED.format(allowed="|".join(allowed), program=shlex.quote(program))
