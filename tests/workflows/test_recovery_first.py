"""A failover on real Ironics, while routine work and an import hold all that they can."""

import pytest

from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.services.batches import batch_requests
from inventory.services.ironics import ironic_records
from tests.support.builders.files import table
from tests.support.holding import held_import

SLOTS = 4


@pytest.mark.timeout(300)
def test_rule_11_a_failover_ends_while_cleanings_hold_the_standby_and_an_import_is_under_way(fleet, monkeypatch):
    primary, standby = fleet.pair()
    ironic_records.edit_ironic(SYSTEM, standby.name, {"max_operations": SLOTS})
    stranded = sorted(fleet.running(16, ironic=primary.name), key=lambda host: host.name)
    *cleaned, next_to_clean = fleet.hosts_in("enrolled", SLOTS + 1, ironic=standby.name)
    for host in cleaned:
        fleet.machine(host).hold("erase")
    cleanings = [fleet.request("clean", host) for host in cleaned]
    for host in cleaned:
        fleet.machine(host).wait_until_held()
    listed = [{"name": host.name, "labels": '{"imported": "yes"}'} for host in (*stranded, next_to_clean)]
    new = [{"name": f"new-{number}"} for number in range(20_000 - len(listed))]
    fleet.lab.ironics[primary.name].kill()

    with held_import(monkeypatch, table(*listed, *new), at_host="new-500") as importing:
        older = batch_requests.request_batch(SYSTEM, {"kind": "clean", "hosts": [str(next_to_clean.pk)]})
        mark = fleet.lab.mark()
        failover = fleet.run("failover", primary, ends="waiting")
        power_off = fleet.request("power", stranded[-1], action="off")
        fleet.confirm(failover)

        fleet.finish(failover)
        fleet.finish(power_off)

        assert importing.is_held
        assert {Operation.objects.get(pk=each.pk).state for each in cleanings} == {"running"}
        assert older.items.get().operation is None
    assert {(fleet.fresh(host).ironic, fleet.node(host)["provision_state"]) for host in stranded} == {
        (standby, "active")
    }
    assert Operation.objects.filter(kind="rehome").earliest("created_at").host == stranded[-1]
    writes = [len(fleet.lab.log(fleet.machine(host), "bmc_write", since=mark)) for host in stranded]
    assert writes == [0] * 15 + [1]
    assert (Host.objects.count(), Host.objects.exclude(labels={}).count()) == (16 + SLOTS + 1, 0)
