"""When a host's logs are read, and how they are stored and shown."""

from uuid import uuid4

import pytest

from inventory.base.errors import Conflict, IronyardError
from inventory.machine.log_entries import reported_entry
from inventory.models import Host, HostLog, Ironic
from inventory.policy.access import SYSTEM
from inventory.services.hosts import logs
from tests.support.builders import fleet

BMC = {"bmc_address": "redfish://[2001:db8::7]:8443/redfish/v1/Systems/1", "bmc_password": "marker-password"}


@pytest.fixture
def host(db):
    return fleet.make_host(
        given=BMC, state="available", ironic=fleet.make_ironic(), node_uuid=uuid4(), bmc_edited=False
    )


def due(delay=0):
    return sorted(logs.due_logs(delay).values_list("source", flat=True))


def read(host, source, messages=None, error=None):
    entries = messages and [reported_entry("2026-01-02T03:04:05+01:00", "ERROR", each, "ams-1") for each in messages]
    logs.record_reading(host, logs.claim_first(logs.due_logs(0).filter(source=source)), entries, error)


def test_entries_are_bounded_text_without_secrets_and_outlast_a_failed_reading(host, admin_client):
    page, api = f"/hosts/{host.pk}/", f"/api/v1/hosts/{host.pk}/logs/"
    assert admin_client.get(page).text.count("Not read</span>") >= 2
    said = ["<b>\0x</b> marker-password", "GET http://me:marker@files/a.img?sig=marker failed", *["x" * 5000] * 200]
    logs.request_logs(SYSTEM, host.pk)
    read(host, "ironic", said)
    logs.request_logs(SYSTEM, host.pk)
    read(host, "ironic", error=IronyardError("It timed out.", code="ironic_unavailable"))

    history = logs.logs_of(host).node_history
    assert (len(history.entries), history.error_code, history.requested_at) == (100, "ironic_unavailable", None)
    assert history.entries[1]["message"] == "GET http://******@files/a.img?****** failed"
    assert history.entries[0]["time"] == "2026-01-02T02:04:05+00:00" and len(history.entries[2]["message"]) <= 1000
    for address in (page, f"{page}logs/"):
        shown = admin_client.get(address).text
        assert "&lt;b&gt;x&lt;/b&gt; ******" in shown and "It timed out." in shown and "marker" not in shown
        assert 'href="https://[2001:db8::7]:8443/"' in shown
    assert admin_client.get(api).json()["node_history"]["entries"] == history.entries


def test_rule_6_an_entry_that_quotes_a_rescue_password_is_masked(host):
    Host.objects.filter(pk=host.pk).update(state="provisioned")
    Ironic.objects.update(drivers={"redfish": {"rescue": ["agent"]}})
    fleet.ask("rescue", host, password="open sesame")
    logs.request_logs(SYSTEM, host.pk)

    read(host, "ironic", ["Could not set open sesame."])

    assert logs.logs_of(host).node_history.entries[0]["message"] == "Could not set ******."


def test_a_failed_operation_asks_for_the_logs_but_tries_no_doubtful_login(host):
    fleet.fail_at(fleet.ask("inspect", host), "inspect")
    assert (due(), due(delay=60)) == (["bmc", "ironic"], [])

    HostLog.objects.all().delete()
    Host.objects.filter(pk=host.pk).update(bmc_edited=True)
    fleet.fail_at(fleet.ask("inspect", host), "inspect")
    assert due() == ["ironic"]


def test_a_claim_hides_a_log_until_it_ends_and_a_later_request_is_not_lost(host):
    logs.request_logs(SYSTEM, host.pk)
    claimed = logs.claim_first(logs.due_logs(0).filter(source="bmc"))
    logs.request_logs(SYSTEM, host.pk)
    assert due() == ["ironic"]

    logs.record_reading(host, claimed, [], None)

    assert due() == ["bmc", "ironic"]


def test_a_host_with_no_log_to_read_says_why(db):
    host = fleet.make_host(given={"bmc_address": "ipmi://192.0.2.7"})

    with pytest.raises(Conflict, match=r"no node.*IPMI"):
        logs.request_logs(SYSTEM, host.pk)

    shown = logs.logs_of(host)
    assert (shown.console_url, shown.event_log.error_code) == ("https://192.0.2.7/", "bmc_unsupported")
