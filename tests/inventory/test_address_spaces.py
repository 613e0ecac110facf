"""Private addresses repeat between sites that have different proxies. Nothing contacts these addresses."""

from datetime import timedelta

import pytest
from django.utils import timezone

from inventory.base.errors import Conflict, Forbidden, InvalidInput, OperationFailed
from inventory.models import Host, Ironic, Operation, Role, Site
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.address_spaces import bmc_call_refusal, hosts_sharing_bmc, share_a_bmc
from inventory.services.discovery.watched_hosts import WholeNode, watch_new_nodes
from inventory.services.failover.auto_failover import consider_failover
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts.duplicates import possible_duplicates
from inventory.services.imports.host_import import import_file
from inventory.services.ironics.ironic_records import edit_ironic
from inventory.services.ironics.ironic_status import record_answer
from inventory.services.scheduling.admission import admit_queued
from inventory.services.sites import edit_site
from tests.support.builders.agent_reports import discover, mac, report
from tests.support.builders.by_hand import fresh
from tests.support.builders.restored import node_of
from tests.support.stepping import poll
from workflows.steps import out_of_band

AMS, FRA = "socks5h://127.0.0.1:1", "socks5h://127.0.0.1:2"
URL, BMC = "http://10.0.0.2:6385", "redfish://10.0.0.9/redfish/v1/Systems/1"


def proxy(site, url, actor=SYSTEM):
    return edit_site(actor, site, {"proxy": url})


def admin_of(*names):
    return Actor("someone", frozenset((Role.ADMIN, site.pk) for site in Site.objects.filter(name__in=names)))


@pytest.fixture
def apart(records):
    proxy("ams", AMS), proxy("fra", FRA)
    return records


@pytest.mark.parametrize(("ams", "fra"), [("", ""), ("socks5://gw", "socks5h://u:p@GW:1080/")])
def test_an_ironics_url_is_taken_in_every_site_that_is_reached_the_same_way(records, ams, fra):
    proxy("ams", ams), proxy("fra", fra)
    records.ironic("ams-1", url=URL)

    with pytest.raises(InvalidInput, match="ams-1 has this URL"):
        records.ironic("fra-1", "fra", url=URL)


def test_two_ironics_share_a_url_behind_different_proxies_and_no_edit_makes_them_one(apart):
    apart.ironic("ams-1", url=URL), apart.ironic("fra-1", "fra", url=URL)
    proxy("ams", "")

    with pytest.raises(InvalidInput, match="With no proxy, fra-1 and ams-1 in ams would be one Ironic"):
        proxy("fra", "")
    with pytest.raises(InvalidInput, match="With this proxy, ams-1 and fra-1 in fra would be one Ironic"):
        proxy("ams", FRA)
    with pytest.raises(InvalidInput, match="ams-1 has this URL"):
        edit_ironic(SYSTEM, "fra-1", {"site": "ams"})
    assert dict(Site.objects.values_list("name", "proxy_url")) == {"ams": "", "fra": FRA}


def test_a_proxy_that_would_make_two_bmcs_one_is_refused_without_naming_a_hidden_host(apart):
    apart.host("ours", bmc_address=BMC), apart.host("theirs", site="fra", bmc_address="ipmi://10.0.0.9")

    with pytest.raises(InvalidInput, match="of ours and of theirs in fra would lead to one machine"):
        proxy("ams", FRA)
    proxy("fra", "")
    with pytest.raises(InvalidInput, match="of ours and of a host in fra"):
        proxy("ams", "", admin_of("ams"))


def test_a_proxy_is_changed_by_an_admin_of_each_site_whose_passwords_or_network_it_reaches(records):
    ironic = records.ironic("ams-1")
    proxy("fra", FRA), proxy("ams", AMS, admin_of("ams"))

    with pytest.raises(Forbidden, match="site fra"):
        proxy("ams", FRA, admin_of("ams"))
    records.host(site="fra", ironic=ironic)
    with pytest.raises(Forbidden, match="site fra"):
        proxy("ams", "", admin_of("ams"))
    edit_site(admin_of("ams"), "ams", {"proxy": AMS, "description": "The proxy is as it was."})
    assert proxy("ams", FRA, admin_of("ams", "fra")).proxy == FRA


