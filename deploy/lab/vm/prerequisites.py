"""This module checks that the computer has the programs and the rights that virtual machines need."""

import getpass
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from deploy.lab.errors import LabError

FIRMWARE = Path("/usr/share/OVMF/OVMF_CODE_4M.fd")
FIRMWARE_VARIABLES = Path("/usr/share/OVMF/OVMF_VARS_4M.fd")
KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
KVM = Path("/dev/kvm")
# Each program or file, with the Debian package that has it.
TO_RUN: dict[str | Path, str] = {
    "qemu-system-x86_64": "qemu-system-x86",
    FIRMWARE: "ovmf",
    "socat": "socat",
    "setpriv": "util-linux",
    "mkisofs": "genisoimage",
    "qemu-img": "qemu-utils",
}
TO_BUILD: dict[str | Path, str] = {
    "mmdebstrap": "mmdebstrap",
    KEYRING: "debian-archive-keyring",
    "cpio": "cpio",
    "mcopy": "mtools",
    "mkfs.vfat": "dosfstools",
    "mke2fs": "e2fsprogs",
    "sfdisk": "fdisk",
}
TO_BUILD_WITHOUT_ROOT: dict[str | Path, str] = {"unshare": "util-linux", "newuidmap": "uidmap"}


def search_path() -> str:
    """Return PATH with the system's sbin added, where Debian keeps file system tools that anyone may run."""
    return os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])


def require(*, build: bool, kvm: bool) -> None:
    """Raise one line that names all that is missing, and the command that supplies it."""
    if platform.system() != "Linux" or platform.machine() != "x86_64":
        raise LabError("The lab's virtual machines need Linux on x86-64. Run the lab without them here.")
    needs = TO_RUN | (TO_BUILD if build else {})
    unprivileged_build = build and os.geteuid() != 0
    missing = _missing(needs | (TO_BUILD_WITHOUT_ROOT if unprivileged_build else {}))
    lacks = [str(name) for name in missing]
    commands = [f"sudo apt-get install {' '.join(dict.fromkeys(missing.values()))}"] if missing else []
    user = getpass.getuser()
    if unprivileged_build and not _has_subordinate_ids(user):
        lacks.append(f"subordinate user ids for {user}")
        commands.append(f"sudo usermod --add-subuids 1000000-1065535 --add-subgids 1000000-1065535 {user}")
    if build and not find_spec("pip"):
        lacks.append("pip in Ironyard's environment")
        commands.append(f"{sys.executable} -m ensurepip")
    if unprivileged_build and "unshare" not in missing and not _may_unshare():
        lacks.append("the right to make user namespaces")
        commands.append(f"sudo sysctl {_user_namespace_setting()}")
    if kvm and not KVM.exists():
        lacks.append(f"{KVM}, since KVM was asked for")
        commands.append("sudo modprobe kvm_intel || sudo modprobe kvm_amd")
    elif kvm and not os.access(KVM, os.R_OK | os.W_OK):
        lacks.append(f"the right to use {KVM}, since KVM was asked for")
        commands.append(f"sudo usermod --append --groups kvm {user} && newgrp kvm")
    if lacks:
        raise LabError(f"Virtual machines need {', '.join(lacks)}. Run: {'; '.join(commands)}")


def _missing(needs: Mapping[str | Path, str]) -> dict[str | Path, str]:
    return {
        name: package
        for name, package in needs.items()
        if not (name.exists() if isinstance(name, Path) else shutil.which(name, path=search_path()))
    }


def _has_subordinate_ids(user: str) -> bool:
    return all(
        table.exists() and any(line.startswith(f"{user}:") for line in table.read_text().splitlines())
        for table in (Path("/etc/subuid"), Path("/etc/subgid"))
    )


def _may_unshare() -> bool:
    return subprocess.run(["unshare", "--map-root-user", "true"], capture_output=True).returncode == 0


def _user_namespace_setting() -> str:
    if Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").exists():
        return "kernel.apparmor_restrict_unprivileged_userns=0"
    if Path("/proc/sys/kernel/unprivileged_userns_clone").exists():
        return "kernel.unprivileged_userns_clone=1"
    return "user.max_user_namespaces=15000"
