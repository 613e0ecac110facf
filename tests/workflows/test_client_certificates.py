"""An Ironic behind a real TLS server that demands a client certificate."""

import tempfile
from datetime import timedelta

import pytest
from cryptography.fernet import Fernet
from django.utils import timezone

from deploy.doctor import ironics as doctor
from inventory.models import Ironic
from inventory.policy.access import SYSTEM
from inventory.services import sites
from inventory.services.backup.keys import move_to_first_key
from inventory.services.ironics import ironic_records
from tests.support.client_tls import Authority, DemandingServer
from tests.support.proxy import Proxy
from workflows.ironic.client import IronicClient
from workflows.observer.sweep import Sweeper

AUTHORITY = Authority()
NGINX_PAGE = b"<html>\r\n<head><title>400 No required SSL certificate was sent</title></head></html>"


@pytest.fixture
def server(db, tmp_path):
    with DemandingServer(AUTHORITY, tmp_path) as running:
        sites.create_site(SYSTEM, {"name": "ams"})
        fields = {"name": "tls", "site": "ams", "url": running.url, "ca_certificate": AUTHORITY.certificate}
        ironic_records.create_ironic(SYSTEM, fields)
        yield running


def present(certificate, key):
    return ironic_records.edit_ironic(SYSTEM, "tls", {"client_certificate": certificate, "client_key": key})


def findings():
    return [f"{each.status}: {each.detail}" for each in doctor.check() if each.check == "ironic tls"]


def polled():
    Sweeper().sweep(Ironic.objects.get())
    ironic = Ironic.objects.get()
    return ironic.status, ironic.access_problem, ironic.answers


def test_the_certificate_is_presented_and_an_at_most_once_call_has_a_socket_of_its_own(server, tmp_path, monkeypatch):
    (files := tmp_path / "files").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(files))
    client = IronicClient(present(*AUTHORITY.issue("first")))
    client.negotiate(), client.set_power_state({"uuid": "n1"}, "power on"), client.negotiate()
    IronicClient(present(*AUTHORITY.issue("renewed"))).negotiate()

    names, ports = zip(*server.callers, strict=True)
    assert names == ("first", "first", "first", "renewed")
    assert ports[0] == ports[2] != ports[1]
    on_disk = "".join(path.read_text() for path in files.iterdir())
    assert "BEGIN ENCRYPTED PRIVATE KEY" in on_disk
    assert "BEGIN PRIVATE KEY" not in on_disk


def test_the_certificate_works_after_the_encryption_key_is_rotated(server, settings):
    present(*AUTHORITY.issue())
    new = Fernet.generate_key().decode()
    settings.ENCRYPTION_KEYS = [new, *settings.ENCRYPTION_KEYS]
    move_to_first_key()
    settings.ENCRYPTION_KEYS = [new]

    assert findings() == ["ok: It answers with API 1.99, and offers redfish."]


@pytest.mark.parametrize("identity", [("", ""), Authority("Stranger").issue()], ids=["none", "untrusted"])
def test_rule_9_an_ironic_that_refuses_our_certificate_is_alive(server, identity):
    present(*identity)

    assert polled() == ("degraded", "credentials_refused", True)
    assert findings() == ["fault: tls demands a client certificate that it trusts. Set one, or renew ours."]
    assert server.callers == []


def test_rule_9_so_is_one_whose_nginx_refuses_it_with_a_page(server):
    nginx = Proxy("")
    nginx.meddle = lambda call: (400, NGINX_PAGE)
    ironic_records.edit_ironic(SYSTEM, "tls", {"url": nginx.url})
    try:
        assert polled() == ("degraded", "credentials_refused", True)
    finally:
        nginx.close()


def test_the_doctor_says_when_the_certificate_runs_out(server):
    expires = present(*AUTHORITY.issue(days=5)).client_certificate_expires
    assert findings()[1] == f"advice: Its client certificate expires on {expires:%Y-%m-%d}."

    Ironic.objects.update(client_certificate_expires=timezone.now() - timedelta(days=1))
    assert findings()[1].startswith("fault: Its client certificate expired")