def test_rule_2_a_new_proxy_may_lead_to_another_ironic_so_a_recovery_needs_a_fence(records):
    seen = records.ironic("ams-1", url=URL)
    host = records.host(state="provisioned", ironic=seen)

    proxy("ams", AMS)

    assert not record_answer(seen, "1.99", {}, []), "It was polled by the old way."
    assert (fresh(seen).former_urls, fresh(seen).status) == ([URL], "unknown")
    assert "have not been seen" in bmc_call_refusal(fresh(host)).detail
    proxy("ams", "")
    assert fresh(seen).former_urls == [f"{URL} via 127.0.0.1:1"]
    assert records.request_of("recover", seen).steps.filter(name="fence").exists()
    with pytest.raises(Conflict, match="while recover operation"):
        proxy("ams", FRA)


def test_new_credentials_for_the_same_proxy_leave_its_ironics_as_they_are(apart):
    ironic = apart.ironic("ams-1")
    apart.host(ironic=ironic)

    proxy("ams", "socks5h://u:p@127.0.0.1:1")

    assert (fresh(ironic).former_urls, fresh(ironic).status) == ([], "up")


@pytest.mark.parametrize("address", [BMC, "redfish://bmc-9.lan", "redfish://[fd00::9]"])
def test_rule_10_no_request_gives_a_host_to_an_ironic_for_which_its_address_is_another_machines(apart, address):
    ams, _ = apart.ironic("ams-1"), apart.ironic("fra-1", "fra")
    running = apart.host("running", state="provisioned", ironic=ams, bmc_address=address)
    new = apart.host("new", bmc_address="redfish://10.0.0.10")

    for ask in (
        lambda: apart.request("migrate", running, target="fra-1"),
        lambda: apart.request("enroll", new, ironic="fra-1"),
        lambda: apart.request("adopt", new, ironic="fra-1"),
        lambda: apart.request_of("drain", ams, target="fra-1"),
        lambda: apart.request_of("failover", ams, target="fra-1"),
        lambda: edit_ironic(SYSTEM, "ams-1", {"standby": "fra-1"}),
    ):
        with pytest.raises((Conflict, InvalidInput), match="ams and fra do not share a proxy") as refused:
            ask()
        assert refused.value.code == "other_address_space"
    assert not Operation.objects.exists() and fresh(ams).standby is None


def test_a_proxy_that_parts_two_sites_shows_in_readiness_and_stops_a_queued_request(records):
    records.ironic("fra-1", "fra")
    ams = records.ironic("ams-1", standby="fra-1")
    for name, address in {"private": BMC, "public": "redfish://192.31.196.9", "emulated": None, "twin": None}.items():
        records.host(name, state="provisioned", ironic=ams, bmc_address=address or f"redfish://127.0.0.1/{name}")
    records.host("other", site="fra", bmc_address="redfish://127.0.0.1/twin")
    enroll = records.request("enroll", records.host("new", bmc_address="redfish://10.0.0.10"), ironic="fra-1")
    assert get_readiness(SYSTEM, "ams-1").ready

    proxy("fra", FRA)
    admit_queued()

    assert fresh(enroll).error_code == "other_address_space"
    blocked = get_readiness(SYSTEM, "ams-1").blocked
    assert [each.host.name for each in blocked if "do not share a proxy" in each.problems[0]] == ["private", "twin"]
    assert records.request_of("failover", ams).is_open, "The other hosts can move."


def test_automatic_failover_says_that_its_standby_is_behind_another_proxy(records):
    records.ironic("fra-1", "fra")
    ams = records.ironic("ams-1", standby="fra-1", auto_failover=True)
    records.host(state="provisioned", ironic=ams, bmc_address=BMC)
    proxy("fra", FRA)
    Ironic.objects.filter(name="fra-1").update(status="up")
    Ironic.objects.filter(name="ams-1").update(status="down", failing_since=timezone.now() - timedelta(hours=1))

    assert "fra-1 can take no host of ams-1" in consider_failover(ams)
    assert not Operation.objects.exists()


def test_a_host_that_is_in_another_sites_ironic_already_may_move_within_that_site_or_home(apart):
    fra = apart.ironic("fra-1", "fra")
    apart.ironic("fra-2", "fra"), apart.ironic("ams-1")
    apart.host(state="provisioned", ironic=fra, bmc_address=BMC)

    assert get_readiness(SYSTEM, "fra-1", "fra-2").ready and get_readiness(SYSTEM, "fra-1", "ams-1").ready


