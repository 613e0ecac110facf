"""An image and its checksum file are checked through the site's proxy, or else from where Ironyard runs."""

from collections.abc import Sequence
from typing import Any

from inventory.models import ImageFormat
from inventory.preflight.checksum_file import check_checksum_file
from inventory.preflight.findings import Finding, not_checked, refused
from inventory.preflight.hint_matching import Disk
from inventory.preflight.image_content import HEADER_BYTES, check_image_content, is_web_page
from workflows.images.remote_files import Download, NoReply, Reply
from workflows.links.link import Link

MAX_CHECKSUM_FILE_BYTES = 2**20
_GONE = (404, 410)


class ImageCheck:
    """Checks one deployment's image and checksum file. Creating it starts the downloads."""

    def __init__(self, deployment: dict[str, Any], timeout: float, link: Link | None = None) -> None:
        self._name, self._url, self._format = deployment["image"], deployment["url"], deployment["format"]
        # A live ISO is booted unverified.
        self._checksum = "" if self._format == ImageFormat.LIVE_ISO else deployment["checksum"]
        wanted = {"image": (self._url, HEADER_BYTES), "checksum": (self._checksum, MAX_CHECKSUM_FILE_BYTES)}
        self._downloads = {
            part: Download(url, limit, timeout, link)
            for part, (url, limit) in wanted.items()
            if url.lower().startswith(("http://", "https://"))
        }

    def wait(self, seconds: float) -> bool:
        """Wait for the downloads, and return False if one is still under way after that long."""
        return all(download.wait(seconds) for download in self._downloads.values())

    def link_outage(self) -> str | None:
        """Return the cause if a download failed because the link to the site was down."""
        outcomes = (download.outcome() for download in self._downloads.values())
        return next((each.cause for each in outcomes if isinstance(each, NoReply) and each.link_was_down), None)

    def findings(self, disks: Sequence[Disk] = (), other_deploy_interface: str | None = None) -> list[Finding]:
        """Return what the downloads show. The agent will write one of `disks`, if there are any."""
        replies = {part: download.outcome() for part, download in self._downloads.items()}
        image = replies.get("image") or NoReply("only Ironic can read its URL")
        if isinstance(image, Reply) and image.status in _GONE:
            gone = f"The URL of {self._name} answers HTTP {image.status}. Correct the image."
            return [refused(gone, "image_missing")]
        if other_deploy_interface:
            return [
                not_checked(f"the image and its checksum, because the deploy interface is {other_deploy_interface}.")
            ]

        image = _readable(image)
        if isinstance(image, Reply):
            findings = check_image_content(image.content, image.length, self._format, disks)
        else:
            findings = [not_checked(f"the image, because {image.cause}.")]
        if checksum_file := replies.get("checksum"):
            findings.append(self._check_file(checksum_file, image.final_url if isinstance(image, Reply) else self._url))
        if self._checksum:
            findings.append(not_checked("the image's digest, which takes the whole file. The agent verifies it."))
        return findings

    def _check_file(self, reply: Reply | NoReply, final_url: str) -> Finding:
        if isinstance(reply, Reply) and reply.status in _GONE:
            return refused(
                f"The checksum file of {self._name} answers HTTP {reply.status}. Correct the image's checksum."
            )
        reply = _readable(reply)
        if isinstance(reply, NoReply):
            return not_checked(f"the checksum file, because {reply.cause}.")
        if reply.truncated:
            return not_checked("the checksum file, because it is larger than 1 MiB.")
        return check_checksum_file(reply.text, self._url, final_url)


def _readable(reply: Reply | NoReply) -> Reply | NoReply:
    """Treat a refusal as no reply, since Ironic and the agent may have credentials or be let in by their addresses."""
    if isinstance(reply, NoReply):
        return reply
    if reply.status != 200:
        return NoReply(f"its server answers Ironyard with HTTP {reply.status}")
    if reply.redirected and is_web_page(reply.content):
        return NoReply("its server sends Ironyard on to a web page, perhaps to sign in")
    return reply
