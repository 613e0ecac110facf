"""Two labs or installations on one machine never choose the same port."""

import socket
import subprocess
import sys

import pytest

from deploy.embedded import ports
from deploy.lab import loopback
from deploy.lab.errors import LabError


def all_but(port):
    return set(range(65536)) - {port}


def test_the_lab_does_not_choose_a_port_that_is_in_use_for_udp_alone():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ipmi_bmc:
        port = next(port for port in range(25000, 26000) if binds(ipmi_bmc, port))
        with pytest.raises(LabError, match="no free port"):
            loopback.choose_port(all_but(port))


def binds(udp, port):
    try:
        udp.bind((loopback.IPV4, port))
    except OSError:
        return False
    return True


def test_a_port_that_another_process_chose_is_not_chosen_until_that_process_ends(subprocesses):
    script = "from deploy.lab.loopback import choose_port; print(choose_port([]), flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        port = int(other.stdout.readline())
        with pytest.raises(LabError, match="no free port"):
            loopback.choose_port(all_but(port))
        other.communicate(b"\n")
    assert loopback.choose_port(all_but(port)) == port


def test_an_installation_takes_its_earlier_port_again_and_nobody_else_is_given_it():
    port = ports.free_port()
    assert ports.free_port(port) == port
    assert not ports.reserve(port)
