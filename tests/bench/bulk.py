"""Loads `fake-hardware` nodes straight into an Ironic's database. Through its API, 10,000 would take an hour."""

import json

from django.db import connection

from inventory.nodes.node_fields import STAMP
from tests.bench.baselines.ironic import PlainIronic
from tests.bench.site_names import site_number, uuid_of
from workflows.ironic.node_settings import stamp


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


def add_nodes(real, pattern, hosts):
    with real.database() as database:
        for host in hosts:
            _insert_node(database, pattern, host)


def settle_database():
    """What autovacuum would do within minutes, and otherwise in the middle of a measurement."""
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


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
    port_uuid = uuid_of("port", site_number(host.name), host.name.partition("-")[2])
    insert("ports", port | {"uuid": str(port_uuid), "node_id": node_id, "address": host.boot_mac})
