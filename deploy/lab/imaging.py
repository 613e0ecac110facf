"""The simulated agent chooses the disk, downloads and verifies the image, and reads the config drive."""

import base64
import gzip
import hashlib
import io
import json
from typing import Any

import pycdlib
import requests
from pycdlib.pycdlibexception import PyCdlibException

from deploy.lab.loopback import direct_session
from deploy.lab.machine import without_credentials

ALGORITHMS_BY_LENGTH = {32: "md5", 64: "sha256", 128: "sha512"}


class StepFailed(Exception):
    def __init__(self, kind: str, details: str) -> None:
        super().__init__(details)
        self.kind = kind


def choose_root_disk(disks: list[dict[str, Any]], node: dict[str, Any]) -> str:
    hints = node["instance_info"].get("root_device") or node["properties"].get("root_device")
    if not hints:
        return min(disks, key=lambda disk: disk["size"])["name"]

    # Slow to import, and most deploys have no hints.
    from ironic.common.utils import match_root_device_hints

    try:
        disk = match_root_device_hints([dict(disk) for disk in disks], dict(hints))
    except ValueError as error:
        raise StepFailed("DeviceNotFound", f"The root device hints {hints} are not valid: {error}") from error
    if not disk:
        raise StepFailed("DeviceNotFound", f"No suitable device was found for deployment using these hints {hints}")
    return disk["name"]


def download_and_verify(image_info: dict[str, Any]) -> str:
    """Download the image, verify it, and return the checksum that it was found to have."""
    url = image_info["urls"][0]
    content = _download(url)
    expected = image_info.get("os_hash_value") or image_info.get("checksum") or ""
    if expected.startswith(("http://", "https://")):
        expected = _checksum_in_list(_download(expected).decode(errors="replace"), url.rpartition("/")[2])
    algorithm = image_info.get("os_hash_algo") or ALGORITHMS_BY_LENGTH.get(len(expected), "sha256")
    found = hashlib.new(algorithm, content).hexdigest()
    if found != expected.lower():
        raise StepFailed(
            "ImageChecksumError",
            f"Error verifying image checksum: {without_credentials(url)} has {algorithm} {found}, not {expected}",
        )
    return found


def _download(url: str) -> bytes:
    try:
        with direct_session() as session:
            response = session.get(url, timeout=30)
    except requests.RequestException as error:
        problem = type(error).__name__
    else:
        if response.ok:
            return response.content
        problem = f"status code {response.status_code}"
    raise StepFailed("ImageDownloadError", f"Download of image {without_credentials(url)} failed: {problem}")


def _checksum_in_list(text: str, file: str) -> str:
    for checksum, *names in filter(None, map(str.split, text.splitlines())):
        if not names or names[0].lstrip("*") == file:
            return checksum
    raise StepFailed("ImageDownloadError", f"The checksum file does not contain the name {file}")


def read_config_drive(packed: str) -> dict[str, Any]:
    """Unpack what Ironic sends: an ISO 9660 image, gzipped, in base64."""
    if packed.startswith(("http://", "https://")):
        packed = _download(packed).decode(errors="replace")
    iso = pycdlib.PyCdlib()
    try:
        iso.open_fp(io.BytesIO(gzip.decompress(base64.b64decode(packed))))
    except (ValueError, OSError, EOFError, PyCdlibException) as error:
        raise StepFailed("InstanceDeployFailure", f"The config drive cannot be read: {error}") from error

    def read(name: str) -> str | None:
        content = io.BytesIO()
        try:
            iso.get_file_from_iso_fp(content, rr_path=f"/openstack/latest/{name}")
        except PyCdlibException:
            return None
        return content.getvalue().decode(errors="replace")

    return {
        "user_data": read("user_data"),
        "meta_data": json.loads(read("meta_data.json") or "null"),
        "network_data": json.loads(read("network_data.json") or "null"),
    }
