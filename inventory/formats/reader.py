"""Tells a file's format from its content, and hands it to that format's reader."""

import re

from inventory.formats import limits
from inventory.formats.collector import Collector
from inventory.formats.delimited import read_delimited
from inventory.formats.documents import Malformed, load_documents
from inventory.formats.records import Reading, Unreadable
from inventory.formats.structured import read_documents
from inventory.formats.templates import RENDER_IT, first_template_line
from inventory.formats.text import decode, trim

# After blank lines and comments: a bracket, a document marker, a list's dash, or "key:".
_DOCUMENT = re.compile(r"""(?:\s++|#[^\r\n]*+)*+(?:[{\[%]|//|---|-\s|["']?[^\s,;|:]{1,253} *:(?:\s|$))""")


def read_file(content: bytes) -> Reading:
    """Read an inventory file, and list whatever is wrong among its problems. A whole-file error leaves no hosts."""
    collector = Collector()
    try:
        if len(content) > limits.MAX_BYTES:
            raise limits.too_many(limits.MAX_BYTES // limits.MIB, "MiB")
        if content.startswith(b"PK\x03\x04"):
            # Only workbooks pay for importing openpyxl.
            from inventory.formats.workbooks import read_workbook

            read_workbook(content, collector)
        else:
            text, guessed = decode(content)
            collector = Collector(text, guessed)
            _read_text(text, collector)
    except Unreadable as error:
        collector.refuse(error.where, error.message)

    reading = collector.reading
    if not reading.hosts and not reading.errors:
        collector.refuse("file", "The file has no hosts. Check that it is the right one, and was saved in full.")
    if fatal := [problem for problem in reading.problems if problem.whole_file]:
        return Reading(reading.format, [], fatal)
    return reading


def _read_text(text: str, collector: Collector) -> None:
    if not trim(text):
        raise Unreadable("file", "The file is empty, so it has no hosts. Check that it is the right one.")
    looks_like_document = bool(_DOCUMENT.match(text))
    if not looks_like_document and read_delimited(text, collector):
        return
    # Counted in the text, which takes a moment where parsing would take a minute.
    if text.count("\nkind: BareMetalHost") > limits.MAX_HOSTS:
        raise limits.too_many(limits.MAX_HOSTS, "hosts")
    refusal = Unreadable(
        "file",
        "No hosts were found, because the format is not one that Ironyard reads. "
        "A table needs a header row, such as name,boot_mac,bmc_address; docs/formats.md lists the other formats.",
    )
    try:
        documents = load_documents(text)
        if not documents or read_documents(documents, collector):
            return
    except Malformed as error:
        refusal = error if looks_like_document or "\nkind:" in text else refusal
    # A title such as "Exported: Monday" looks like YAML.
    if looks_like_document and read_delimited(text, collector):
        return
    if line := first_template_line(text):
        collector.refuse(f"line {line}", f"This is an unrendered template. {RENDER_IT}")
        if refusal.where == "file" or refusal.where == f"line {line}":
            return
    raise refusal
