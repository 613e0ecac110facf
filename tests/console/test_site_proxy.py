"""A site's proxy is set through the API and the console, and its credentials come back out of neither."""

import pytest
from cryptography.fernet import Fernet

from inventory.models import Event, Site
from inventory.services.backup.keys import move_to_first_key
from tests.support.web.pages import untouched

PROXY, SHOWN = "socks5h://marker-user:marker%2Fsecret@127.0.0.1:1", "socks5h://127.0.0.1:1"
SITE = "/api/v1/sites/ams/"


@pytest.fixture
def site(db):
    return Site.objects.create(name="ams", proxy=PROXY)


def stored():
    return Site.objects.get(name="ams").proxy


def test_rule_6_a_proxys_credentials_are_in_no_reply_event_page_log_or_column(api, admin_client, caplog):
    replies = [
        api.post("/api/v1/sites/", {"name": "ams", "proxy": PROXY.replace("secret", "first")}),
        api.patch(SITE, {"proxy": PROXY}),
        api.get("/api/v1/sites/"),
        admin_client.get("/sites/ams/"),
        admin_client.get("/sites/ams/edit/"),
    ]

    assert stored() == PROXY
    assert all(SHOWN in reply.text and "marker" not in reply.text for reply in replies)
    assert Event.objects.get(type="site.edited").changes == {"proxy": {"before": "******", "after": "******"}}
    assert "marker" not in f"{list(Event.objects.values())} {list(Site.objects.values())} {caplog.text}"


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        (SHOWN, PROXY),
        ("SOCKS5H://127.0.0.1:1/", PROXY),
        ("socks5h://127.0.0.2:1", "socks5h://127.0.0.2:1"),
        ("http://127.0.0.1:1", "http://127.0.0.1:1"),
        ("https://u:p@ss@[::1]", "https://u:p@ss@[::1]"),
        ("socks5h://@127.0.0.1:1", SHOWN),
        ("", ""),
        (None, ""),
    ],
)
def test_credentials_stay_with_the_url_that_they_were_given_for(api, site, sent, kept):
    reply = api.patch(SITE, api.get(SITE).json() | {"proxy": sent})

    assert (reply.status_code, stored(), reply.json()["proxy_has_credentials"]) == (200, kept, "@" in kept)


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        ("socks4://u:marker@gw", "socks5h://"),
        ("u:marker@gw:1080", "whole URL"),
        ("http://u:marker@", "whole URL"),
        ("http://u:marker@gw:99999", "port"),
        ("http://u:marker", "port"),
        ("http://u:marker@gw/path", "no path"),
        ("http://u:marker@g%w", "valid host"),
        ("http://u:marker@g..w", "valid host"),
        ("socks5://u:marker%C3%A9@gw", "ASCII"),
        (f"socks5://u:marker{'x' * 250}@gw", "255"),
        ("http://u:marker/x@gw", "percent-encode"),
        ("http://marker@gw", "user:password@"),
        ("http://u:******@gw", "mask"),
        (["marker"], "valid string"),
    ],
)
def test_a_bad_proxy_is_refused_with_its_cause_and_is_not_repeated(api, site, sent, cause):
    reply = api.patch(SITE, {"proxy": sent})

    assert reply.status_code == 400 and cause in reply.text and "marker" not in reply.text
    assert stored() == PROXY


def test_the_form_keeps_stored_credentials_and_never_repeats_typed_ones(admin_client, site):
    address, typed = "/sites/ams/edit/", "http://u:marker-new@127.0.0.1:2"
    form = untouched(admin_client, address)

    admin_client.post(address, form | {"description": "Amsterdam"})
    assert (stored(), Site.objects.get().description) == (PROXY, "Amsterdam")

    page = admin_client.post(address, form | {"proxy": typed, "name_template": "{"})
    assert "http://******@127.0.0.1:2" in page.text and "marker" not in page.text and stored() == PROXY

    admin_client.post(address, form | {"proxy": typed})
    assert stored() == typed


def test_a_proxys_credentials_move_to_a_new_key(site, settings):
    key = Fernet.generate_key().decode()
    settings.ENCRYPTION_KEYS = [key, *settings.ENCRYPTION_KEYS]
    move_to_first_key()
    settings.ENCRYPTION_KEYS = [key]

    assert stored() == PROXY
