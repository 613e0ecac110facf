"""This check compares an image's first bytes with its declared format, and its size with the root disk."""

from collections.abc import Sequence

from inventory.models import ImageFormat
from inventory.preflight.findings import Finding, not_checked, refused
from inventory.preflight.hint_matching import GIB, Disk

HEADER_BYTES = 512
# Each kind of file has these bytes at this offset.
_PACKED = {
    "gzip": (0, b"\x1f\x8b\x08"),
    "xz": (0, b"\xfd7zXZ\x00"),
    "bzip2": (0, b"BZh"),
    "lz4": (0, b"\x04\x22\x4d\x18"),
    "zip": (0, b"PK\x03\x04"),
    "7z": (0, b"7z\xbc\xaf\x27\x1c"),
    "tar": (257, b"ustar"),
}
_VIRTUAL_DISKS = {
    "qcow2": (0, b"QFI\xfb"),
    "vmdk": (0, b"KDMV"),
    "vdi": (64, b"\x7f\x10\xda\xbe"),
    "vhdx": (0, b"vhdxfile"),
    "vhd": (0, b"conectix"),
}
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_QCOW2_SIZE = slice(24, 32)


def is_web_page(content: bytes) -> bool:
    return content.lstrip()[:20].lower().startswith((b"<!doctype html", b"<html"))


def check_image_content(header: bytes, length: int | None, declared: str, disks: Sequence[Disk]) -> list[Finding]:
    """Check the image's format and size.

    `length` is the whole file's, if that is known. The agent will write one of `disks`, if there are any.
    """
    if not header or is_web_page(header):
        return [refused(f"The image's URL gives {'a web page' if header else 'an empty file'}. Correct the URL.")]
    if packing := _kind_of(header, _PACKED):
        return [refused(f"The image is a {packing} file, which nothing unpacks. Unpack it, and give that file's URL.")]
    if header.startswith(_ZSTANDARD):
        why = "the image, which is compressed with zstd. Only an Ironic with image_download_source=local unpacks it."
        return [not_checked(why)]
    found = _kind_of(header, _VIRTUAL_DISKS)
    if found and declared not in (found, ImageFormat.AUTO):
        can_be_declared = found in ImageFormat.values and declared != ImageFormat.LIVE_ISO
        remedy = f"Set its format to {found}." if can_be_declared else f"Give the URL of a {declared} file."
        return [refused(f"The image's format is {declared}, but its file is {found}. {remedy}")]
    if not found and declared in _VIRTUAL_DISKS:
        return [refused(f"The image's format is {declared}, but its file is not. Correct its format or its URL.")]

    there = Finding("The image is there, and its first bytes fit its format.")
    if declared == ImageFormat.LIVE_ISO:
        return [there]
    size = int.from_bytes(header[_QCOW2_SIZE]) if found == "qcow2" else None if found else length
    return [there, _check_size(size, disks)]


def _kind_of(header: bytes, kinds: dict[str, tuple[int, bytes]]) -> str | None:
    return next((kind for kind, (offset, magic) in kinds.items() if header.startswith(magic, offset)), None)


def _check_size(size: int | None, disks: Sequence[Disk]) -> Finding:
    sizes = [disk["size"] for disk in disks]
    if size and sizes and size > max(sizes):
        return refused(
            f"The image needs {size / GIB:.1f} GiB, and the root disk has {max(sizes) / GIB:.1f} GiB. "
            "Choose a smaller image, or another disk."
        )
    if size and sizes and size <= min(sizes):
        return Finding("It fits the root disk.")
    return not_checked("whether it fits the root disk.")
