import io
import re
import zipfile

import pytest

from inventory.formats import limits
from tests.inventory.formats.files import read, refusal, saved, workbook

SHEET = "xl/worksheets/sheet1.xml"


def hosts_as(kind, count):
    names = [f"h{number}" for number in range(count)]
    return {
        "csv": lambda: "name,mac\n" + "".join(f"{name},\n" for name in names),
        "xlsx": lambda: saved(workbook(["name", "mac"], *([name] for name in names))),
        "json": lambda: "[" + ",".join(f'{{"name": "{name}", "site": "a"}}' for name in names) + "]",
        "yaml": lambda: "".join(f"---\nkind: BareMetalHost\nmetadata: {{name: {name}}}\n" for name in names),
    }[kind]()


def changed_workbook(change, part=SHEET):
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(hosts_as("xlsx", 1))) as source,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            target.writestr(name, change(source.read(name)) if name == part else source.read(name))
    return content.getvalue()


@pytest.mark.parametrize("kind", ["csv", "xlsx", "json", "yaml"])
@pytest.mark.parametrize(("limit", "value"), [("MAX_HOSTS", 5), ("MAX_VALUES", 5), ("MAX_BYTES", 20)])
def test_a_file_past_a_limit_is_refused(monkeypatch, kind, limit, value):
    content = hosts_as(kind, 6)
    assert len(read(content).hosts) == 6
    monkeypatch.setattr(limits, limit, value)
    assert "which is the limit" in refusal(content)


@pytest.mark.parametrize("kind", ["csv", "xlsx", "json", "yaml"])
def test_a_file_at_the_limit_is_read(monkeypatch, kind):
    monkeypatch.setattr(limits, "MAX_HOSTS", 5)
    assert len(read(hosts_as(kind, 5)).hosts) == 5


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        '{"a":' * 100_000,
        "- " * 100_000,
        "a0: &a0 []\n" + "".join(f"a{level + 1}: &a{level + 1} [*a{level}]\n" for level in range(100)),
    ],
    ids=["lists", "json", "dashes", "aliases"],
)
def test_deep_nesting_is_refused(text):
    assert "nested more than 64 deep" in refusal(text)


def test_aliases_may_share_settings_but_not_multiply_a_file():
    bomb = "".join(f"a{level + 1}: &a{level + 1} [{f'*a{level}, ' * 9}]\n" for level in range(12))
    assert "Aliases expand" in refusal("a0: &a0 x\n" + bomb)

    shared = "".join(f"- {{<<: *all, name: h{number}}}\n" for number in range(500))
    assert len(read("- &all {name: a, site: ams, bmc_username: root}\n" + shared).hosts) == 501


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda xml: xml + b" " * 8 * limits.MIB, "when unzipped"),
        (lambda xml: b'<!DOCTYPE a [<!ENTITY b "c">]>' + xml, "damaged"),
        (lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"'), "rows in a sheet"),
    ],
    ids=["zip", "entities", "far row"],
)
def test_a_small_workbook_cannot_stand_for_a_huge_one(monkeypatch, change, cause):
    monkeypatch.setattr(limits, "MAX_SHEET_ROWS", 1000)
    assert cause in refusal(changed_workbook(change))


def test_many_sheets_cannot_share_one_part():
    def repeat_the_sheet(xml):
        return re.sub(rb"<sheet [^>]*>", lambda sheet: sheet[0] * 1000, xml)

    assert "damaged" in refusal(changed_workbook(repeat_the_sheet, "xl/workbook.xml"))


def test_a_sheet_that_understates_its_size_loses_no_host():
    assert len(read(changed_workbook(lambda xml: xml.replace(b'ref="A1:B2"', b'ref="A1"'))).hosts) == 1
