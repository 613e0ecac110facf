"""Small files for the readers' tests. Their addresses are reserved for documentation, and are never contacted."""

import io
import json
from pathlib import Path

import openpyxl

from inventory.formats import read_file
from tests.support.builders import interfaces

SAMPLES = Path(__file__).parent / "samples"
MAC = interfaces.MAC


def sample(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


def read(content):
    return read_file(content.encode() if isinstance(content, str) else content)


def only_host(content):
    reading = read(content)
    assert reading.errors == []
    (host,) = reading.hosts
    return host


def said(reading, severity=None):
    return "\n".join(f"{each.where}: {each.message}" for each in reading.problems if severity in (None, each.severity))


def refusal(content):
    reading = read(content)
    assert reading.hosts == []
    assert reading.problems
    assert all(problem.whole_file and problem.severity == "error" for problem in reading.problems)
    return said(reading)


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def saved(book):
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()


def node(**keys):
    return json.dumps({"nodes": [{"name": "a"} | keys]})
