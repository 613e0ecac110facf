"""This module builds the kernel, the ramdisk and the boot loader from which Ironic makes its agent's ISO."""

import shlex
import shutil
import sys
from pathlib import Path

from deploy.lab.vm.workspace import GUEST_FILES, KERNEL_PACKAGES, Workspace

PACKAGES = (
    *KERNEL_PACKAGES,
    *("python3", "iproute2", "procps", "psmisc", "qemu-guest-agent", "grub-efi-amd64-bin"),
    # The agent runs these.
    *("dmidecode", "dosfstools", "e2fsprogs", "efibootmgr", "fdisk", "file", "gdisk", "hdparm", "lshw", "mdadm"),
    *("parted", "qemu-utils", "bsdextrautils", "mount"),
    "dropbear-bin",  # It is the SSH server of a rescue.
)
LEFT_OUT = (
    "usr/bin/grub-*",
    "usr/sbin/grub-*",
    "usr/share/grub",
    "usr/bin/qemu-io",
    "usr/bin/qemu-nbd",
    "usr/bin/qemu-storage-daemon",
    "usr/local/lib/python3.11/dist-packages/*/tests",
)
GUEST_PYTHON = "3.11"
SITE_PACKAGES = f"/usr/local/lib/python{GUEST_PYTHON}/dist-packages"
PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64", "manylinux_2_34_x86_64")
# Debian's GRUB for discs reads the grub.cfg that lies beside it. This one leads it on to Ironic's.
CHAIN_TO_IRONIC = "search --set=root --file /boot/grub/efiboot.img\nconfigfile /EFI/BOOT/grub.cfg\n"


def build_agent(workspace: Workspace, output: Path) -> None:
    agent, root = workspace.directory / "agent", workspace.root
    workspace.run(
        *(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--only-binary=:all:"),
        *(f"--python-version={GUEST_PYTHON}", *(f"--platform={platform}" for platform in PLATFORMS)),
        *("--target", agent, "--requirement", GUEST_FILES / "agent-requirements.txt"),
    )
    workspace.install_debian(
        PACKAGES,
        LEFT_OUT,
        hooks=[
            f'mkdir -p "$1{SITE_PACKAGES}"',
            f"sync-in {shlex.quote(agent.name)} {SITE_PACKAGES}",
            # Otherwise the agent would be compiled at every boot.
            f'chroot "$1" python3 -m compileall -q -x /tests/ {SITE_PACKAGES}',
        ],
    )
    workspace.keep_only_modules("raid0")
    workspace.add_guest_files("agent")

    shutil.copyfile(workspace.kernel, output / "agent.kernel")
    grub = root / "usr/lib/grub/x86_64-efi/monolithic/gcdx64.efi"
    loader: dict[str, Path | str] = {"EFI/BOOT/BOOTX64.EFI": grub, "EFI/BOOT/grub.cfg": CHAIN_TO_IRONIC}
    workspace.make_efi_partition(output / "bootloader.img", 6, loader)
    for used in ("boot", "usr/lib/grub"):
        shutil.rmtree(root / used)
    workspace.make_initramfs(output / "agent.initramfs", root.rglob("*"))
