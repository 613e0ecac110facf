"""An image and its checksum file are read from a web server, with no Ironic."""

import bz2
import gzip
import io
import lzma
import socket
import tarfile
import threading

import pytest

from tests.support.waiting import wait_for
from tests.workflows.mirror import running_mirror
from workflows.images.image_checks import ImageCheck

GIB = 2**30
SUM = "ab" * 32
RAW = bytes(510) + b"\x55\xaa" + bytes(4096)
PAGE = b"\n<!DOCTYPE html><title>Sign in</title>"


def qcow2(virtual_size=GIB):
    return (b"QFI\xfb\0\0\0\3".ljust(24, b"\0") + virtual_size.to_bytes(8)).ljust(1024, b"\0")


def tar():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("disk.raw"))
    return packed.getvalue()


@pytest.fixture
def mirror():
    with running_mirror() as running:
        yield running


def check(url, image_format="raw", checksum=SUM, sizes=(), interface=None, timeout=10):
    """This gives the code of the first refusal, and all that was found."""
    image_check = ImageCheck({"image": "os", "url": url, "format": image_format, "checksum": checksum}, timeout)
    wait_for(lambda: image_check.wait(0.1), "the downloads")
    findings = image_check.findings([{"size": size} for size in sizes], interface)
    return next((f.error_code for f in findings if f.error_code), None), " ".join(f.text for f in findings)


@pytest.mark.parametrize(
    ("content", "image_format"), [(RAW, "raw"), (RAW, "auto"), (qcow2(), "qcow2"), (qcow2(), "auto")], ids=range(4)
)
def test_rule_10_a_sound_image_passes_and_its_digest_reads_not_checked(mirror, content, image_format):
    sums = mirror.put("SUMS", f"{SUM}  os.img\n".encode())

    code, text = check(mirror.put("os.img", content) + "?v=1", image_format, sums, [GIB])

    assert code is None and text.count("Not checked") == 1
    for words in ("The image is there", "It fits", "file names os.img", "Not checked: the image's digest"):
        assert words in text


@pytest.mark.parametrize("status", [404, 410])
def test_rule_10_a_missing_image_or_checksum_file_is_refused(mirror, status):
    gone = mirror.put("gone", status=status)

    assert check(gone)[0] == check(gone, "live-iso")[0] == "image_missing"
    assert check(mirror.put("moved", status=302, headers={"Location": gone}))[0] == "image_missing"
    for url in (mirror.put("os.img", RAW), "file:///images/os.img"):
        code, text = check(url, checksum=gone)
        assert code == "preflight_failed" and f"checksum file of os answers HTTP {status}" in text


@pytest.mark.parametrize(
    ("content", "image_format", "words"),
    [
        (gzip.compress(qcow2()), "qcow2", "gzip"),
        (gzip.compress(RAW), "raw", "gzip"),
        (gzip.compress(RAW), "live-iso", "gzip"),
        (lzma.compress(RAW), "auto", "xz"),
        (bz2.compress(RAW), "raw", "bzip2"),
        (tar(), "raw", "tar"),
        (qcow2(), "raw", "Set its format to qcow2"),
        (qcow2(), "live-iso", "Give the URL of a live-iso file"),
        (b"vhdxfile" + RAW, "raw", "its file is vhdx"),
        (RAW, "qcow2", "its file is not"),
        (b"", "raw", "an empty file"),
        (PAGE, "raw", "a web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_rule_10_an_image_that_would_be_written_as_it_is_or_fail_is_refused(mirror, content, image_format, words):
    code, text = check(mirror.put("os.img", content), image_format)

    assert code == "preflight_failed" and words in text


def test_rule_10_the_content_decides_and_not_the_name_or_how_it_travels(mirror):
    encoded = mirror.put("os.raw.gz", gzip.compress(RAW), headers={"Content-Encoding": "gzip"})

    code, text = check(encoded, sizes=[GIB])

    assert code is None and "The image is there" in text and "Not checked: whether it fits" in text


def test_rule_10_an_image_is_refused_if_it_fits_none_of_the_disks_that_may_be_written(mirror):
    large, raw = mirror.put("os.qcow2", qcow2(8 * GIB)), mirror.put("os.raw", RAW)

    assert "needs 8.0 GiB, and the root disk has 4.0 GiB" in check(large, "qcow2", sizes=[4 * GIB])[1]
    assert [check(raw, sizes=[size])[0] for size in (len(RAW) - 1, len(RAW))] == ["preflight_failed", None]
    assert "Not checked: whether it fits" in check(large, "qcow2", sizes=[4 * GIB, 9 * GIB])[1]


def test_rule_10_only_a_definite_answer_refuses(mirror):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        urls = [
            f"http://127.0.0.1:{unused.getsockname()[1]}/os.img",
            mirror.url("os.img").replace("http:", "https:"),
            *(mirror.put(f"{status}.img", b"marker", status) for status in (401, 403, 429, 500, 503)),
            mirror.put("behind-a-login", status=302, headers={"Location": mirror.put("login", PAGE)}),
            mirror.put("loop", status=302, headers={"Location": mirror.url("loop")}),
            mirror.answer("no-http", lambda request: request.wfile.write(b"marker\r\n\r\n")),
        ]
        for url in urls:
            code, text = check(url, checksum=url)

            assert code is None and "marker" not in text, url
            assert "Not checked: the image, because" in text and "Not checked: the checksum file" in text, url


def test_rule_10_what_depends_on_ironics_settings_is_not_checked(mirror):
    zstd, archive = mirror.put("os.zst", b"\x28\xb5\x2f\xfd" + RAW), mirror.put("os.tar", tar())

    for code, text in (
        check(zstd, "qcow2"),
        check(archive, interface="anaconda"),
        check("oci://127.0.0.1/os", "raw", ""),
    ):
        assert code is None and text.startswith("Not checked: the image")


def test_rule_10_a_live_isos_checksum_is_not_read(mirror):
    assert check(mirror.put("os.iso", RAW), "live-iso", mirror.url("gone"))[0] is None
    assert mirror.asked == ["/os.iso"]


@pytest.mark.parametrize("status", [200, 302])
def test_rule_10_only_the_start_of_an_endless_answer_is_read(mirror, status):
    hung_up, sums = threading.Semaphore(0), mirror.put("SUMS", SUM.encode())

    def endless(request):
        request.send_response(status)
        request.send_header("Location", sums)
        request.end_headers()
        try:
            while not mirror.closing.is_set():
                request.wfile.write(RAW)
        finally:
            hung_up.release()

    url = mirror.answer("os.img", endless)
    code, text = check(url, checksum=url)

    assert code is None and "The image is there" in text
    assert ("larger than 1 MiB" if status == 200 else "holds one digest") in text
    assert hung_up.acquire(timeout=20) and hung_up.acquire(timeout=20)


@pytest.mark.parametrize("start", [b"HTTP/1.0 200 OK\r\nSlow: ", b"HTTP/1.0 200 OK\r\n\r\n"])
def test_rule_10_a_server_that_trickles_its_answer_is_given_up_on(mirror, start):
    def trickle(request):
        request.wfile.write(start)
        while not mirror.closing.wait(0.1):
            request.wfile.write(b"a")

    code, text = check(mirror.answer("os.img", trickle), timeout=0.5)

    assert code is None and "did not answer within 0.5 s" in text
