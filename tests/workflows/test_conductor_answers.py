"""How Ironic's answers about its conductors are read, and what the observer asks about them."""

import socket
from types import SimpleNamespace

import pytest
import requests
from keystoneauth1 import exceptions, session

from inventory.models import Ironic
from tests.support.builders.records import DRIVERS
from tests.support.proxy import ironic_error
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Busy, Unavailable, error_of_reply
from workflows.observer import sweep


def refused_connection(path):
    """What keystoneauth, which is Ironic's JSON-RPC client, says of a port that nothing listens on."""
    direct = requests.Session()
    direct.trust_env = False
    with socket.socket() as unused, pytest.raises(exceptions.ConnectFailure) as failure:
        unused.bind(("127.0.0.1", 0))
        session.Session(session=direct).post(f"http://127.0.0.1:{unused.getsockname()[1]}{path}")
    return str(failure.value)


def error_of(method, words):
    reply = requests.Response()
    reply.status_code, reply._content = ironic_error(500, words)
    reply.request = SimpleNamespace(method=method)
    return error_of_reply("ams-1", reply)


def test_a_call_that_never_reached_its_conductor_may_be_sent_again():
    error = error_of("PUT", refused_connection(""))

    assert (type(error), error.may_have_acted) == (Busy, False)
    assert "cannot reach its conductor 127.0.0.1:" in str(error)


def test_rule_3_any_other_lost_connection_may_have_acted():
    broken = "Unable to establish connection to http://one:8089: ('Connection aborted.', RemoteDisconnected())"
    for error in (
        error_of("PUT", broken),
        error_of("PUT", refused_connection("/v2.0/ports")),
        error_of("PUT", f"Failed to power on: {refused_connection('')}"),
        error_of("GET", refused_connection("")),
    ):
        assert (type(error), error.may_have_acted) == (Unavailable, True)


def test_a_conductor_that_never_heartbeats_is_alive_while_it_offers_drivers(records, monkeypatch):
    replies = {
        "/v1/conductors": {"conductors": [{"hostname": name, "alive": False} for name in ("on-sqlite", "dead")]},
        "/v1/drivers": {"drivers": [{"name": "redfish", "hosts": ["on-sqlite"]}]},
    }
    monkeypatch.setattr(IronicClient, "get", lambda self, path, **query: replies[path])

    assert [each["alive"] for each in IronicClient(records.ironic("ams-1")).conductors()] == [True, False]


def test_sweeps_read_whole_records_after_a_conductor_has_gone(records, monkeypatch):
    ironic, sweeper, asked = records.ironic("ams-1"), sweep.Sweeper(), []
    conductors = [{"hostname": name, "alive": True} for name in ("one", "two")]
    monkeypatch.setattr(IronicClient, "negotiate", lambda self: "1.96")
    monkeypatch.setattr(IronicClient, "drivers", lambda self: DRIVERS)
    monkeypatch.setattr(IronicClient, "conductors", lambda self: conductors)
    monkeypatch.setattr(IronicClient, "nodes", lambda self, fields=None, **filters: asked.append(fields) or {})
    monkeypatch.setattr(sweep, "polls_per_whole_reading", lambda nodes: 100)

    for alive in (True, True, False, False, False):
        conductors[0]["alive"] = alive
        sweeper.sweep(Ironic.objects.get(pk=ironic.pk))

    assert [fields is None for fields in asked] == [True, False, False, True, True]
