"""Networks, and how their addresses are given to hosts."""

import json
from itertools import count

import pytest
from django.db import IntegrityError, transaction

from inventory import events
from inventory.base.errors import Conflict, InvalidInput
from inventory.machine.interfaces import parse_interfaces
from inventory.models import Address, Host
from inventory.policy.access import SYSTEM
from inventory.services import sites
from inventory.services.hosts import host_records
from inventory.services.hosts.host_records import set_interfaces
from inventory.services.imports.host_import import import_file
from inventory.services.networks import network_records
from inventory.services.networks.addresses import AddressPlan
from tests.support.builders.by_hand import side_by_side
from tests.support.builders.inspected import MAC, inspect, network_data
from tests.support.builders.networked import addressed_host, holders, network, nic, shown


@pytest.mark.parametrize(
    ("fields", "given"),
    [
        ({"cidr": "192.0.2.0/29", "gateway": "192.0.2.1", "dns": ["192.0.2.3"]}, "2 4 5 6"),
        ({"cidr": "192.0.2.0/31"}, "0 1"),
        ({"range": "192.0.2.253 - 192.0.2.255"}, "253 254"),
        ({"cidr": "2001:db8::/126", "gateway": "2001:db8::1"}, "2 3"),
        ({"cidr": "2001:db8::/64", "gateway": "fe80::1", "range": ["2001:db8::9", "2001:db8::a"]}, "9 a"),
    ],
)
def test_a_network_gives_each_usable_address_and_then_says_that_it_has_none(records, fields, given):
    made, endings = network(**fields), given.split()
    assert events.serialize(made)["free"] == len(endings)

    hosts = [addressed_host(records, f"h{ending}", "prod") for ending in endings]
    with pytest.raises(InvalidInput, match="prod has no free address"):
        addressed_host(records, "late", "prod")

    stem = made.cidr.partition("/")[0].removesuffix("0")
    assert [shown(host) for host in hosts] == [[f"{stem}{ending}/{made.subnet.prefixlen}"] for ending in endings]
    assert [events.serialize(made)[key] for key in ("used", "free")] == [len(endings), 0]
    assert not Host.objects.filter(name="late").exists()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"cidr": "192.0.2.128/25"}, "overlaps prod"),
        ({"cidr": "192.0.0.0/16"}, "overlaps prod"),
        ({"cidr": "203.0.113.5/24"}, "Did you mean 203.0.113.0/24"),
        ({"cidr": "0.0.0.0/0"}, "unicast"),
        ({"gateway": "192.0.2.1"}, "not a usable"),
        ({"gateway": "203.0.113.7"}, "h has 203.0.113.7"),
        ({"cidr": "203.0.113.0/29"}, "h has 203.0.113.7"),
        ({"range": "203.0.113.9-203.0.114.9"}, "must lie within"),
        ({"range": "203.0.113.9-203.0.113.8"}, "lower one first"),
    ],
)
def test_a_network_that_cannot_work_is_refused(records, fields, words):
    network()
    addressed_host(records, "h", "203.0.113.7/24")

    with pytest.raises(InvalidInput, match=words):
        network("other", **{"cidr": "203.0.113.0/24"} | fields)


def test_a_network_passes_over_static_addresses_even_those_from_before_it(records):
    addressed_host(records, "early", "192.0.2.1/24")
    made = network()

    assert shown(addressed_host(records, "both", "prod", "192.0.2.2/24")) == ["192.0.2.3/24", "192.0.2.2/24"]
    assert made.addresses.count() == 3


def test_an_address_goes_to_one_host_of_a_site(records):
    first = addressed_host(records, "first", "2001:db8::7/64")
    addressed_host(records, "elsewhere", "2001:db8::7/64", site="fra")

    with pytest.raises(InvalidInput, match="first has 2001:db8::7 already"):
        addressed_host(records, "second", "2001:DB8:0::7/48")
    with pytest.raises(IntegrityError), transaction.atomic():
        Address.objects.create(host=records.host("third"), site=first.site, ip="2001:db8::7")


@pytest.mark.parametrize(
    ("interfaces", "words"),
    [
        (nic("192.0.2.1/24"), "gateway, network or broadcast"),
        (nic("192.0.2.255/16"), "gateway, network or broadcast"),
        (nic("far"), "ams has no network named far"),
        (nic("rack"), "only for hosts in rack-1"),
        (nic({"network": "prod", "address": "203.0.113.7/24"}), "is not of prod"),
        (nic() + nic("prod", name="v", parent="boot", vlan=8), "network prod is VLAN 7"),
    ],
)
def test_an_interface_must_fit_its_network(records, interfaces, words):
    network(gateway="192.0.2.1", vlan=7)
    network("far", site="fra")
    network("rack", "198.51.100.0/24", failure_domain="rack-1")

    with pytest.raises(InvalidInput, match=words):
        records.host(interfaces=interfaces)


