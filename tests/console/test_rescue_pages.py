"""The console and the API for a host that will not boot."""

from uuid import uuid4

import pytest

from inventory.models import Operation
from tests.support.builders import fleet


@pytest.fixture
def host(db):
    return fleet.make_host(state="provisioned", ironic=fleet.make_ironic(), node_uuid=uuid4(), power="on")


def test_a_host_in_rescue_says_so_with_its_address(admin_client, host):
    assert admin_client.get(f"/api/v1/hosts/{host.pk}/").json()["rescue"] is None
    fleet.observe_host(host, node_state="rescue", rescue_address="192.0.2.7")

    shown = admin_client.get(f"/api/v1/hosts/{host.pk}/").json()["rescue"]

    assert shown == {"state": "ready", "user": "rescue", "address": "192.0.2.7"}
    assert "192.0.2.7" in admin_client.get(f"/hosts/{host.pk}/").text
    assert "In rescue" in admin_client.get("/hosts/").text


def test_the_power_dialog_goes_ahead_in_maintenance_only_with_its_box_ticked(admin_client, host):
    fleet.observe_host(host, maintenance=True)
    address, form = f"/hosts/{host.pk}/power/", {"key": "k", "action": "reboot"}

    assert "Turn maintenance off first" in admin_client.post(address, form).text
    assert not Operation.objects.exists()
    admin_client.post(address, form | {"in_maintenance": "on"})
    assert Operation.objects.get().params == {"action": "reboot", "in_maintenance": True}


def test_rule_6_the_dialog_never_shows_an_isos_url_again(admin_client, host):
    address, form = f"/hosts/{host.pk}/boot_once/", {"key": "k", "url": "http://127.0.0.1/a.iso?sig=marker"}

    refused = admin_client.post(address, form | {"device": "setup"})
    accepted = admin_client.post(address, form | {"device": "iso"}, follow=True)

    assert list(refused.context["form"].errors) == ["url"]
    assert Operation.objects.get().secret_params["params"]["url"] == form["url"]
    assert "sig=marker" not in refused.text + accepted.text
