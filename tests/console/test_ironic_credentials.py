"""Adding and editing an Ironic from a clouds.yaml entry, with an application credential or a client certificate."""

import io
import zipfile

import pytest
import yaml

from inventory.models import Event, Ironic
from inventory.services.backup.backups import write_backup
from tests.support.builders import fleet
from tests.support.client_tls import Authority
from tests.support.web.clients import problem
from tests.support.web.pages import send

IRONICS, ONE = "/api/v1/ironics/", "/api/v1/ironics/ams-1/"
URL, KEYSTONE = "https://127.0.0.1:1", "https://127.0.0.1:2/v3"
AUTHORITY = Authority()
CERTIFICATE, KEY = AUTHORITY.issue()
SECRETS = ("marker", CERTIFICATE.splitlines()[2], KEY.splitlines()[2])
CREDENTIAL = {"auth_url": KEYSTONE, "application_credential_id": "1f", "application_credential_secret": "marker-secret"}


@pytest.fixture(autouse=True)
def site(db):
    fleet.make_site()


def clouds(**settings):
    entry = {"auth_type": "v3applicationcredential", "auth": CREDENTIAL, "baremetal_endpoint_override": f"{URL}/v1"}
    return yaml.safe_dump({"clouds": {"ams": entry | settings}})


def add(api, **fields):
    return api.post(IRONICS, {"name": "ams-1", "site": "ams", **fields}, format="json")


def leaked(text):
    return [secret for secret in SECRETS if secret in text]


@pytest.mark.django_db(transaction=True)
def test_rule_6_an_entry_is_stored_as_fields_and_its_secrets_only_sealed(api, admin_client, caplog):
    reply = add(api, clouds_yaml=clouds(cacert=AUTHORITY.certificate, cert=CERTIFICATE, key=KEY))

    ironic = Ironic.objects.get()
    assert (ironic.url, ironic.auth, ironic.keystone_url) == (URL, "application_credential", KEYSTONE)
    assert (ironic.application_credential_id, ironic.application_credential_secret) == ("1f", "marker-secret")
    assert (ironic.ca_certificate, ironic.client_certificate, ironic.client_key) == (
        AUTHORITY.certificate,
        CERTIFICATE,
        KEY,
    )
    assert api.patch(ONE, reply.json(), format="json").json() == reply.json()
    assert reply.json()["client_certificate_expires"]

    write_backup(file := io.BytesIO(), {})
    backup = zipfile.ZipFile(file).read("tables/inventory_ironic").decode()
    assert all(sealed in backup for sealed in (ironic.client_key_sealed, ironic.application_credential_secret_sealed))
    pages = admin_client.get("/ironics/ams-1/").text + admin_client.get("/ironics/ams-1/edit/").text
    assert "client certificate valid until" in pages
    assert leaked(reply.text + pages + backup + str(list(Event.objects.values())) + caplog.text) == []


def test_an_edit_from_an_entry_replaces_the_sign_in_and_keeps_what_the_entry_lacks(api):
    add(api, url=URL, auth="http_basic", username="a", password="old", client_certificate=CERTIFICATE + KEY)
    reply = api.patch(ONE, {"clouds_yaml": clouds(baremetal_endpoint_override=None)}, format="json")

    ironic = Ironic.objects.get()
    assert (ironic.url, ironic.auth, ironic.username, ironic.password) == (URL, "application_credential", "", "")
    assert (ironic.client_certificate, ironic.client_key) == (CERTIFICATE, KEY)
    assert leaked(reply.text + str(list(Event.objects.values()))) == []

    assert api.patch(ONE, {"client_certificate": None}, format="json").json()["client_certificate_expires"] is None
    assert Ironic.objects.get().client_key_sealed == ""


def test_an_entry_with_no_secret_keeps_the_stored_one_only_for_the_same_account_and_server(api):
    def edit(endpoint=URL, auth_type="http_basic", **auth):
        entry = {"auth_type": auth_type, "endpoint": endpoint, "auth": {"username": "a"} | auth}
        return api.patch(ONE, {"clouds_yaml": yaml.safe_dump(entry)}, format="json")

    add(api, url=URL, auth="http_basic", username="a", password="old")
    assert edit(f"{URL}/v1/").status_code == 200
    for reply in (edit(f"{URL}0"), edit(username="b"), edit(auth_type="password", auth_url=KEYSTONE)):
        assert (reply.status_code, "It has no password" in reply.text) == (400, True)
    assert [(each.url, each.username, each.password) for each in Ironic.objects.all()] == [(URL, "a", "old")]

    assert edit(auth_type="password", auth_url=KEYSTONE, password="new").status_code == 200
    assert edit(f"{URL}0", "password", auth_url=KEYSTONE).status_code == 200
    assert edit(auth_type="password", auth_url="https://127.0.0.1:3").status_code == 400
    assert Ironic.objects.get().password == "new"


