"""How failures to reach an Ironic are named."""

import pytest

from inventory.models import Ironic, Site
from tests.support.proxy import Proxy
from workflows.ironic.errors import KeystoneUnavailable, Unavailable
from workflows.ironic.transport import Transport


def error_when(answer):
    server = Proxy("")
    server.meddle = lambda call: answer
    try:
        with pytest.raises(Unavailable) as raised:
            Transport(Ironic(name="ams-1", site=Site(), url=server.url)).call("GET", "/v1/", version=None, timeout=10)
    finally:
        server.close()
    return raised.value


def test_rule_9_an_ironic_that_cannot_validate_our_token_is_told_from_one_that_is_gone():
    body = b'{"error": {"code": 503, "message": "The Keystone service is temporarily unavailable."}}'

    assert isinstance(error_when((503, body)), KeystoneUnavailable)
    assert not isinstance(error_when((503, b"No server is available.")), KeystoneUnavailable)


def test_a_server_that_hangs_up_on_plain_http_gets_a_hint_at_https():
    assert "must begin with https://" in str(error_when("swallow"))
