"""Networks and hosts' interfaces through the REST API."""

import io
import zipfile

import pytest

from inventory.models import Event
from inventory.services.backup.backups import write_backup
from tests.support.builders.networked import addressed_host, network, nic

PROD = "/api/v1/networks/prod/"


def test_a_network_and_a_host_can_be_sent_back_as_they_were_read(api, records):
    asked = {"name": "prod", "site": "ams", "cidr": "192.0.2.0/24", "range": "192.0.2.9-192.0.2.10", "vlan": 7}
    assert api.post("/api/v1/networks/", asked, format="json").status_code == 201
    host = api.post("/api/v1/hosts/", {"name": "h", "site": "ams", "interfaces": nic("prod")}, format="json").json()
    prod = api.get(PROD).json()

    assert host["interfaces"][0]["addresses"] == [{"network": "prod", "address": "192.0.2.9/24"}]
    assert prod == asked | {"failure_domain": None, "gateway": None, "dns": [], "used": 1, "free": 1}
    assert api.patch(PROD, prod, format="json").json() == prod
    assert api.patch(f"/api/v1/hosts/{host['id']}/", host, format="json").json() == host
    assert not Event.objects.filter(type__endswith=".edited").exists()
    assert api.delete(PROD).status_code == 409


def test_addresses_are_listed_in_numeric_order_and_a_held_one_can_be_released(api, records):
    network(range="192.0.2.9-192.0.2.10")
    addressed_host(records, "h", "prod", "prod", state="provisioned")
    api.patch("/api/v1/hosts/h/", {"interfaces": nic("prod")}, format="json")

    first = api.get(f"{PROD}addresses/?limit=1").json()
    listed = first["results"] + api.get(first["next"]).json()["results"]
    assert [(row["ip"], row["held"]) for row in listed] == [("192.0.2.9", False), ("192.0.2.10", True)]

    assert api.post("/api/v1/hosts/h/release-addresses/").status_code == 200
    assert api.get("/api/v1/hosts/h/addresses/").json()["results"] == listed[:1]
    assert Event.objects.latest("pk").changes == {"held_addresses": {"before": ["192.0.2.10"], "after": []}}


@pytest.mark.django_db(transaction=True)
def test_a_backup_holds_networks_and_addresses(records):
    network()
    addressed_host(records, "h", "prod")

    write_backup(file := io.BytesIO(), {})

    tables = {name: zipfile.ZipFile(file).read(f"tables/inventory_{name}") for name in ("network", "address", "host")}
    assert b"192.0.2.0/24" in tables["network"] and b"192.0.2.1" in tables["address"]
    assert b"192.0.2.1/24" in tables["host"]
