from contextlib import suppress

import pytest
from ironic.common import checksum_utils, exception

from inventory.preflight.checksum_file import check_checksum_file

URL = "http://127.0.0.1:1/images/os-1.0.qcow2?version=2"
SUM, OTHER = "ab" * 32, "cd" * 32

FOUND = [
    SUM,
    f"\n{'a' * 32}\r\n\r\n",
    f"{SUM}  os-1.0.qcow2",
    f"{OTHER}  os-1.0.qcow2.gz\r\n{SUM} *os-1.0.qcow2\r\n",
    f"{OTHER}  other\n{'a' * 128}\tos-1.0.qcow2\n",
    f"-----BEGIN PGP SIGNED MESSAGE-----\n# os-1.0.qcow2: 9 bytes\nSHA256 (os-1.0.qcow2) = {SUM}\n",
    f"{'a' * 40}  os-1.0.qcow2\n{SUM}  os-1.0.qcow2\n",
]
NOT_FOUND = [
    (" \n", "is empty"),
    (f"sha256:{SUM}", "one line"),
    (f"{SUM}\tos-1.0.qcow2", "one line"),
    (f"{SUM}  output/os-1.0.qcow2", "with a path"),
    (f"{SUM}  ./os-1.0.qcow2", "with a path"),
    (f"SHA256 (/tmp/os-1.0.qcow2) = {SUM}", "with a path"),
    (f"{SUM}  -", "no line with os-1.0.qcow2"),
    (f"{SUM}  old-os-1.0.qcow2\n{SUM}  os-1.0.qcow2.gz", "no line with"),
    (f"# {SUM}  os-1.0.qcow2", "no line with"),
    (f"{'a' * 40}  os-1.0.qcow2", "no line with"),
    (f"SHA256(os-1.0.qcow2)= {SUM}", "no line with"),
    (f"{SUM}\n{OTHER}", "no line with"),
]


@pytest.fixture
def ironic_finds(monkeypatch):
    """Ironic has the same reader as the agent."""

    def finds(text, url=URL):
        monkeypatch.setattr("ironic.common.image_service.HttpImageService.get", lambda _: text)
        with suppress(exception.ImageDownloadFailed):
            return checksum_utils.get_checksum_from_url("http://127.0.0.1:1/SUMS", url)

    return finds


@pytest.mark.parametrize("text", FOUND)
def test_rule_10_a_checksum_file_that_the_agent_can_read_passes(text, ironic_finds):
    assert ironic_finds(text)
    assert check_checksum_file(text, URL, URL).text.startswith(
        ("The checksum file names os", "The checksum file holds")
    )
    assert not check_checksum_file(text, URL, URL).error_code


@pytest.mark.parametrize(("text", "words"), NOT_FOUND)
def test_rule_10_a_checksum_file_in_which_the_agent_finds_no_digest_is_refused(text, words, ironic_finds):
    finding = check_checksum_file(text, URL, URL)

    assert not ironic_finds(text)
    assert finding.error_code and words in finding.text


def test_rule_10_a_name_that_the_agent_takes_for_a_pattern_is_refused(ironic_finds):
    url, text = "http://127.0.0.1:1/v1.31+k3s1.raw", f"{SUM}  v1.31+k3s1.raw"

    assert not ironic_finds(text, url)
    assert "because of the +" in check_checksum_file(text, url, url).text
    assert not check_checksum_file(SUM, url, url).error_code


@pytest.mark.parametrize("text", [SUM.upper(), f"{SUM.upper()}  os-1.0.qcow2"])
def test_rule_10_a_digest_in_capitals_is_not_refused_since_an_ironic_that_downloads_the_image_takes_it(
    text, ironic_finds, monkeypatch
):
    monkeypatch.setattr(checksum_utils, "compute_image_checksum", lambda *_: SUM)
    checksum_utils.validate_checksum("os-1.0.qcow2", ironic_finds(text), "sha256")

    finding = check_checksum_file(text, URL, URL)

    assert not finding.error_code and finding.text.startswith("Not checked") and "lower case" in finding.text


def test_rule_10_after_a_redirect_to_another_name_only_a_file_with_neither_name_is_refused():
    def check(name):
        return check_checksum_file(f"{SUM}  {name}", URL, "http://127.0.0.1:1/blob-7")

    assert check("blob-7").text == "The checksum file names blob-7."
    assert check("os-1.0.qcow2").text.startswith("Not checked")
    assert check("another").error_code
