"""Puts hosts and their real nodes straight into a state, for tests about what comes after. It is far quicker than
the workflows, which have tests of their own."""

from concurrent.futures import ThreadPoolExecutor

from django.db import transaction
from django.utils import timezone

from inventory.access import SYSTEM
from inventory.connections import borrowed_connection
from inventory.models import Operation
from inventory.nodes import observed_fields
from inventory.services import hosts, ownership
from inventory.services.snapshots import store_snapshot
from tests.support.waiting import wait_for
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.errors import Busy
from workflows.ironic.node_copy import adoption_instance_info
from workflows.ironic.node_settings import ensure_boot_port, new_node, push_settings


def seed(made, ironic, state):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(borrowed_connection()(lambda host: _seed(host.pk, ironic, state)), made))


def _seed(host_id, ironic, state):
    with transaction.atomic():
        host = hosts.lock_host(host_id)
        ownership.assign(host, ironic, "")
        # While a host has an operation, the observer draws no conclusions about its node.
        host.operation = Operation.objects.create(kind="enroll", state="succeeded", expires_at=timezone.now())
        hosts.save_host(SYSTEM, host)
    client = IronicClient(ironic)
    document = new_node(host, ironic, host.epoch) | {"automated_clean": state != "available"}
    node = client.create_node(document)
    ensure_boot_port(client, host, node)
    node = _transition(client, node, "manage", "manageable")
    if state == "available":
        node = client.patch_node(
            node := _transition(client, node, "provide", "available"), changes(node, {"automated_clean": True})
        )
    elif state == "provisioned":
        client.patch_node(node, changes(node, {"instance_info": adoption_instance_info(node)}))
        node = client.patch_node(
            node := _transition(client, node, "adopt", "active"), changes(node, {"instance_info": {}})
        )
        node = push_settings(client, host, node)
    parts = {"node": node, "ports": client.ports(node), "portgroups": []}
    with transaction.atomic():
        host = hosts.lock_host(host_id)
        placeholder, host.operation, host.state = host.operation, None, state
        for field, value in observed_fields(node).items():
            setattr(host, field, value)
        store_snapshot(host, parts)
        hosts.save_host(SYSTEM, host)
        placeholder.delete()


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

    wait_for(sent)
    return wait_for(arrived, f"the node to be {goal}")