@pytest.mark.parametrize(
    ("one", "other", "shared"),
    [
        (BMC, "redfish-virtualmedia://10.0.0.9:443/redfish/v1/Systems/2", True),
        (BMC, "ipmi://10.0.0.9", True),
        (BMC, "redfish://10.0.0.9:8443/redfish/v1/Systems/2", False),
        (BMC, "ipmi://10.0.0.9:6230", False),
        (BMC, "redfish://10.0.0.90/redfish/v1/Systems/1", False),
        ("redfish+http://127.0.0.1:8000/a", "redfish+http://127.0.0.1:8000/b", True),
        ("redfish+http://127.0.0.1:8000/a", "redfish://127.0.0.1:8001/b", False),
    ],
)
def test_hosts_share_a_bmc_whatever_system_each_names(records, one, other, shared):
    one, other = records.host("one", bmc_address=one), records.host("other", bmc_address=other)

    assert share_a_bmc(one, other) == share_a_bmc(other, one) == shared
    assert hosts_sharing_bmc(one) == [other] * shared and bmc_call_refusal(one) is None


def test_one_bmc_address_in_two_sites_is_one_bmc_until_a_proxy_parts_them(records):
    ours, theirs = records.host("ours", bmc_address=BMC), records.host("theirs", site="fra", bmc_address=BMC)
    assert hosts_sharing_bmc(ours) == [theirs] and "A host in fra" in bmc_call_refusal(ours).detail

    proxy("fra", FRA)

    assert not share_a_bmc(fresh(ours), fresh(theirs))
    assert hosts_sharing_bmc(fresh(ours)) == [] and bmc_call_refusal(fresh(ours)) is None


def test_an_import_discovery_and_a_listing_each_make_a_new_host_of_an_address_that_another_site_has(apart):
    ams, fra = apart.ironic("ams-1", url=URL), apart.ironic("fra-1", "fra", url=URL)
    for number in (1, 2, 3):
        apart.host(f"h{number}", state="provisioned", ironic=ams, bmc_address=f"redfish://10.0.0.{number}")
    node = node_of(Host.objects.get(name="h3"), 1) | {"uuid": "11111111-2222-4333-8444-555555555555", "extra": {}}
    node["driver_info"] = {"redfish_address": "https://10.0.0.3"}

    import_file(SYSTEM, b"name,bmc_address\nh1,redfish://10.0.0.1\n", {"site": "fra"})
    found = discover(fra, report(mac(2), booted=mac(2), bmc="10.0.0.2"))
    clashes = watch_new_nodes(fra, [WholeNode(node)], {node["uuid"]: node}, fra.created_at)

    assert (clashes, possible_duplicates(found)) == ({}, [])
    addresses = Host.objects.filter(site__name="fra").values_list("bmc_identity", flat=True)
    assert set(addresses) == {"10.0.0.1:443", None, "10.0.0.3:443"}


def test_a_former_host_is_recognised_by_its_bmc_address_only_where_that_means_the_same_machine(records):
    records.request("forget", records.host(bmc_address=BMC))
    found = discover(records.ironic("fra-1", "fra"), report(mac(1), booted=mac(1), bmc="10.0.0.9"))
    assert possible_duplicates(found) == ["It has the same BMC address as a former host of another site."]

    proxy("ams", AMS)

    assert possible_duplicates(fresh(found)) == [] and Ironic.objects.get().former_urls == []


def test_hardware_is_not_read_from_an_address_at_which_another_machine_may_answer(records, monkeypatch):
    monkeypatch.setattr(out_of_band, "HardwareReader", lambda host: pytest.fail("The BMC was called."))
    ironic = records.ironic("ams-1")
    begun, other = (records.host(name, state="provisioned", ironic=ironic) for name in ("begun", "other"))
    operation = records.request("inspect_out_of_band", begun)
    admit_queued()

    proxy("ams", AMS)

    with pytest.raises(OperationFailed, match="another machine may answer"):
        poll(operation, "read_bmc_hardware")
    with pytest.raises(Conflict, match="another machine may answer"):
        records.request("inspect_out_of_band", other)
