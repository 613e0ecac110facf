"""The wheel, run outside the checkout, and over TLS since it is started anyway."""

import datetime
import ipaddress
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest
import requests
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.installation import Installation, is_running, user_environment

pytestmark = pytest.mark.usefixtures("subprocesses")
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An interpreter that has the wheel and our dependencies, and cannot import from the checkout."""
    place = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", place]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    venv.create(place / "venv", symlinks=True)
    [packages] = place.glob("venv/lib/*/site-packages")
    # A directory named in a .pth file has its own .pth files ignored, and one of those is what adds the checkout.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python = place / "venv/bin/python"
    env = user_environment(PYTHONPATH="")
    assert subprocess.run([python, "-c", "import inventory"], cwd=place, env=env, capture_output=True).returncode == 1
    [wheel] = place.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(packages)
    return python


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """One PEM file with a self-signed certificate for 127.0.0.1 and its key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    file = tmp_path_factory.mktemp("tls") / "server.pem"
    file.write_bytes(
        signed.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(file)


@pytest.fixture(scope="module")
def installation(python, certificate, tmp_path_factory):
    place = tmp_path_factory.mktemp("elsewhere")
    tls = ["--tls-cert", certificate, "--tls-key", certificate]
    with Installation(place / "data", arguments=tls, python=python, env={"PYTHONPATH": ""}, cwd=place) as installation:
        yield installation


def test_the_wheel_serves_every_static_file(installation, certificate):
    files = [file for file in (CHECKOUT / "static").rglob("[!.]*") if file.is_file()]
    assert files
    for file in files:
        reply = requests.get(f"{installation.url}/{file.relative_to(CHECKOUT)}", verify=certificate, timeout=20)
        assert reply.content == file.read_bytes(), file


def test_over_tls_the_link_opens_a_page_and_cookies_are_secure(installation, certificate):
    assert installation.sign_in_url.startswith("https://127.0.0.1:")
    with requests.Session() as browser:
        assert browser.get(installation.sign_in_url, verify=certificate, timeout=20).status_code == 200
        assert browser.cookies and all(cookie.secure for cookie in browser.cookies)


def test_sigterm_stops_every_child_and_withdraws_the_endpoints(installation):
    processes = installation.processes()
    installation.process.terminate()
    assert installation.process.wait(30) == 0
    assert not any(map(is_running, processes))
    assert not (installation.directory / "endpoints.json").exists()
    assert "Traceback" not in installation.output()
