"""This module builds a small Debian with cloud-init, as a whole-disk image for UEFI, in raw and qcow2 form."""

import hashlib
import os
import shutil
import uuid
from pathlib import Path

from deploy.lab.vm.workspace import BOOT_MODULES, KERNEL_PACKAGES, KERNEL_PARAMETERS, Workspace

PACKAGES = (
    *KERNEL_PACKAGES,
    *("systemd-sysv", "systemd-boot-efi", "cloud-init", "ifupdown", "netbase", "iputils-ping", "qemu-guest-agent"),
    "dbus",  # Without it, nothing answers the power button.
    "ifenslave",  # Without it, ifupdown makes no bond.
    *("busybox-static", "mdadm"),  # The initramfs is made of these.
)
# The initramfs holds these, and the modules for booting. The libraries are mdadm's.
INITRAMFS_FILES = (
    *("init", "usr/bin/busybox", "usr/sbin/mdadm", "usr/lib/modules/*/modules.dep", "lib", "lib64", "usr/lib64/*"),
    *(f"usr/lib/x86_64-linux-gnu/{library}.so.*" for library in ("ld-linux-x86-64", "libc", "libudev")),
)
# These serve the power button, bonds and VLANs, a container runtime, and systemd.
MODULES = ("button", "evdev", "bonding", "8021q", "overlay", "autofs4", "binfmt_misc")
MASKED_UNITS = (
    "dpkg-db-backup.timer",
    "e2scrub_all.timer",
    "e2scrub_reap.service",
    "fstrim.timer",
    "getty-static.service",
    "getty@tty1.service",
    "ldconfig.service",
    "mdmonitor.service",
    "systemd-journal-catalog-update.service",
)
FILES = {"raw": "debian.raw", "qcow2": "debian.qcow2"}
CHECKSUMS = "SHA256SUMS"
MIB = 1024**2
EFI_MIB = 24
FREE_MIB = 40


def build_system(workspace: Workspace, output: Path) -> None:
    workspace.install_debian(PACKAGES)
    workspace.keep_only_modules(*MODULES)
    workspace.add_guest_files("system")
    root, file_system = workspace.root, str(uuid.uuid4())
    workspace.write("etc/fstab", f"UUID={file_system} / ext4 defaults 0 0\n")
    for empty in ("etc/machine-id", "etc/resolv.conf"):
        workspace.write(empty, "")
    units = root / "etc/systemd/system"
    for unit in MASKED_UNITS:
        (units / unit).symlink_to("/dev/null")
    # On a busy computer, systemd gives up on the generator that would make this link.
    (units / "multi-user.target.wants/cloud-init.target").symlink_to("/lib/systemd/system/cloud-init.target")

    efi, initramfs = workspace.directory / "efi.img", workspace.directory / "initramfs"
    early_files = [path for pattern in INITRAMFS_FILES for path in root.glob(pattern)]
    workspace.make_initramfs(initramfs, [*early_files, *workspace.modules(*BOOT_MODULES)])
    entry = f"linux /vmlinuz\ninitrd /initrd\noptions root=UUID={file_system} rw {KERNEL_PARAMETERS}\n"
    files: dict[str, Path | str] = {
        "EFI/BOOT/BOOTX64.EFI": root / "usr/lib/systemd/boot/efi/systemd-bootx64.efi",
        "loader/entries/debian.conf": entry,
        "vmlinuz": workspace.kernel,
        "initrd": initramfs,
    }
    workspace.make_efi_partition(efi, EFI_MIB, files)
    shutil.rmtree(root / "boot")
    for used in ("init", "usr/bin/busybox"):
        (root / used).unlink()

    raw, qcow2 = output / FILES["raw"], output / FILES["qcow2"]
    _write_disk(workspace, raw, efi, file_system)
    workspace.run("qemu-img", "convert", "-O", "qcow2", raw, qcow2)
    (output / CHECKSUMS).write_text("".join(f"{_sha256(image)}  {image.name}\n" for image in (raw, qcow2)))


def _write_disk(workspace: Workspace, disk: Path, efi: Path, file_system: str) -> None:
    """Partition the disk's file and fill it, with no mount and no loop device."""
    used = sum(path.lstat().st_blocks * 512 for path in workspace.root.rglob("*"))
    root_mib = used // MIB + FREE_MIB
    with disk.open("wb") as file:
        # The first and the last MiB hold the partition table.
        file.truncate((1 + EFI_MIB + root_mib + 1) * MIB)
        file.seek(MIB)
        file.write(efi.read_bytes())
    table = f"label: gpt\nstart=1MiB,size={EFI_MIB}MiB,type=uefi\nsize={root_mib}MiB,type=linux\n"
    workspace.run("sfdisk", "--wipe-partitions=never", disk, stdin=table.encode())
    # In a user namespace, the files of whoever builds the image become root's.
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    options = ["-t", "ext4", "-T", "default", "-m", "0", "-J", "size=4", "-U", file_system]
    offset = f"offset={(1 + EFI_MIB) * MIB}"
    workspace.run(*as_root, "mke2fs", "-F", *options, "-E", offset, "-d", workspace.root, disk, f"{root_mib}M")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