def test_a_change_to_or_from_an_application_credential_removes_the_other_secret(api):
    add(api, url=URL, auth="keystone", keystone_url=KEYSTONE, username="a", password="old")
    credential = {"application_credential_id": "1f", "application_credential_secret": "new"}

    assert api.patch(ONE, {"auth": "application_credential", **credential}, format="json").status_code == 200
    assert (Ironic.objects.get().password, Ironic.objects.get().application_credential_secret) == ("", "new")

    assert api.patch(ONE, {"auth": "none"}, format="json").status_code == 200
    assert Ironic.objects.get().application_credential_secret_sealed == ""


def test_a_field_beside_the_entry_wins(api):
    assert add(api, clouds_yaml=clouds(), url="https://127.0.0.1:3").json()["url"] == "https://127.0.0.1:3"


def test_bad_input_is_refused_at_the_field_that_was_sent(api):
    expired, locked = AUTHORITY.issue(days=-1), AUTHORITY.issue(passphrase=b"a")
    both = {"url": URL, "client_certificate": CERTIFICATE, "client_key": KEY}
    for fields, field, words in [
        ({}, "url", "required"),
        ({"url": URL, "cloud": "ams"}, "cloud", "Give that too"),
        ({"clouds_yaml": clouds(), "cloud": "fra"}, "cloud", "one of these: ams"),
        ({"clouds_yaml": {"clouds": {}}}, "clouds_yaml", "valid string"),
        ({"clouds_yaml": clouds(cacert="ca.pem")}, "clouds_yaml", "names a file"),
        ({"clouds_yaml": clouds(cert=CERTIFICATE)}, "client_key", "needed"),
        ({"clouds_yaml": clouds(baremetal_endpoint_override="ironic:6385")}, "clouds_yaml", "Its url: Give a whole"),
        ({"clouds_yaml": clouds(auth=CREDENTIAL | {"application_credential_id": "a\0"})}, "clouds_yaml", "Null"),
        ({"clouds_yaml": clouds(auth_type="http_basic", auth={"username": "a"})}, "clouds_yaml", "no password"),
        (
            {"url": URL, "auth": "application_credential", "keystone_url": KEYSTONE, "application_credential_id": "1f"},
            "application_credential_secret",
            "needed",
        ),
        (both | {"url": "http://127.0.0.1:1"}, "url", "needs TLS"),
        (both | {"client_certificate": ""}, "client_certificate", "needed"),
        (both | {"client_certificate": "client.pem"}, "client_certificate", "not a path"),
        (both | {"client_certificate": expired[0], "client_key": expired[1]}, "client_certificate", "expired"),
        (both | {"client_key": "client.key"}, "client_key", "not a path"),
        (both | {"client_key": expired[1]}, "client_key", "not the key of"),
        (both | {"client_certificate": locked[0], "client_key": locked[1]}, "client_key", "passphrase"),
    ]:
        errors = problem(add(api, **fields), 400)["errors"]
        assert list(errors) == [field]
        assert words in errors[field][0]
        assert leaked(str(errors)) == []
    assert not Ironic.objects.exists()


def test_the_console_takes_an_entry_and_never_sends_it_back(admin_client):
    form = {"name": "ams-1", "site": "ams", "auth": "clouds_yaml", "username": "hidden", "keystone_domain": "Default"}
    form |= {"client_certificate": CERTIFICATE, "client_key": KEY}
    for text in ("", clouds(verify=False)):
        page = send(admin_client, "/add/ironic/", **form, clouds_yaml=text)
        assert (list(page.context["form"].errors), leaked(page.text)) == (["clouds_yaml"], [])

    send(admin_client, "/add/ironic/", **form, clouds_yaml=clouds(cacert=AUTHORITY.certificate).replace("\n", "\r\n"))
    ironic = Ironic.objects.get()
    assert (ironic.url, ironic.auth, ironic.username, ironic.client_key) == (URL, "application_credential", "", KEY)
    assert ironic.ca_certificate == AUTHORITY.certificate

    entry = f"auth_type: none\nendpoint: {URL}0"
    send(admin_client, "/ironics/ams-1/edit/", auth="clouds_yaml", clouds_yaml=entry, remove_client_certificate="on")
    ironic = Ironic.objects.get()
    assert (ironic.url, ironic.auth, ironic.application_credential_secret) == (f"{URL}0", "none", "")
    assert (ironic.client_key, ironic.ca_certificate) == ("", AUTHORITY.certificate)
