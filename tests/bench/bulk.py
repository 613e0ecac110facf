"""Loads managed `fake-hardware` hosts straight into the databases. Through the APIs, 10,000 would take an hour."""

import json
import uuid

from django.db import connection, transaction
from django.utils import timezone

from deploy.lab.hardware import Hardware
from deploy.lab.plan import MachinePlan
from inventory.machine.hardware import normal_hardware
from inventory.models import FailureDomain, Host, Ironic
from inventory.nodes.node_fields import STAMP
from tests.bench.baselines.ironic import PlainIronic
from workflows.ironic.node_settings import stamp

HOSTS_A_RACK = 25
# Of every ten hosts: the state, the node's, and the power.
MIX = (
    7 * [("provisioned", "active", "on")]
    + 2 * [("available", "available", "off")]
    + [("enrolled", "manageable", "off")]
)


def pattern_rows(real):
    """The rows that Ironic itself writes for a running node and its port."""
    plain = PlainIronic(real.url)
    node = plain.write("POST", "nodes", {"driver": "fake-hardware", "deploy_interface": "fake"})["uuid"]
    plain.write("POST", "ports", {"node_uuid": node, "address": "52:00:00:00:00:01"})
    plain.transition(node, "manage", "manageable")
    plain.transition(node, "adopt", "active")
    with real.database() as database:
        rows = [dict(database.execute(f"SELECT * FROM {table}").fetchone()) for table in ("nodes", "ports")]
    plain.write("PUT", f"nodes/{node}/maintenance", {})
    plain.write("DELETE", f"nodes/{node}")
    return [row | {"id": None} for row in rows]


def load(real, pattern, numbers):
    ironic = Ironic.objects.select_related("site").get(name=real.name)
    racks = {
        rack: FailureDomain.objects.get_or_create(site=ironic.site, name=f"rack-{rack:02}")[0]
        for rack in {number // HOSTS_A_RACK for number in numbers}
    }
    hosts = [_host(ironic, racks[number // HOSTS_A_RACK], number) for number in numbers]
    with transaction.atomic(), real.database() as database:
        for host in Host.objects.bulk_create(hosts, batch_size=200):
            _insert_node(database, pattern, host)


def settle_database():
    """What autovacuum would do within minutes, and otherwise in the middle of a measurement."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _host(ironic, rack, number):
    name = f"{ironic.site.name}-r{number // HOSTS_A_RACK:02}-{number % HOSTS_A_RACK:02}"
    machine = Hardware(MachinePlan(name, ironic.site.name, rack.name))
    state, node_state, power = MIX[number % len(MIX)]
    return Host(
        name=name,
        site=ironic.site,
        failure_domain=rack,
        ironic=ironic,
        node_uuid=uuid.uuid4(),
        epoch=1,
        last_epoch=1,
        node_has_password=False,
        state=state,
        node_state=node_state,
        power=power,
        boot_mac=machine.boot_mac,
        macs=machine.macs,
        serial=machine.serial,
        hardware=normal_hardware({"inventory": machine.inventory("uefi", True)}),
        inspected_at=timezone.now(),
    )


def _insert_node(database, pattern, host):
    def insert(table, row):
        columns, blanks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
        return database.execute(f"INSERT INTO {table} ({columns}) VALUES ({blanks})", list(row.values())).lastrowid

    node, port = pattern
    own = {
        "uuid": str(host.node_uuid),
        "name": host.name,
        "provision_state": host.node_state,
        "power_state": f"power {host.power}",
        "reservation": None,
        "properties": json.dumps({"cpu_arch": "x86_64", "serial": host.serial}),
        "extra": json.dumps({STAMP: stamp(host, host.ironic, host.epoch, [])}),
    }
    node_id = insert("nodes", node | own)
    insert("ports", port | {"uuid": str(uuid.uuid4()), "node_id": node_id, "address": host.boot_mac})
