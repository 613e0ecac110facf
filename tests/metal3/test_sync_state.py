"""The controller's memory of a resource loads from the JSON that earlier releases stored, and means the same."""

import json

import pytest
from django.core import serializers

from inventory.metal3 import lifecycle
from inventory.metal3.resource import BareMetalHost
from inventory.models import Host
from inventory.models import Resource as Link
from inventory.models.sync_state import SyncState
from tests.support.metal3.resources import IMAGE, Resource, host_in, register, store_seen, stored_seen

EVERY_KEY = """{
    "met": true, "vouched": true, "other machine": true, "was free": true, "rolled back": true, "online": true,
    "external": true, "retry": true, "generation": 7, "credentials_changed": 2, "leaving": 3, "said": ["boot_mode"],
    "host": {"bmc": "127.0.0.1/h", "ran": true, "protected": false},
    "ironyard/ironic": "ams-1", "ironyard/conductor-group": "g1", "own label": "rack-2",
    "infrastructure.cluster.x-k8s.io/failure-domain": "rack-1",
    "prior status": {"state": "provisioned", "node": "n", "deployment": null}, "status overwritten": true,
    "hardware as of": "2026-01-01T00:00:00+00:00"
}"""
FLAGS = {
    "met": "first_sync_done",
    "vouched": "status_trusted",
    "other machine": "machine_replaced",
    "was free": "was_available",
    "rolled back": "rolled_back",
    "online": "was_online",
    "external": "externally_provisioned",
    "retry": "retry_pending",
    "status overwritten": "status_overwritten",
}


@pytest.fixture
def resource(records):
    records.ironic("ams-1")
    host_in("provisioned", image_name="os")
    resource = Resource(register(), {"image": dict(IMAGE)})
    assert resource.settle() == ("provisioned", [])
    return resource


def test_every_stored_key_loads_into_its_field_and_is_saved_as_it_was(resource):
    store_seen(json.loads(EVERY_KEY))

    link = Link.objects.get()
    link.save()

    assert link.seen == SyncState(
        **dict.fromkeys(FLAGS.values(), True),
        generation=7,
        credential_changes=2,
        migrating_from=3,
        fields_from_spec=["boot_mode"],
        last_host={"bmc": "127.0.0.1/h", "ran": True, "protected": False},
        ironic_label="ams-1",
        group_label="g1",
        domain_label="rack-1",
        written_domain_label="rack-2",
        prior_status={"state": "provisioned", "node": "n", "deployment": None},
        hardware_as_of="2026-01-01T00:00:00+00:00",
    )
    assert stored_seen() == json.loads(EVERY_KEY)


@pytest.mark.parametrize(("key", "field"), FLAGS.items())
def test_each_stored_flag_sets_its_own_field_and_is_false_when_absent(key, field):
    assert SyncState.from_json({key: True}) == SyncState(**{field: True})
    assert SyncState.from_json({key: False}) == SyncState.from_json({})


def test_an_emptied_prior_status_is_not_taken_for_one_that_was_never_recorded():
    assert SyncState.from_json({}).prior_status is None
    assert SyncState.from_json({"prior status": {}}).to_json() == {"prior status": {}}


def test_rule_3_a_stored_registration_is_not_taken_for_a_new_one(resource):
    store_seen({"met": False, "vouched": True})
    host = Host(state="new", bmc_address="redfish://127.0.0.1/h")

    desired = lifecycle.registration(Link.objects.get(), BareMetalHost(resource.document), host)

    assert desired.cause == [None, "redfish://127.0.0.1/h", None, True, None, ""]


@pytest.mark.parametrize(
    ("stored", "spec", "asked"),
    [
        ('{"met": true, "vouched": true, "online": true, "rolled back": false}', {"online": False}, ["soft_off"]),
        ('{"met": true, "vouched": true, "rolled back": false}', {"online": False}, []),
        ('{"met": true, "vouched": true, "online": true, "was free": false}', {"image": None}, ["deprovision"]),
        ('{"met": false, "vouched": false, "online": false, "rolled back": true}', {"image": None}, []),
        ('{"met": true, "vouched": true, "online": true, "generation": 9}', {"image": None}, []),
    ],
)
def test_rule_1_stored_state_still_decides_whether_a_machine_is_erased_or_powered_off(resource, stored, spec, asked):
    store_seen(json.loads(stored))
    resource.spec |= spec

    assert resource.settle()[1] == asked


def test_it_survives_djangos_dumpdata_and_loaddata(resource):
    store_seen(json.loads(EVERY_KEY))

    (loaded,) = serializers.deserialize("json", serializers.serialize("json", Link.objects.all()))

    assert loaded.object.seen == Link.objects.get().seen != SyncState()
