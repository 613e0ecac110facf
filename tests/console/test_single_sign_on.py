"""Against a real provider on loopback."""

import json
import operator
from datetime import timedelta
from importlib.metadata import version
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
import requests
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone
from oidc_provider_mock import run_server_in_thread

from deploy import single_sign_on
from deploy.errors import SetupError
from inventory.base.errors import Conflict, InvalidInput
from inventory.models import Event, Grant
from inventory.policy.access import SYSTEM, Actor
from inventory.services.accounts import user_accounts
from tests.support.builders import fleet
from tests.support.web.clients import make_user

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

GROUPS = {"admins": "admin", "ams-ops": ["operator:ams", "viewer"], "oslo-ops": "operator:oslo"}


def adapt_to_authlib(patch):
    """The provider's last release for Python 3.11 uses names that Authlib's server side has since changed."""
    from oidc_provider_mock._app import OpenIDCode

    for name in ("redirect_uri", "data"):
        patch.setattr(FlaskOAuth2Request, name, property(operator.attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "get_client_claims", lambda self, _: {"iss": self.get_jwt_config(None)["iss"]})
    patch.setattr(OpenIDCode, "resolve_client_private_key", lambda self, _: self.get_jwt_config(None)["key"])


@pytest.fixture(scope="module")
def provider():
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(require_nonce=True) as server:
        if version("oidc-provider-mock").startswith("0.3."):
            adapt_to_authlib(patch)
        yield f"http://127.0.0.1:{server.server_port}"


@pytest.fixture
def configure(db, provider, settings, monkeypatch):
    def read(**variables):
        given = {"ISSUER": provider, "CLIENT_ID": "ironyard", "CLIENT_SECRET": "secret", "GRANTS": json.dumps(GROUPS)}
        for name, value in (given | variables).items():
            monkeypatch.setenv(f"IRONYARD_OIDC_{name}", value)
        settings.OIDC = single_sign_on.provider()

    # Only the provider needs this, to answer without TLS.
    monkeypatch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
    fleet.make_site("ams")
    read()
    return read


@pytest.fixture
def visit_provider(provider, configure):
    def visit(client, groups=(), *, subject="1", then="", tampered=None, **claims):
        """The address that the provider sends the browser back to."""
        claims = {"preferred_username": "ada", "groups": list(groups)} | claims
        requests.put(f"{provider}/users/{subject}", json=claims, timeout=10).raise_for_status()
        address, _, query = client.get("/sso/", {"next": then}).url.partition("?")
        visit.asked = dict(parse_qsl(query))
        address = f"{address}?{urlencode(visit.asked | (tampered or {}))}"
        back = urlsplit(requests.post(address, {"sub": subject}, allow_redirects=False, timeout=10).headers["Location"])
        return f"{back.path}?{back.query}"

    return visit


@pytest.fixture
def sign_in(client, visit_provider):
    return lambda *groups, **options: client.get(visit_provider(client, groups, **options))


def roles(username="ada"):
    return set(Grant.objects.filter(user__username=username).values_list("role", "site__name"))


def is_signed_in(client):
    return "_auth_user_id" in client.session


def test_groups_give_grants_at_each_sign_in_and_the_session_is_bounded(client, sign_in):
    assert "/sso/" in client.get("/sign-in/").text
    assert sign_in("ams-ops", "unmapped", then="/hosts/").url == "/hosts/"
    assert client.get("/hosts/").status_code == 200
    assert roles() == {("operator", "ams"), ("viewer", None)}
    assert timedelta(hours=7) < client.session.get_expiry_date() - timezone.now() <= timedelta(hours=8)

    assert sign_in("admins", preferred_username="renamed", then="//elsewhere.example/").url == "/"
    assert roles() == {("admin", None)} and User.objects.count() == 1
    assert Event.objects.get(type="user.edited").changes["grants"]["after"] == [{"role": "admin", "site": None}]
    assert Event.objects.filter(type="user.signed_in", data__way="single_sign_on").count() == 2


def test_a_user_with_no_mapped_group_is_refused_and_loses_what_they_had(client, sign_in):
    # A site that does not exist gives nothing, and above all not every site.
    refused = sign_in("unmapped", "oslo-ops")
    assert refused.status_code == 403 and "None of your groups" in refused.text
    assert not is_signed_in(client) and not User.objects.exists()

    sign_in("admins")
    client.post("/sign-out/")
    assert sign_in().status_code == 403 and not is_signed_in(client) and roles() == set()
    assert [each.object_id for each in Event.objects.filter(data__cause="no_role").order_by("id")] == ["", "ada"]


def test_no_user_is_taken_over_by_name_or_address(client, sign_in):
    User.objects.filter(pk=make_user("ada", "viewer").pk).update(email="ada@example.com")

    for name in ("ada", "Ada", "admin"):
        assert "belongs to another user" in sign_in("admins", preferred_username=name).text
    assert not is_signed_in(client)

    sign_in("admins", preferred_username="Ada L", email="ada@example.com")
    assert roles("Ada-L") == {("admin", None)} and roles("ada") == {("viewer", None)}
    assert sign_in("ams-ops", subject="2", preferred_username="Ada-L").status_code == 403


def test_an_answer_counts_once_and_only_for_the_browser_and_the_nonce_that_asked(client, visit_provider):
    back, other = visit_provider(client, ["admins"]), Client()
    assert other.get(back).status_code == 400 and not is_signed_in(other)
    assert client.get(visit_provider(client, ["admins"], tampered={"nonce": "another"})).status_code == 400
    assert client.get("/sso/callback/?error=access_denied").status_code == 400
    assert not is_signed_in(client)

    assert [client.get(back).status_code for _ in range(2)] == [302, 400]


def test_the_code_is_redeemed_with_its_pkce_verifier(sign_in, visit_provider, monkeypatch):
    # This provider does not check PKCE itself.
    bodies, send = [], requests.Session.send
    monkeypatch.setattr(
        requests.Session, "send", lambda *args, **more: bodies.append(args[1].body) or send(*args, **more)
    )
    sign_in("admins")

    [redeemed] = [dict(parse_qsl(body)) for body in bodies if "grant_type" in str(body)]
    assert visit_provider.asked["code_challenge_method"] == "S256"
    assert visit_provider.asked["code_challenge"] == create_s256_code_challenge(redeemed["code_verifier"])


def test_groups_may_be_a_nested_claim(configure, sign_in):
    configure(GROUPS_CLAIM="realm_access.roles")
    sign_in("ams-ops", realm_access={"roles": ["admins"]})

    assert roles() == {("admin", None)}


def test_such_a_user_gets_no_way_in_that_outlives_the_provider(client, sign_in):
    sign_in("admins")
    ada = Actor.for_user(User.objects.get())

    with pytest.raises(InvalidInput, match="no password"):
        user_accounts.edit_user(ada, "ada", {"password": "correct horse battery"})
    with pytest.raises(Conflict):
        user_accounts.issue_sign_in_code(SYSTEM, "ada")
    assert user_accounts.create_token(ada, {"name": "ci"})[0].expires_at <= timezone.now() + timedelta(days=30)
    assert "Never" not in client.get("/access/tokens/new/").text


def test_a_provider_that_is_down_or_is_another_issuer_says_so(client, configure, provider):
    for issuer in ("http://127.0.0.1:1", f"{provider}/"):
        configure(ISSUER=issuer)
        assert client.get("/sso/").status_code == 502


@pytest.mark.parametrize(
    "name, value",
    [
        ("ISSUER", "http://login.example.com"),
        ("CLIENT_ID", ""),
        *(("GRANTS", text) for text in ("", "[]", '{"a": "owner"}', '{"a": "admin:"}')),
    ],
)
def test_a_bad_variable_is_named(configure, name, value):
    with pytest.raises(SetupError, match=f"IRONYARD_OIDC_{name}"):
        configure(**{name: value})
