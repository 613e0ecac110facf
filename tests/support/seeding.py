"""Puts hosts and their real nodes straight into a state, for tests about what comes after. It is far quicker than
the workflows, which have tests of their own.

Ironic builds the first node of each sort. Later ones are copies of the rows that it wrote for that node.
"""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor

from django.db import transaction
from django.utils import timezone

from inventory.base.connections import borrowed_connection
from inventory.models import Operation
from inventory.nodes.node_fields import observed_fields
from inventory.policy.access import SYSTEM
from inventory.services.hosts import host_records, ownership
from inventory.services.hosts.snapshots import store_snapshot
from tests.support.waiting import wait_for
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.errors import Busy
from workflows.ironic.node_copy import adoption_instance_info
from workflows.ironic.node_settings import ensure_boot_port, new_node, push_settings

_recordings = {}


def seed(made, ironic, state, real=None, sort=None):
    """`sort` names all that sets these hosts apart from others, and allows copying in `real`, the lab's Ironic."""
    if sort is None or real.conductors:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(borrowed_connection()(lambda host: _seed(host.pk, ironic, state)), made))
    else:
        for host in made:
            _seed(host.pk, ironic, state, real, sort)


def _seed(host_id, ironic, state, real=None, sort=None):
    with transaction.atomic():
        host = host_records.lock_host(host_id)
        ownership.assign(host, ironic, "")
        # While a host has an operation, the observer draws no conclusions about its node.
        host.operation = Operation.objects.create(kind="enroll", state="succeeded", expires_at=timezone.now())
        host_records.save_host(SYSTEM, host)
    client = IronicClient(ironic)
    document = new_node(host, ironic, host.epoch) | {"automated_clean": state != "available"}
    key = sort and (sort, state, repr(real.plan), _without_identity(json.dumps(document), host))
    if key in _recordings:
        _insert_rows(real, host, _recordings[key])
        node = client.find_node(host.node_uuid)
    else:
        node = _build(client, host, document, state)
    if state == "provisioned":
        node = push_settings(client, host, node)
    if key and key not in _recordings:
        _recordings[key] = _read_rows(real, host)
    parts = {"node": node, "ports": client.ports(node), "portgroups": [], "children": []}
    with transaction.atomic():
        host = host_records.lock_host(host_id)
        placeholder, host.operation, host.state = host.operation, None, state
        if state == "provisioned" and not host.has_own_boot_mode:
            host.boot_mode_source = "read"
        for field, value in observed_fields(node).items():
            setattr(host, field, value)
        store_snapshot(host, parts)
        host_records.save_host(SYSTEM, host)
        placeholder.delete()


def _build(client, host, document, state):
    node = client.create_node(document)
    ensure_boot_port(client, host, node)
    node = _transition(client, node, "manage", "manageable")
    if state == "available":
        node = _transition(client, node, "provide", "available")
        node = client.patch_node(node, changes(node, {"automated_clean": True}))
    elif state == "provisioned":
        client.patch_node(node, changes(node, {"instance_info": adoption_instance_info(node)}))
        node = _transition(client, node, "adopt", "active")
        node = client.patch_node(node, changes(node, {"instance_info": {}}))
    return node


def _identity(host):
    system = host.bmc_address.rpartition("/")[2]
    marks = {"<node>": host.node_uuid, "<host>": host.pk, "<name>": host.name, "<mac>": host.boot_mac, "<bmc>": system}
    return {mark: str(value) for mark, value in marks.items() if value}


def _without_identity(text, host):
    for mark, value in _identity(host).items():
        text = text.replace(value, mark)
    return text


def _read_rows(real, host):
    with real.database() as database:
        node = dict(database.execute("SELECT * FROM nodes WHERE uuid = ?", [str(host.node_uuid)]).fetchone())
        rows = [("nodes", node | {"reservation": None})]  # a power sync may have it just now
        hanging_on = "SELECT t.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.name = 'node_id'"
        for (table,) in database.execute(hanging_on).fetchall():
            found = database.execute(f"SELECT * FROM {table} WHERE node_id = ?", [node["id"]])
            rows += [(table, dict(row)) for row in found]
    return _without_identity(json.dumps(rows), host)


def _insert_rows(real, host, recording):
    for mark, value in _identity(host).items():
        recording = recording.replace(mark, value)
    now, node_id = timezone.now().strftime("%Y-%m-%d %H:%M:%S.%f"), None
    with real.database() as database:
        for table, row in json.loads(recording):
            row.pop("id", None)
            row |= {column: now for column, value in row.items() if column.endswith("_at") and value}
            if table != "nodes":
                row |= {"node_id": node_id} | ({"uuid": str(uuid.uuid4())} if "uuid" in row else {})
            columns, blanks = ", ".join(f'"{column}"' for column in row), ", ".join("?" * len(row))
            inserted = database.execute(f"INSERT INTO {table} ({columns}) VALUES ({blanks})", list(row.values()))
            node_id = node_id or inserted.lastrowid


def _transition(client, node, verb, goal):
    def sent():
        try:
            client.set_provision_state(node, verb)
        except Busy:
            return False
        return True

    def arrived():
        now = client.find_node(node["uuid"])
        return now if (now["provision_state"], now["reservation"]) == (goal, None) else None

    wait_for(sent, hurry=False)
    return wait_for(arrived, f"the node to be {goal}", hurry=False)
