"""What the observer does for a node that was a warm copy. The Ironics' records are kept by hand."""

from copy import deepcopy

import pytest
from django.db.models import F

from inventory.models import Drift, Host, Ironic, Tombstone
from inventory.nodes.node_fields import COPY_MARK, STAMP, WARM_COPY
from inventory.policy.access import SYSTEM
from inventory.services.hosts import ownership
from inventory.services.hosts.host_records import edit_host
from inventory.services.hosts.snapshots import snapshot_of, store_snapshot
from tests.support.builders.records import DRIVERS
from tests.support.builders.restored import node_of
from workflows.ironic.client import IronicClient
from workflows.ironic.stale_copies import remove_stale_copy
from workflows.observer.repairs import run_repairs
from workflows.observer.sweep import Sweeper

INSTANCE = {"image_source": "http://127.0.0.1/image"}


class Switched:
    """A running host whose new owner is committed, and whose node there is still the copy."""

    def __init__(self, records):
        self.new, self.old = records.ironic("ams-2"), records.ironic("ams-1", driver_info={"deploy_kernel": "old"})
        host = records.host(
            state="provisioned", ironic=self.old, bmc_address="redfish://127.0.0.1:1/redfish/v1/Systems/h"
        )
        idle = {"maintenance": False, "maintenance_reason": None, "conductor_group": "", "boot_interface": "ipxe"}
        original = node_of(
            host, host.epoch, instance_info=INSTANCE, properties={"capabilities": "boot_mode:uefi"}, **idle
        )
        original["driver_info"]["deploy_kernel"] = "old"
        store_snapshot(host, {"node": original})
        ownership.transfer(host, self.new, host.epoch + 1, "")
        host.observed_generation, host.image_name = host.generation, "image"
        host.save()
        self.node = deepcopy(original) | {"driver_info": {}, "instance_info": {}, "power_state": None}
        self.node |= {"maintenance": True, "maintenance_reason": WARM_COPY}
        self.node["extra"][STAMP] |= {"epoch": host.epoch, COPY_MARK: True}
        self.nodes, self.sweeper = {self.old.pk: original, self.new.pk: self.node}, Sweeper()

    @property
    def host(self):
        return Host.objects.get()

    def write(self, ironic, method, path, body):
        node = self.nodes[ironic.pk]
        if path.endswith("/maintenance"):
            node |= {"maintenance": method == "PUT", "maintenance_reason": body and body["reason"]}
            return None
        assert method == "PATCH"
        for change in body:
            *parents, key = change["path"].split("/")[1:]
            (node[parents[0]] if parents else node)[key] = deepcopy(change.get("value"))
        return deepcopy(node)

    def listing(self, fields):
        return {self.node["uuid"]: {name: deepcopy(self.node.get(name)) for name in fields or self.node}}

    def sweep(self):
        self.sweeper.sweep(Ironic.objects.get(pk=self.new.pk))

    def settle(self):
        for _ in range(2):
            self.sweep()
            run_repairs(Ironic.objects.get(pk=self.new.pk))
        self.sweep()

    def assert_complete(self):
        self.sweeper.read_whole_records_next()
        self.sweep()
        info = self.node["driver_info"]
        assert info.get("redfish_password") == "marker-password" and "deploy_kernel" not in info
        assert self.node["instance_info"] == snapshot_of(self.host)["node"]["instance_info"] == INSTANCE
        assert COPY_MARK not in self.node["extra"][STAMP]
        assert list(Drift.objects.values_list("detail")) == []


@pytest.fixture
def switched(records, monkeypatch):
    switched = Switched(records)
    for name, method in {
        "negotiate": lambda self: "1.96",
        "drivers": lambda self: DRIVERS,
        "conductors": lambda self: [{"hostname": "one", "alive": True}],
        "list_all": lambda self, *arguments, **query: [],
        "nodes": lambda self, fields=None: switched.listing(fields),
        "find_node": lambda self, uuid: deepcopy(switched.nodes.get(self.ironic.pk)),
        "write": lambda self, method, path, body=None: switched.write(self.ironic, method, path, body),
        "delete_node": lambda self, node: switched.nodes.pop(self.ironic.pk),
    }.items():
        monkeypatch.setattr(IronicClient, name, method)
    return switched


def test_a_copy_that_its_move_left_unfinished_is_completed_and_released_once_the_old_node_is_fenced(switched):
    switched.settle()
    switched.assert_complete()
    assert switched.node["maintenance"]

    ownership.record_fenced(Tombstone.objects.get())
    switched.settle()
    assert not switched.node["maintenance"] and not switched.host.maintenance


def test_a_copy_that_comes_back_between_whole_readings_is_completed_before_it_is_released(switched):
    Tombstone.objects.update(fenced_at=F("created_at"))
    Host.objects.update(maintenance=True, maintenance_reason=WARM_COPY)

    run_repairs(switched.new)

    switched.assert_complete()
    assert not switched.node["maintenance"]


def test_an_unfinished_copy_keeps_an_operators_maintenance(switched):
    ownership.record_fenced(Tombstone.objects.get())
    Host.objects.update(maintenance=True, maintenance_reason="A fan")

    switched.settle()

    switched.assert_complete()
    assert switched.node["maintenance_reason"] == switched.host.maintenance_reason == "A fan"


def test_a_copy_in_another_state_than_its_host_stays_in_maintenance(switched):
    ownership.record_fenced(Tombstone.objects.get())
    switched.node["provision_state"] = "available"

    switched.settle()

    assert switched.node["maintenance"] and Drift.objects.get().kind == "changed"


def test_an_edit_does_not_make_an_unfinished_copy_the_snapshot(switched):
    before = snapshot_of(switched.host)
    edit_host(SYSTEM, switched.host.pk, {"name": "renamed"})

    switched.sweep()
    store_snapshot(switched.host, {"node": switched.node})

    assert snapshot_of(switched.host) == before
    switched.settle()
    switched.assert_complete()


def test_the_old_node_is_kept_until_the_copy_is_complete(switched):
    assert not remove_stale_copy(IronicClient(switched.old), Tombstone.objects.get())
    assert switched.nodes[switched.old.pk]["maintenance"]

    switched.settle()

    assert remove_stale_copy(IronicClient(switched.old), Tombstone.objects.get())
    assert switched.old.pk not in switched.nodes


@pytest.mark.parametrize(("reported", "asked", "edits"), [("bios", "bios", 1), ("uefi", "uefi", 0)])
def test_a_boot_mode_that_is_set_before_the_first_power_sync_reaches_the_node_after_it(
    switched, reported, asked, edits
):
    original = switched.nodes[switched.old.pk]
    switched.node |= {
        "driver_info": deepcopy(original["driver_info"]),
        "maintenance": False,
        "maintenance_reason": None,
    }
    del switched.node["extra"][STAMP][COPY_MARK]
    edit_host(SYSTEM, switched.host.pk, {"boot_mode": "legacy"})
    switched.settle()
    generation = switched.host.generation
    assert switched.node["properties"]["capabilities"] == "boot_mode:uefi"

    switched.sweeper.read_whole_records_next()
    switched.sweep()
    switched.node |= {"power_state": "power on", "boot_mode": reported}
    switched.settle()

    assert switched.node["properties"]["capabilities"] == f"boot_mode:{asked}"
    assert switched.host.generation == switched.host.observed_generation == generation + edits
