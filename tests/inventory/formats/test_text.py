"""A password is read exactly, or with a warning, in each encoding that people save."""

import pytest

from inventory.formats.records import Unreadable
from inventory.formats.text import decode

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Statistical detectors mistake such short texts for one another's encodings. The last two look like UTF-7 and HZ.
PASSWORDS = ["grün", "é", "Ã", "ÿþ", "£9§", "a€°ß", "“x”", "+AGEAYgBj-", "~{abcd~}"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("ending", ["", "\r\n", "\x1a", "\0" * 200], ids=["none", "crlf", "ctrl-z", "padding"])
def test_a_short_file_is_read_exactly(encoding, ending):
    for password in PASSWORDS:
        text = f"BMC address,name,bmc_username,bmc_password\n192.0.2.1,r1-u01,root,{password}{ending}"

        read, guessed = decode(text.encode(encoding))

        assert read == text.rstrip("\0\x1a")
        assert password.isascii() or guessed == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_an_accented_letter_in_the_last_of_many_rows_is_read_exactly(encoding):
    text = "name,bmc_password\n" + "r1-u01,secret\n" * 50_000 + "last,grün\n"

    assert decode(text.encode(encoding)) == (text, encoding == "cp1252")


def test_a_declared_encoding_does_not_override_valid_utf_8():
    text = "# coding: cp1252\nname,bmc_password\na,grün\n"

    assert decode(text.encode()) == (text, False)


@pytest.mark.parametrize("start", ["PAR1", "BZh", "ID3", "MZ", "BM", "dex\n", "ARROW1", "GIF89a", "8BPS", "fLaC"])
def test_utf_8_that_starts_like_a_binary_format_is_read_exactly(start):
    text = f"{start}-u01 bmc_password=grün\n"

    assert decode(text.encode()) == (text, False)


def test_another_code_page_is_read_as_a_guess():
    assert decode("name,bmc_password\na,grün\n".encode("cp850")) == ("name,bmc_password\na,gr\ufffdn\n", True)


def test_a_file_that_is_cut_within_a_character_is_refused_with_its_line():
    with pytest.raises(Unreadable) as refused:
        decode("name,bmc_password\na,secret".encode("utf-16")[:-1])

    assert refused.value.where == "line 2"
