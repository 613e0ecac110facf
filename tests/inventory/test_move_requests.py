import pytest

from inventory.base.errors import Conflict, Forbidden, InvalidInput
from inventory.models import Ironic
from inventory.policy.access import SYSTEM
from inventory.services.failover import evacuation
from inventory.services.operations import progress
from inventory.services.operations.confirm import confirm_operation
from tests.support.builders.by_hand import dispatch, fresh, open_operation, open_operations, run_steps, succeed


def test_a_migration_takes_a_slot_on_each_side_or_on_neither(records):
    one, two, three = (records.ironic(name, max_operations=1) for name in ("one", "two", "three"))
    owners = {"a": one, "b": one, "c": two, "d": three, "e": three}
    hosts = {name: records.host(name, state="available", ironic=owner) for name, owner in owners.items()}
    records.request("migrate", hosts["a"], target="two")
    records.request("clean", hosts["b"])
    records.request("clean", hosts["c"])
    records.request("migrate", hosts["d"], target="two")
    records.request("clean", hosts["e"])
    dispatch()

    assert open_operations() == dict.fromkeys("ae", "running") | dict.fromkeys("bcd", "queued")


def test_a_failover_or_a_drain_needs_another_ironic(records):
    main = records.ironic("main")

    for kind in ("failover", "drain"):
        with pytest.raises(InvalidInput, match="no standby"):
            records.request_of(kind, main)
        with pytest.raises(InvalidInput, match="Name another"):
            records.request_of(kind, main, target="main")


def test_a_second_request_on_an_ironic_is_refused_naming_the_first(records):
    main = records.ironic("main", standby=records.ironic("standby").name)
    first = records.request_of("failover", main)

    for kind in ("failover", "drain", "recover"):
        with pytest.raises(Conflict, match=str(first.pk)):
            records.request_of(kind, main)


def test_a_failover_supersedes_a_drain_whose_batch_then_moves_no_other_host(records):
    main = records.ironic("main", standby=records.ironic("standby").name)
    for name in "ab":
        records.host(name, state="provisioned", ironic=main)
    drain = records.request_of("drain", main, concurrency=1)
    batch = evacuation.open_batch_of(drain)
    dispatch()
    records.request_of("failover", main)
    dispatch()

    assert (fresh(drain).state, fresh(drain).error_code) == ("cancelled", "superseded")
    assert open_operation("a").ending == "cancelled"
    assert batch.items.get(subject_name="b").state == "cancelled"


def test_a_drain_with_no_standby_routes_each_host_within_its_site(records):
    main = records.ironic("main")
    records.ironic("elsewhere", "fra")
    records.ironic("neighbour")
    records.host("a", state="provisioned", ironic=main)
    batch = evacuation.open_batch_of(records.request_of("drain", main))
    dispatch()
    assert open_operation("a").target.name == "neighbour"
    succeed("a")

    assert fresh(batch).state == "succeeded"


def test_a_site_keeps_an_ironic_that_accepts_hosts_through_a_drain_and_back(records):
    main, standby = records.ironic("main"), records.ironic("standby", accepts_hosts=False)

    for source, target in ((main, standby), (standby, main)):
        evacuation.hand_over_intake(source, target)
        assert list(Ironic.objects.filter(accepts_hosts=True)) == [target]


def test_moving_hosts_to_another_site_needs_the_role_in_both(records):
    main = records.ironic("main", standby=records.ironic("far", "fra").name)
    host, olga = records.host(state="provisioned", ironic=main), records.operator("olga", "ams")

    with pytest.raises(Forbidden, match="fra"):
        records.request("migrate", host, olga, target="far")
    for kind in ("drain", "failover"):
        with pytest.raises(Forbidden, match="fra"):
            records.request_of(kind, main, olga)
    failover = records.request_of("failover", main, records.operator("bea", "ams", "fra"))
    dispatch()
    run_steps(failover, until="fence")
    progress.wait_for_person(failover.pk, "fence", "Confirm.")
    with pytest.raises(Forbidden, match="fra"):
        confirm_operation(olga, failover.pk)
    assert confirm_operation(SYSTEM, failover.pk).state == "running"
