"""The script that Ironic runs as ipmitool, in front of a program that only prints its arguments."""

import subprocess

import pytest

from deploy.lab.errors import LabError
from deploy.lab.ipmitool import ipmitool_script
from deploy.lab.plan import MachinePlan


@pytest.fixture
def programs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    return tmp_path


def run(arguments):
    command = ["/bin/sh", "-c", ipmitool_script([16230]), "ipmitool", *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_ipmitool_is_run_for_the_labs_own_bmcs_only(subprocesses, programs):
    (programs / "ipmitool").write_text('#!/bin/sh\necho "$@"\n')
    (programs / "ipmitool").chmod(0o755)

    for allowed in ["-N 0 -R 0 -h", "-I lanplus -H 127.0.0.1 -p 16230 power status"]:
        assert run(allowed).stdout.strip() == allowed
    for address in ["-H 127.0.0.1", "-H 127.0.0.1 -p 623", "-H bmc.example -p 16230"]:
        refused = run(f"-I lanplus {address} power off")
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "nothing was sent" in refused.stderr


def test_without_ipmitool_ironic_can_load_the_driver_and_a_command_says_what_to_install(subprocesses, programs):
    assert run("-N 0 -R 0 -h").returncode == 0
    assert "`apt install ipmitool`" in run("-H 127.0.0.1 -p 16230 power status").stderr


def test_a_virtual_machine_cannot_have_ipmi():
    with pytest.raises(LabError, match="no network boot"):
        MachinePlan("vm-1", "vms", "rack-1", virtual=True, ipmi=True)
