"""One machine under two records. The addresses are reserved for documentation, and are never contacted."""

from itertools import product

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.bmc import parse_bmc
from inventory.machine.identity import BmcIndex, may_be_one_bmc
from inventory.models import Host, Operation
from inventory.policy.access import SYSTEM
from inventory.policy.actions import ACTIONS
from inventory.policy.duplicate_bmcs import duplicate_bmc_refusal
from inventory.policy.refusals import state_refusal
from inventory.services.hosts import host_records
from inventory.services.scheduling.admission import admit_queued

SYSTEM_1 = "redfish://192.0.2.9/redfish/v1/Systems/1"
SPELLINGS = ["192.0.2.9", "redfish://192.0.2.9", SYSTEM_1.replace("://", "+http://"), SYSTEM_1.lower()]


@pytest.fixture
def ams(records):
    return records.ironic("ams-1")


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("kind", ["enroll", "adopt"])
def test_rule_1_another_spelling_of_a_bmc_is_a_record_that_gets_no_node(records, ams, spelling, kind):
    records.host("db-1", state="provisioned", ironic=ams, bmc_address=SYSTEM_1)
    alias = records.host("alias", bmc_address=spelling)

    with pytest.raises(Conflict, match=r"that of db-1.*own system path, or its own port") as refused:
        records.request(kind, alias)
    assert refused.value.code == "duplicate"


@pytest.mark.parametrize(("other", "refused"), [({"running": True}, True), ({"protected": True}, True), ({}, False)])
def test_a_host_with_no_node_counts_only_if_it_is_running_or_protected(records, other, refused):
    records.host("db-1", bmc_address=SYSTEM_1, **other)

    assert bool(state_refusal(ACTIONS["enroll"], records.host(bmc_address="192.0.2.9"))) == refused


@pytest.mark.parametrize("address", [None, "redfish://db-1-bmc.example"])
def test_rule_1_a_running_host_is_also_known_by_the_bmc_that_it_reported(records, ams, address):
    records.host("db-1", state="provisioned", ironic=ams, bmc_address=address)
    Host.objects.update(hardware={"bmc_ip": "192.0.2.9"})

    assert "db-1" in duplicate_bmc_refusal(records.host(bmc_address=SYSTEM_1)).detail


@pytest.mark.parametrize("kind", ["enroll", "adopt"])
def test_rule_2_of_two_possible_duplicates_that_are_queued_together_one_is_admitted(records, ams, kind):
    for number, spelling in enumerate(SPELLINGS[1:3]):
        records.request(kind, records.host(f"h{number}", bmc_address=spelling))

    admit_queued()

    outcomes = Operation.objects.order_by("created_at").values_list("state", "error_code")
    assert list(outcomes) == [("running", ""), ("failed", "duplicate")]


def test_rule_1_a_node_cannot_be_edited_into_a_possible_duplicate(records, ams):
    records.host("db-1", state="provisioned", ironic=ams, bmc_address=SYSTEM_1)
    with_node, without = records.host("a", state="available", ironic=ams), records.host("b")

    with pytest.raises(InvalidInput, match="that of db-1") as refused:
        host_records.edit_host(SYSTEM, with_node.pk, {"bmc_address": "192.0.2.9"})

    assert refused.value.code == "duplicate"
    assert host_records.edit_host(SYSTEM, without.pk, {"bmc_address": "192.0.2.9"}).bmc_address == "192.0.2.9"


def test_two_possible_duplicates_with_nodes_can_be_told_apart_one_after_the_other(records, ams):
    addresses = ["redfish://192.0.2.9", "redfish+http://192.0.2.9"]
    both = [records.host(f"h{n}", state="enrolled", ironic=ams, bmc_address=a) for n, a in enumerate(addresses)]

    edited = [
        host_records.edit_host(SYSTEM, h.pk, {"bmc_address": f"{h.bmc_address}/redfish/v1/Systems/{h}"}) for h in both
    ]

    assert [duplicate_bmc_refusal(host) for host in edited] == [None, None]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (SYSTEM_1, SYSTEM_1[:-1] + "2"),
        ("192.0.2.9:6230", "192.0.2.9:6231"),
        ("redfish://192.0.2.9", "redfish://192.0.2.9:8443"),
        ("192.0.2.9", "192.0.2.90"),
        ("127.0.0.1:6230", "redfish://127.0.0.1:1/redfish/v1/Systems/1"),
        ("[::1]:6230", "redfish://[::1]:1"),
    ],
)
def test_what_tells_two_bmcs_apart(one, other):
    assert not may_be_one_bmc(parse_bmc(one), parse_bmc(other))


@pytest.mark.parametrize("at", ["192.0.2.9", "127.0.0.1", "[2001:db8::9]"])
def test_the_query_and_the_index_agree_with_the_rule(records, at):
    addresses = [at, f"ipmi://{at}:6230"]
    addresses += [
        f"{scheme}://{at}{port}{path}"
        for (scheme, port), path in product(
            [("redfish", ""), ("redfish", ":8443"), ("redfish+http", "")], ["", "/A", "/b"]
        )
    ]
    made = [records.host(f"h{number}", bmc_address=address) for number, address in enumerate(addresses)]
    for other in made:
        Host.objects.update(protected=False)
        Host.objects.filter(pk=other.pk).update(protected=True)
        index = BmcIndex()
        index.add("ams", other.bmc, other)
        for host in (each for each in made if each is not other):
            alike = may_be_one_bmc(host.bmc, other.bmc)
            assert (bool(duplicate_bmc_refusal(host)), any(index.alike("ams", host.bmc))) == (alike, alike)


@pytest.mark.parametrize("address", SPELLINGS)
@pytest.mark.slow
def test_the_check_is_one_indexed_query_and_only_for_giving_a_node(records, address):
    host = records.host(bmc_address=address)
    many = (f"192.0.{n // 250 + 3}.{n % 250}" for n in range(2000))
    Host.objects.bulk_create(
        Host(site=host.site, name=ip, bmc_address=ip, bmc_identity=f"{ip}:623", protected=True) for ip in many
    )
    with CaptureQueriesContext(connection) as queries:
        state_refusal(ACTIONS["enroll"], host)
        host.state = "available"
        state_refusal(ACTIONS["clean"], host)

    (query,) = [each["sql"] for each in queries if "regexp_replace" in each["sql"]]
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE inventory_host")
        cursor.execute(f"EXPLAIN {query}")
        plan = str(cursor.fetchall())
    assert "host_by_bmc_without_port" in plan and "Seq Scan" not in plan
