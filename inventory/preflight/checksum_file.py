"""This check looks an image up in a checksum file, by the rules that ironic-python-agent and Ironic follow."""

import re
from urllib.parse import urlparse

from inventory.preflight.findings import Finding, not_checked, refused

_DIGEST = re.compile(r"[0-9a-fA-F]{32}|[0-9a-fA-F]{64}|[0-9a-fA-F]{128}")
# The agent uses the file's name as a regular expression, in which these do not stand for themselves.
_SPECIAL = frozenset("+*()[]^$")
_OR_A_DIGEST = "or give the image its digest in place of the URL."


def file_name(url: str) -> str:
    return urlparse(url).path.rpartition("/")[2]


def check_checksum_file(text: str, url: str, final_url: str) -> Finding:
    """Check that the file has the image's digest. `url` is the image's, and `final_url` is where its redirects end."""
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    name, final_name = file_name(url), file_name(final_url)
    if not lines:
        return refused(f"The checksum file is empty. Correct it, {_OR_A_DIGEST}")
    if len(lines) == 1 and " " not in lines[0]:
        if not _DIGEST.fullmatch(lines[0]):
            return refused(
                f"The checksum file's one line is not a digest that the agent reads. Correct it, {_OR_A_DIGEST}"
            )
        return _check_digest(lines[0], "The checksum file holds one digest.")
    if digest := _digest_of(final_name, lines):
        return _check_digest(digest, f"The checksum file names {final_name}.")
    if _digest_of(name, lines):
        return not_checked(
            f"whether the agent finds the checksum. The file names {name}, but the image's URL redirects to another "
            "name, which Ironic may give to the agent instead."
        )
    return refused(f"{_why_not_found(name, lines)} {_OR_A_DIGEST}")


def _check_digest(digest: str, found: str) -> Finding:
    if digest != digest.lower():
        return not_checked(
            "the checksum file's digest, which has capital letters. Only an Ironic that downloads the image itself, as "
            "with image_download_source=local, takes those. The agent needs lower case."
        )
    return Finding(found)


def _digest_of(name: str, lines: list[str]) -> str | None:
    """Find the file's digest in lines of GNU's form, `DIGEST  NAME`, or of BSD's, `SHA256 (NAME) = DIGEST`."""
    if _SPECIAL & set(name):
        return None
    spelled = ".".join(map(re.escape, name.split(".")))
    names_it = re.compile(rf"\s(\*?{spelled}$|\({spelled}\)\s)")
    for line in lines:
        if not line.startswith("#") and names_it.search(line):
            words = line.split()
            if digest := next(filter(_DIGEST.fullmatch, (words[0], words[-1])), None):
                return digest
    return None


def _why_not_found(name: str, lines: list[str]) -> str:
    if special := sorted(_SPECIAL & set(name)):
        return f"The agent cannot find {name} in a checksum file, because of the {special[0]} in it. Rename the file,"
    if any(line.endswith(f"/{name}") or f"/{name})" in line for line in lines):
        return f"The checksum file names {name} with a path, so the agent would not find it. Take the path out,"
    return f"The checksum file has no line with {name} and an MD5, SHA-256 or SHA-512 digest. Add one,"
