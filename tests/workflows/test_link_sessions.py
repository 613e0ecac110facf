"""A site's session sends everything through its proxy, and knows whether a failed request was sent."""

import pytest
import requests

from deploy.lab.loopback import choose_port
from inventory.models import Site
from tests.support.client_tls import Authority, DemandingServer
from tests.support.site_proxy import PASSWORD, SITE_NAME, SiteProxy, tinyproxy
from tests.workflows.mirror import running_mirror
from workflows.links.errors import Forbidden, LinkDown, Unreachable, causes_of, certainly_not_sent
from workflows.links.link import Link
from workflows.links.sessions import session_for

AUTHORITY = Authority()


@pytest.fixture
def server():
    with running_mirror() as mirror:
        mirror.put("file", b"content")
        yield mirror


def get(proxy_url, url, timeout=30, **options):
    with session_for(Site(name="ams", proxy=proxy_url)) as session:
        return session.get(url, timeout=timeout, **options)


def failure(proxy_url, url, **options):
    with pytest.raises(requests.RequestException) as caught:
        get(proxy_url, url, **options)
    assert PASSWORD not in repr(causes_of(caught.value))
    return caught.value


@pytest.mark.parametrize("scheme", ["http", "socks5", "socks5h"])
def test_names_are_resolved_at_the_site_and_the_environment_changes_nothing(scheme, server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{choose_port(())}")
    server.put("moved", status=302, headers={"Location": server.url("file")})
    with SiteProxy(scheme, password=PASSWORD) as proxy:
        assert get(proxy.url, f"http://{SITE_NAME}:{server.server_port}/moved").content == b"content"
    assert proxy.asked == [(SITE_NAME, server.server_port), ("127.0.0.1", server.server_port)]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("fault", ["closed", "silent"])
def test_rule_3_a_proxy_that_accepts_and_does_not_answer_is_a_link_that_is_down(scheme, fault, server, monkeypatch):
    monkeypatch.setattr("workflows.links.link.PROBE_TIMEOUT", 0.1)
    with SiteProxy(scheme, password=PASSWORD) as proxy:
        proxy.fault = fault
        error = failure(proxy.url, server.url("file"), timeout=0.1)
    assert isinstance(error, LinkDown) and certainly_not_sent(error) and not server.asked


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_rule_3_a_dead_proxy_is_never_bypassed(scheme, server):
    error = failure(f"{scheme}://me:{PASSWORD}@127.0.0.1:{choose_port(())}", server.url("file"))
    assert str(error) == "the link to the site is down (the proxy of ams cannot be reached: Connection refused)"
    assert certainly_not_sent(error) and not server.asked


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_wrong_password_is_named(scheme, server):
    with SiteProxy(scheme, password="other") as proxy:
        error = failure(proxy.url.replace("other", PASSWORD), server.url("file"))
    assert isinstance(error, LinkDown) and "refuses our credentials" in str(error)


@pytest.mark.parametrize(
    ("scheme", "fault", "kind"),
    [
        *(("http", status, Unreachable) for status in (502, 503, 504, "unanswered")),
        *(("http", status, Forbidden) for status in (403, 404)),
        *(("socks5", code, Unreachable) for code in (4, 5, "unanswered")),
        ("socks5", 2, Forbidden),
    ],
)
def test_rule_3_the_proxys_own_answer_is_never_taken_for_the_servers(scheme, fault, kind, server):
    with SiteProxy(scheme) as proxy:
        proxy.fault = fault
        error = failure(proxy.url, server.url("file"), timeout=0.1 if fault == "unanswered" else 30)
    assert type(error) is kind and certainly_not_sent(error)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_rule_3_a_break_after_the_tunnel_opened_may_have_acted(scheme, server):
    with SiteProxy(scheme) as proxy:
        url = server.answer("act", lambda request: setattr(proxy, "fault", "closed"))
        try:
            get(f"http://127.0.0.1:{choose_port(())}", url)
        except LinkDown:
            # An earlier failure that is being handled says nothing about this request.
            error = failure(proxy.url, url)
    assert server.asked == ["/act"] and not certainly_not_sent(error)


def test_a_name_that_socks_cannot_carry_is_unreachable():
    with SiteProxy("socks5") as proxy:
        assert type(failure(proxy.url, "http://server..invalid")) is Unreachable


def test_tls_is_end_to_end_and_an_https_proxy_is_verified(tmp_path, monkeypatch):
    of_proxy = Authority("Proxy CA")
    files = {
        "proxy": "".join(of_proxy.issue()),
        "proxy-ca": of_proxy.certificate,
        "ca": AUTHORITY.certificate,
        "client": "".join(AUTHORITY.issue("centre")),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    tls = {"verify": str(tmp_path / "ca"), "cert": str(tmp_path / "client")}
    with DemandingServer(AUTHORITY, tmp_path) as server, SiteProxy("https", certificate=tmp_path / "proxy") as proxy:
        error = failure(proxy.url, server.url, **tls)
        assert isinstance(error, LinkDown) and "not trusted" in str(error) and not proxy.asked

        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "proxy-ca"))
        assert get(proxy.url, server.url, **tls).ok
        wrong_ca = failure(proxy.url, server.url, cert=tls["cert"])
        wrong_name = failure(proxy.url, server.url.replace("127.0.0.1", SITE_NAME), **tls)
    for error in (wrong_ca, wrong_name):
        assert isinstance(error, requests.exceptions.SSLError) and certainly_not_sent(error)
    assert [name for name, _ in server.callers] == ["centre"]


def test_tinyproxy(subprocesses, server, tmp_path):
    dead, unlisted = choose_port(()), choose_port(())
    with tinyproxy(tmp_path, server.server_port, dead) as url:
        assert get(url, server.url("file")).content == b"content"
        assert get(url, server.url("missing")).status_code == 404
        assert type(failure(url, f"http://127.0.0.1:{dead}")) is Unreachable
        assert type(failure(url, f"http://127.0.0.1:{unlisted}")) is Forbidden
        assert "refuses our credentials" in str(failure(url.replace(PASSWORD, "wrong"), server.url("file")))
        Link(Site(name="ams", proxy=url)).probe()
    assert type(failure(url, server.url("file"))) is LinkDown
