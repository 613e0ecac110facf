import pytest

from inventory.models import Site
from inventory.serializers.rollout_options import http_check_shown
from tests.support.builders.waves import serving, wave_of
from tests.support.receiver import Receiver
from tests.support.site_proxy import SiteProxy
from workflows.rollouts.http_check import check_http

PATIENT = 120


@pytest.fixture
def server():
    with Receiver() as receiver:
        yield receiver


@pytest.mark.parametrize(
    ("wanted", "status", "result"),
    [({}, 200, "passed"), ({}, 503, "failed"), ({}, 302, "failed"), ({"status": 401}, 401, "passed")],
)
def test_the_check_goes_by_the_status_follows_no_redirect_and_shows_no_token(records, server, wanted, status, result):
    asked = {"url": f"{server.url}/healthz?token=marker"} | wanted
    wave = wave_of(serving(records, "a"), http_check=asked)
    server.statuses = [status]

    check = check_http(wave, PATIENT)

    assert (check["result"], len(server.messages)) == (result, 1)
    assert f"HTTP {status}" in check["detail"]
    assert "marker" not in f"{check} {http_check_shown(asked)}"


def test_a_server_that_trickles_its_answer_fails_in_time(records, server):
    wave = wave_of(serving(records, "a"), http_check={"url": f"{server.url}/trickle"})

    assert "did not answer within 0.2 s" in check_http(wave, 0.2)["detail"]


def test_the_check_goes_through_the_proxy_of_the_site_and_waits_while_that_is_down(records, server):
    wave = wave_of(serving(records, "a"), http_check={"url": server.url})
    with SiteProxy("socks5") as proxy:
        site = Site.objects.get(name="ams")
        site.proxy = proxy.url
        site.save()

        assert check_http(wave, PATIENT)["result"] == "passed"
        assert len(proxy.asked) == 1
        proxy.fault = "closed"
        assert (check_http(wave, PATIENT)["result"], len(server.messages)) == ("waiting", 1)


def test_a_rollout_with_no_check_reads_not_checked(records):
    assert check_http(wave_of(serving(records, "a")))["result"] == "not_checked"
