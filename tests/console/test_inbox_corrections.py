"""Putting right what went wrong in the inbox."""

import pytest

from inventory.models import FormerHost, Host, Tombstone
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records
from tests.support.builders import fleet
from tests.support.builders.by_hand import fresh
from tests.support.builders.discovered import found
from tests.support.web.clients import problem
from tests.support.web.pages import previewed

CREDENTIAL = {"bmc_username": "root", "bmc_password": "marker-password"}


@pytest.fixture
def machines(db):
    ironic = fleet.make_ironic()
    ids = [str(found(ironic, number).pk) for number in (1, 2)]
    return host_records.set_credentials(SYSTEM, CREDENTIAL | {"hosts": ids, "bmc_address": "redfish://{bmc_ip}:8433"})


def test_a_machine_that_failed_to_enroll_can_be_ignored(admin_client, machines):
    host = machines[0]
    enrolling = fleet.ask("enroll", host)
    assert "is busy with enroll" in admin_client.get(f"/inbox/ignore/?host={host.pk}").text
    fleet.observe_host(host, managed=True)
    fleet.fail_at(enrolling, "verify")

    page = admin_client.get(f"/inbox/ignore/?host={host.pk}").text
    admin_client.post("/inbox/ignore/", {"key": "k", "hosts": str(host.pk)})

    assert "Ignore 1 machine" in page and "is deleted from Ironic" in page
    assert FormerHost.objects.get(ignored=True).pk == host.pk and not Host.objects.filter(pk=host.pk).exists()
    assert Tombstone.objects.get().node_uuid == host.node_uuid
    assert found(host.ironic, 1) is None


def test_a_mistyped_address_template_is_corrected_in_bulk(admin_client, machines):
    address = "/hosts/bulk/credentials/"
    page = admin_client.get(f"{address}?matching=").text
    assert "Address template" in page and "redfish://192.0.2.2:8433" in page

    form = previewed(admin_client, "credentials") | CREDENTIAL
    form |= {"bmc_address": "redfish://{bmc_ip}:8443", "replace_addresses": "on"}
    assert admin_client.post(address, form).status_code == 409
    preview = admin_client.post(f"{address}?preview", form)
    admin_client.post(address, form | {"shown_addresses": preview.context["digest"]})

    assert "redfish://192.0.2.2:8443" in preview.text
    assert [fresh(host).bmc_address for host in machines] == ["redfish://192.0.2.1:8443", "redfish://192.0.2.2:8443"]


def test_rule_1_a_template_never_replaces_an_address_that_works(api, machines):
    fleet.observe_host(machines[1], state="provisioned", managed=True)
    request = CREDENTIAL | {"hosts": [str(host.pk) for host in machines], "replace_addresses": True}

    assert "bmc_address" in problem(api.post("/api/v1/hosts/credentials/", request, format="json"), 400)["errors"]
    api.post("/api/v1/hosts/credentials/", request | {"bmc_address": "redfish://{bmc_ip}"}, format="json")

    assert [fresh(host).bmc_address for host in machines] == ["redfish://192.0.2.1", "redfish://192.0.2.2:8433"]
