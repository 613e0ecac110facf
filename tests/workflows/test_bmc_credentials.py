"""The Redfish client and the crash-safe change of credentials, against the lab's BMCs with lockout on."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from django.utils import timezone

from inventory.machine.bmc import parse_bmc
from inventory.machine.identity import same_bmc_service
from inventory.machine.passwords import generate_password
from inventory.models import CredentialChange, Event, Host
from inventory.services.hosts import bmc_credentials
from workflows.bmc import credentials
from workflows.bmc.abandoned import settle_abandoned
from workflows.bmc.client import BmcClient
from workflows.bmc.credentials import NeitherHolds, Unsettled, change_credentials
from workflows.bmc.errors import BmcRefused, BmcUnreachable, Unsupported
from workflows.bmc.transport import Transport


class Killed(BaseException):
    pass


class Rig:
    def __init__(self, records, bmcs, timings):
        self.records, self.bmcs, self.timings = records, bmcs, timings
        records.ironic("ams-1")
        self.machine = bmcs.take()
        self.machine.bmc.configure(lockout_threshold=3, requires_etag=True)
        self.host = self.add("a", self.machine.bmc_address)
        self.operation = records.request("maintenance", self.host, on=True)

    def add(self, name, address, **fields):
        login = {"bmc_username": self.machine.bmc_username, "bmc_password": self.machine.bmc_password}
        return self.records.host(name, bmc_address=address, **login | fields)

    def sibling(self, name="b", **fields):
        other = self.bmcs.take()
        self.machine.bmc.configure(also_manages=[other.name])
        return self.add(name, other.bmc_url(through=self.machine), **fields)

    def change(self, **options):
        return change_credentials(Host.objects.get(pk=self.host.pk), self.operation.pk, self.timings, **options)

    def pass_time(self):
        CredentialChange.objects.exclude(in_flight_until=None).update(in_flight_until=timezone.now())
        CredentialChange.objects.exclude(next_check_at=None).update(next_check_at=timezone.now())

    def count(self, kind):
        return len(self.bmcs.log(self.machine, kind))

    @property
    def on_bmc(self):
        return self.machine.bmc.accounts()[self.machine.bmc_username].password

    @property
    def stored(self):
        return Host.objects.get(pk=self.host.pk).bmc_password


@pytest.fixture
def rig(records, bmcs, timings):
    return Rig(records, bmcs, timings)


def test_every_host_of_the_account_gets_the_password_and_no_other_does(rig):
    same, other = rig.sibling(), rig.add("c", f"{rig.machine.bmc_address}-2", bmc_username="someone")

    rig.change()
    rig.change()

    same.refresh_from_db()
    other.refresh_from_db()
    assert rig.stored == same.bmc_password == rig.on_bmc != rig.machine.bmc_password == other.bmc_password
    assert (rig.count("account_write"), rig.count("failed_login")) == (1, 0)
    assert same.generation > same.observed_generation
    assert bmc_credentials.was_replaced(same, "admin", rig.machine.bmc_password)
    assert rig.on_bmc not in str([*CredentialChange.objects.values(), *Event.objects.values()])


def test_rule_3_a_lost_answer_costs_no_failed_login(rig):
    rig.machine.bmc.spoil("lose_reply")

    rig.change(password="Typed-in-1")

    assert rig.stored == rig.on_bmc == "Typed-in-1"
    assert (rig.count("account_write"), rig.count("failed_login")) == (1, 0)


@pytest.mark.parametrize("arrives", [False, True])
def test_rule_3_a_lost_request_is_not_sent_again_and_may_still_arrive(rig, arrives):
    rig.machine.bmc.spoil("swallow")
    for _ in range(4):
        with pytest.raises(Unsettled):
            rig.change()
    if arrives:
        rig.machine.set_bmc_password(CredentialChange.objects.get().password)
    rig.pass_time()

    if arrives:
        rig.change()
    else:
        with pytest.raises(BmcRefused, match="still work"):
            rig.change()

    assert rig.stored == rig.on_bmc and (rig.stored != rig.machine.bmc_password) == arrives
    assert (rig.count("account_write"), rig.count("failed_login")) == (0, 1 + arrives)


KILL_POINTS = [
    (Transport, "write"),
    (BmcClient, "policy"),
    (credentials, "_try_login"),
    (bmc_credentials, "apply_change"),
]


@pytest.mark.parametrize("then", ["resumed", "forgotten"])
@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(("owner", "name"), KILL_POINTS, ids=[name for _, name in KILL_POINTS])
def test_no_kill_leaves_a_password_that_we_lack(rig, monkeypatch, owner, name, after, then):
    sibling, real = rig.sibling(), getattr(owner, name)

    def dying(*args, **options):
        if after:
            real(*args, **options)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, name, dying)
        rig.change()
    rig.pass_time()
    if then == "forgotten":
        rig.records.request("forget", rig.host)
        settle_abandoned(rig.timings)
    elif (name, after) == ("write", False):
        with pytest.raises(BmcRefused):
            rig.change()
    else:
        rig.change()

    sibling.refresh_from_db()
    assert sibling.bmc_password == rig.on_bmc
    assert not bmc_credentials.pending_change(sibling)
    assert rig.count("account_write") <= 1 and rig.count("failed_login") <= 1


def test_when_neither_password_works_both_are_kept_and_logins_wait_for_the_lockout(rig):
    rig.machine.bmc.spoil("swallow")
    with pytest.raises(Unsettled):
        rig.change()
    rig.machine.set_bmc_password("changed by hand")
    rig.pass_time()

    for _ in range(5):
        with pytest.raises(Unsettled, match="may be locked"):
            rig.change()

    assert not rig.machine.bmc.accounts()["admin"].locked
    for _ in range(credentials.MAX_FAILED_LOGINS):
        rig.pass_time()
        with pytest.raises((Unsettled, NeitherHolds)):
            rig.change()
    with pytest.raises(NeitherHolds):
        rig.change()
    assert bmc_credentials.pending_change(rig.host).password and rig.stored == rig.machine.bmc_password


def test_a_bmc_that_refuses_a_login_with_403_is_not_asked_until_it_locks(rig):
    rig.machine.bmc.spoil("swallow")
    system = rig.machine.system_path

    with pytest.raises(Unsettled):
        rig.change(before_send=lambda: rig.machine.bmc.spoil(403, method="GET", path=system))
    change = CredentialChange.objects.get()

    assert change.tries_old and change.next_check_at == change.in_flight_until
    assert rig.count("failed_login") == 0


def test_rule_10_no_password_is_sent_that_no_login_could_verify(rig):
    rig.machine.bmc.spoil(404, method="GET", path=rig.machine.system_path, times=9)

    with pytest.raises(BmcRefused, match="HTTP 404"):
        rig.change()

    assert rig.stored == rig.on_bmc and not CredentialChange.objects.exists()


def test_one_account_has_one_change_at_a_time(rig):
    sibling = rig.sibling()
    second = rig.records.request("maintenance", sibling, on=True)

    def meanwhile():
        with pytest.raises(Unsettled, match="Waiting for the change that a is making"):
            change_credentials(sibling, second.pk, rig.timings)

    rig.change(before_send=meanwhile)

    # This reading of the sibling has the old password, which must not be tried.
    with pytest.raises(Unsettled):
        change_credentials(sibling, second.pk, rig.timings)
    assert (rig.count("account_write"), rig.count("failed_login")) == (1, 0)


@pytest.mark.parametrize("slots", [False, True])
def test_a_host_can_switch_to_a_new_account(rig, slots):
    rig.machine.bmc.configure(account_slots=slots)

    rig.change(username="second")

    host, accounts = Host.objects.get(pk=rig.host.pk), rig.machine.bmc.accounts()
    assert (host.bmc_username, host.bmc_password) == ("second", accounts["second"].password)
    assert (accounts["second"].role, rig.on_bmc) == ("Administrator", rig.machine.bmc_password)
    with BmcClient(host) as client:
        client.set_enabled(client.account("admin"), False)
        assert not rig.machine.bmc.accounts()["admin"].enabled
        client.delete_account(client.account("admin"))
    assert list(rig.machine.bmc.accounts()) == ["second"]


def test_rule_10_what_the_bmc_cannot_do_is_refused_with_nothing_sent(rig):
    rig.machine.bmc.configure(max_password_length=12)
    with pytest.raises(BmcRefused, match="at most 12"):
        rig.change(password="Thirteen-long")
    rig.machine.bmc.configure(account_service=False)
    with pytest.raises(Unsupported, match="no Redfish account service"):
        rig.change()

    assert not CredentialChange.objects.exists() and rig.count("account_write") == 0


def test_a_refused_change_is_reported_in_the_bmcs_words(rig):
    rig.machine.bmc.spoil(400)

    with pytest.raises(BmcRefused, match=r"HTTP 400.*still work"):
        rig.change()

    assert rig.stored == rig.on_bmc and rig.count("failed_login") == 0


def test_generated_passwords_fit_the_bmcs_limits():
    assert [len(generate_password(*limits)) for limits in [(0, 0), (8, 12), (20, 40)]] == [16, 12, 20]
    assert len({generate_password() for _ in range(50)}) == 50


def test_two_paths_of_a_gateway_are_two_bmcs():
    one, other = (parse_bmc(f"redfish://gateway/{name}/redfish/v1/Systems/1") for name in "ab")
    assert not same_bmc_service(one, other)


@pytest.fixture
def canned(records):
    """Give a client of a server that answers each path with a document, or with a redirect if it is a string."""
    pages, asked = {"/redfish/v1/": {"Links": {"Sessions": {"@odata.id": "/s"}}}}, []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.command, self.headers["Host"].partition(":")[0], self.path))
            page = pages[self.path]
            self.send_response(302 if isinstance(page, str) else 200)
            self.send_header("Location", str(page))
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

        do_DELETE = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        records.ironic("ams-1")
        with BmcClient(records.host(bmc_address=f"redfish+http://127.0.0.1:{server.server_port}")) as client:
            yield client, pages, asked, server.server_port
        server.shutdown()


def test_every_page_of_sessions_is_read_and_one_that_stays_is_an_error(canned):
    client, pages, asked, _ = canned
    pages |= {"/s": "/s/", "/s/": {"Members": [{"@odata.id": "/1"}], "Members@odata.nextLink": "/s?p=2"}}
    pages |= {"/s?p=2": {"Members": [{"@odata.id": "/2"}]}, "/1": {"UserName": "other"}, "/2": {"UserName": "u"}}

    with pytest.raises(BmcRefused, match="would not end 1"):
        client.end_sessions("u")

    assert [path for method, _, path in asked if method == "DELETE"] == ["/2"]


def test_rule_6_no_link_or_redirect_to_another_host_is_followed(canned):
    client, pages, asked, port = canned
    elsewhere = f"http://localhost:{port}/1"

    for page in (elsewhere, {"Members": [{"@odata.id": elsewhere}]}):
        pages["/s"] = page
        with pytest.raises(BmcRefused, match="another address"):
            client.sessions()

    assert {host for _, host, _ in asked} == {"127.0.0.1"}


def test_the_hosts_tls_setting_is_followed(rig):
    rig.host.bmc_address = rig.machine.redfish_address(tls=True).replace("https", "redfish") + rig.machine.system_path
    with BmcClient(rig.host) as client, pytest.raises(BmcUnreachable, match="TLS"):
        client.check_login()

    rig.host.bmc_verify_tls = False
    with BmcClient(rig.host) as client:
        client.check_login()
