"""What the client makes of Ironic's listings and of a node's history."""

import json
from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import pytest

from inventory.models import Ironic, Site
from tests.support.proxy import Proxy, ironic_error
from workflows.ironic import client as client_module
from workflows.ironic.client import IronicClient
from workflows.ironic.errors import Refused


@pytest.fixture
def server():
    running = Proxy("")
    yield running
    running.close()


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr(client_module, "PAGE_SIZE", 3)
    return IronicClient(Ironic(pk=0, name="ams-1", site=Site(), url=server.url))


def ports_as_ironic_pages_them(ports, orphans=(), deleted_once_listed=()):
    """Ironic drops the ports of a node that has just been deleted from a page, and gives a short page no `next`."""

    def answer(call):
        marker = parse_qs(urlsplit(call.path).query).get("marker", [None])[0]
        if marker in deleted_once_listed:
            return ironic_error(404, f"Port {marker} could not be found.")
        rest = ports[ports.index(marker) + 1 :] if marker else ports
        rest = [port for port in rest if not (marker and port in deleted_once_listed)]
        page = [{"uuid": port} for port in rest[:3] if port not in orphans]
        return 200, json.dumps({"ports": page} | ({"next": "more"} if len(page) == 3 else {})).encode()

    return answer


def test_rule_4_a_page_that_a_deleted_node_left_short_does_not_end_the_listing(server, client):
    server.meddle = ports_as_ironic_pages_them(list("abcdefg"), orphans="b")

    assert [port["uuid"] for port in client.list_all("ports", "uuid")] == list("acdefg")


@pytest.mark.parametrize(("deleted", "left"), [("c", "abdefg"), ("g", "abcdef"), ("bcg", "adef")])
def test_a_listing_goes_on_when_the_last_item_of_a_page_has_been_deleted(server, client, deleted, left):
    server.meddle = ports_as_ironic_pages_them(list("abcdefg"), deleted_once_listed=list(deleted))

    assert [port["uuid"] for port in client.list_all("ports", "uuid")] == list(left)


def test_the_ports_of_one_node_cost_one_call_and_a_missing_node_is_an_error(server, client):
    server.meddle = ports_as_ironic_pages_them(list("ab"))
    assert (len(client.list_all("ports", "uuid", node="n")), len(server.calls)) == (2, 1)

    server.meddle = lambda call: ironic_error(404, "Node n could not be found.")
    with pytest.raises(Refused):
        client.list_all("ports", "uuid", node="n")


@pytest.mark.parametrize(("seconds", "cause"), [(60, ""), (3600.5, "this deployment's")])
def test_rule_9_an_error_from_before_the_step_is_not_its_cause(server, client, seconds, cause):
    """The times are by Ironic's clock, which is years from ours, and in the whole seconds that MariaDB keeps."""
    history = [
        {"severity": "ERROR", "created_at": "2020-01-01T10:00:00+00:00", "event": "last week's"},
        {"severity": "ERROR", "created_at": "2020-01-08T09:00:00+00:00", "event": "this deployment's"},
    ]
    server.meddle = lambda call: (200, json.dumps({"history": history}).encode())
    node = {"uuid": "n", "last_error": None, "updated_at": "2020-01-08T10:00:01+00:00"}

    assert client.last_error(node, within=timedelta(seconds=seconds)) == cause