def test_a_host_keeps_its_address_through_edits_and_frees_it_when_none_lists_it(records):
    network()
    gone, host = (addressed_host(records, name, "prod") for name in "ab")
    set_interfaces(SYSTEM, gone.pk, [])

    assert set_interfaces(SYSTEM, host.pk, nic("prod")).version == host.version
    assert set_interfaces(SYSTEM, host.pk, host.interfaces).version == host.version
    set_interfaces(SYSTEM, host.pk, nic() + nic("prod", name="bond0", members=["boot"]))

    assert list(Address.objects.values_list("ip", "interface")) == [("192.0.2.2", "bond0")]


def test_a_host_that_moves_is_checked_in_its_new_place(records):
    network(failure_domain="rack-1")
    pooled = records.host("pooled", failure_domain="rack-1", interfaces=nic("prod"))
    static = records.host("static", interfaces=nic("203.0.113.7/24"))

    for move in ({"site": "fra"}, {"failure_domain": "rack-2"}):
        with pytest.raises(InvalidInput, match="interfaces"):
            host_records.edit_host(SYSTEM, pooled.pk, move)
    host_records.edit_host(SYSTEM, static.pk, {"site": "fra"})

    assert static.addresses.get().site.name == "fra"


def test_a_network_that_hosts_name_keeps_its_identity(records):
    network(site="fra")
    host = records.host(site="fra", interfaces=nic("prod"))

    for change in ({"name": "new"}, {"cidr": "192.0.2.0/25"}, {"site": "ams"}, {"failure_domain": "rack-1"}):
        with pytest.raises(Conflict):
            network_records.edit_network(SYSTEM, "prod", change)
    with pytest.raises(Conflict, match="Host h takes"):
        network_records.delete_network(SYSTEM, "prod")
    network_records.edit_network(SYSTEM, "prod", {"range": "192.0.2.50-192.0.2.60"})
    assert shown(set_interfaces(SYSTEM, host.pk, nic("prod"))) == ["192.0.2.1/24"]

    host_records.remove_hosts(SYSTEM, [host])
    with pytest.raises(Conflict, match="still has the network"):
        sites.delete_site(SYSTEM, "fra")
    network_records.delete_network(SYSTEM, "prod")


def test_an_edit_is_checked_against_the_inspected_nics(records):
    host = inspect(records.host())

    for wrong in ({"name": "eno1", "mac": "52:54:00:99:99:99"}, {"name": "eno2"}):
        with pytest.raises(InvalidInput, match="no inspected NIC"):
            set_interfaces(SYSTEM, host.pk, [wrong, {"name": "bond0", "members": [wrong["name"]]}])
    with pytest.raises(InvalidInput, match="the same NIC"):
        set_interfaces(SYSTEM, host.pk, nic(name="eno1", mtu=9000) + nic(name="a", mac=MAC))
    assert shown(set_interfaces(SYSTEM, host.pk, nic("192.0.2.7/24", name="eno1"))) == ["192.0.2.7/24"]


def test_an_import_gives_addresses_with_no_query_for_each_host(records, django_assert_max_num_queries):
    network(cidr="198.18.0.0/15")
    hosts = [{"name": f"h{number}", "interfaces": nic("prod")} for number in range(300)]
    content = json.dumps([*hosts, {"name": "last", "interfaces": nic("198.18.0.1/15")}]).encode()

    with django_assert_max_num_queries(50):
        import_file(SYSTEM, content, {"site": "ams", "dry_run": False})

    assert Address.objects.count() == 301
    assert Address.objects.get(ip="198.18.0.1").host.name == "last"
    again = import_file(SYSTEM, content, {"site": "ams", "dry_run": True})
    assert {row.outcome for row in again.rows} == {"unchanged"}


def test_a_plan_that_another_request_has_overtaken_is_not_saved(records):
    network()
    host, plan = records.host(), AddressPlan()
    host.interfaces = plan.resolve(host, parse_interfaces(nic("prod")))
    addressed_host(records, "quick", "prod")

    with pytest.raises(Conflict, match="Ask again"):
        plan.save([host])


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(("address", "winners"), [("prod", 6), ("192.0.2.1/29", 1)])
def test_racing_edits_never_share_an_address(records, address, winners):
    network(cidr="192.0.2.0/29")
    hosts, numbers = [records.host(f"h{number}") for number in range(8)], count()

    outcomes = side_by_side(lambda: set_interfaces(SYSTEM, hosts[next(numbers)].pk, nic(address)))

    assert sum(isinstance(each, InvalidInput) for each in outcomes) == 8 - winners
    assert len({each for host in hosts for each in shown(host)}) == len(holders()) == winners


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("raw", [False, True])
def test_racing_provisions_never_share_an_address(records, raw):
    network(cidr="192.0.2.0/29")
    hosts, numbers = [addressed_host(records, f"h{number}") for number in range(8)], count()
    # As a deprovision leaves them.
    Host.objects.update(interfaces=[] if raw else parse_interfaces(nic("prod")))
    params = {"network_data": network_data()} if raw else {}

    outcomes = side_by_side(lambda: records.request("provision", hosts[next(numbers)], image="os", **params))

    accepted = [each for each in outcomes if not isinstance(each, InvalidInput)]
    written = [each.secret_params["deployment"]["config_drive"]["network_data"] for each in accepted]
    assert len({each["networks"][0]["ip_address"] for each in written}) == len(accepted) == (1 if raw else 6)
