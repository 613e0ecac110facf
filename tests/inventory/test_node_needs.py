"""What the records say of nodes that the lab cannot run: vendors' drivers, and Ironics with Neutron."""

import pytest

from inventory.base.encryption import MASK
from inventory.base.errors import InvalidInput
from inventory.models import Host, HostArchive, Ironic
from inventory.models.recoverability import UNRECOVERABLE
from inventory.policy.access import SYSTEM
from inventory.policy.moves.portability import ESSENTIAL_INTERFACES, needs_of, obstacles
from inventory.policy.routing import lacking
from inventory.services.discovery.watched_hosts import WholeNode
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts.deployments import store_deployment, stored_deployment
from inventory.services.hosts.hardware import holder_of_machine
from inventory.services.hosts.snapshots import snapshot_of, store_snapshot
from inventory.services.ironics import ironic_records
from inventory.services.observing.observations import begin_listing, record_listing
from tests.support.builders.by_hand import fresh
from workflows.ironic import node_copy
from workflows.ironic.instance import earlier_settings
from workflows.ironic.node_settings import bmc_driver_info

OFFERS = {
    "boot": ["ipxe", "redfish-virtual-media"],
    "deploy": ["direct", "ramdisk"],
    "management": ["noop"],
    "network": ["flat", "noop"],
    "power": ["redfish", "ilo", "ipmitool", "idrac-wsman", "snmp", "staging-amt"],
    "storage": ["noop"],
}
DRIVERS = dict.fromkeys(("redfish", "ilo5", "intel-ipmi", "idrac", "snmp", "staging-amt"), OFFERS)
SIGNED = "http://127.0.0.1/os.iso?token=marker-token&type=x"


def account(protocol, username="root"):
    return {f"{protocol}_address": "127.0.0.1", f"{protocol}_username": username, f"{protocol}_password": MASK}


def node_with(driver="redfish", power="redfish", **fields):
    usual = {f"{kind}_interface": OFFERS[kind][0] for kind in ESSENTIAL_INTERFACES} | {"network_interface": "noop"}
    empty = {name: {} for name in ("driver_info", "instance_info", "properties", "extra")}
    return usual | empty | {"driver": driver, "power_interface": power, "provision_state": "active"} | fields


@pytest.fixture
def adopt(records):
    """Return a function that gives `main`, whose standby is `standby`, a running host with that node."""
    records.ironic("standby", drivers=DRIVERS)
    main = records.ironic("main", drivers=DRIVERS, standby="standby")

    def adopt(node, **parts):
        host = records.host(state="provisioned", ironic=main)
        host.bmc_address, host.bmc_username, host.bmc_password = None, "", ""
        store_snapshot(host, {"node": node, **parts})
        host.save()
        return host

    return adopt


def standby(**edits):
    return ironic_records.edit_ironic(SYSTEM, "standby", edits)


def problems():
    return " ".join(problem for blocked in get_readiness(SYSTEM, "main").blocked for problem in blocked.problems)


def copy_of(host):
    return node_copy.node_document(fresh(host), snapshot_of(host), standby(), 2)


def sweep(host, node):
    listing, uuid = begin_listing(Ironic.objects.get(name="main")), str(host.node_uuid)
    listing.nodes = {uuid: node | {"uuid": uuid}}
    listing.whole, listing.whole_is_fresh = {uuid: WholeNode(listing.nodes[uuid])}, True
    record_listing(listing)
    return fresh(host)


@pytest.mark.parametrize(
    ("driver", "power", "protocols"),
    [
        ("ilo5", "ilo", ["ilo"]),
        ("ilo5", "ilo", ["ilo", "ipmi"]),
        ("intel-ipmi", "ipmitool", ["ipmi"]),
        ("idrac", "idrac-wsman", ["drac"]),
        ("staging-amt", "staging-amt", ["amt"]),
    ],
)
def test_rule_9_a_host_is_recoverable_once_it_has_the_password_of_its_driver(adopt, driver, power, protocols):
    info = {key: value for protocol in protocols for key, value in account(protocol).items()}
    host = adopt(node_with(driver, power, driver_info=info | {"image_server_password": MASK}))
    assert not host.recoverable and "BMC password" in problems()

    host.bmc_password = "marker-new"
    host.save()

    assert (host.recoverable, problems()) == (True, "")
    assert copy_of(host)["driver_info"] == info | {f"{protocol}_password": "marker-new" for protocol in protocols}
    assert node_copy.losses(host, snapshot_of(host), standby(), False) == ["the masked image_server_password"]


@pytest.mark.parametrize(
    ("driver", "power", "info", "key"),
    [
        ("snmp", "snmp", {"snmp_auth_key": MASK}, "snmp_auth_key"),
        ("idrac", "idrac-wsman", account("redfish") | account("drac", "another"), "drac_password"),
        (
            "ilo5",
            "ilo",
            account("ilo") | {"ilo_change_password": MASK, "snmp_auth_user": "u", "snmp_auth_prot_password": MASK},
            "snmp_auth_prot_password",
        ),
    ],
)
def test_rule_9_a_secret_that_is_not_the_bmc_password_comes_from_the_ironics_defaults(adopt, driver, power, info, key):
    node = node_with(driver, power, driver_info=info)
    host = adopt(node)
    host.bmc_password = "marker-new"
    host.save()
    assert not host.recoverable and key in problems()
    assert list(Host.objects.filter(UNRECOVERABLE)) == [host]

    ironic_records.edit_ironic(SYSTEM, "main", {"driver_info": {key: "marker-other"}})

    assert (sweep(host, node).recoverable, problems()) == (True, "")
    assert copy_of(host)["driver_info"][key] == "marker-other"


def test_an_earlier_releases_record_is_refused_by_a_move_and_put_right_by_the_next_sweep(adopt):
    node = node_with("ilo5", "ilo", driver_info=account("ilo"))
    host = adopt(node, ports=[], portgroups=[], allocations=[])
    Host.objects.update(node_has_password=False)
    HostArchive.objects.update(needs={key: host.archive.needs[key] for key in ("driver", "interfaces", "api", "ties")})
    assert problems() == ""

    assert "BMC password" in str(obstacles(fresh(host), needs_of(snapshot_of(host)), standby()))
    assert not sweep(host, node).recoverable and "BMC password" in problems()


@pytest.mark.parametrize(
    ("interface", "instance_info", "deployed", "stops_it"),
    [
        ("ramdisk", {"boot_iso": f"http://127.0.0.1/os.iso?token={MASK}"}, SIGNED, None),
        ("ramdisk", {"boot_iso": f"http://127.0.0.1/os.iso?token={MASK}"}, None, "boot_iso"),
        ("ramdisk", {"boot_iso": f"http://127.0.0.1/other.iso?token={MASK}"}, SIGNED, "boot_iso"),
        ("ramdisk", {"kernel": "k", "kernel_append_params": f"token={MASK}"}, None, "kernel_append_params"),
        ("direct", {"image_source": f"http://127.0.0.1/os?token={MASK}"}, None, None),
    ],
)
def test_rule_10_a_masked_value_stops_a_move_only_if_the_machine_boots_from_it_and_it_is_not_known(
    adopt, interface, instance_info, deployed, stops_it
):
    host = adopt(
        node_with(deploy_interface=interface, boot_interface="redfish-virtual-media", instance_info=instance_info)
    )
    store_deployment(host, {"url": deployed})

    assert f"masks a secret in its {stops_it}," in problems() if stops_it else not problems()
    assert MASK not in str(node_copy.known_instance_info(snapshot_of(host)["node"], stored_deployment(host)))


def test_an_undone_rebuild_leaves_neither_a_mask_nor_the_new_image():
    original = node_with(instance_info={"image_source": f"http://127.0.0.1/os.iso?token={MASK}"})

    assert earlier_settings(original, {"url": SIGNED})["instance_info/image_source"] == SIGNED
    assert earlier_settings(original, {})["instance_info/image_source"] is None


def test_a_masked_agent_image_that_nothing_replaces_is_a_risk(adopt):
    info = {"deploy_iso": f"http://127.0.0.1/agent.iso?token={MASK}"}
    host = adopt(node_with(boot_interface="redfish-virtual-media", driver_info=info))
    assert "no agent image" in problems() and copy_of(host)["driver_info"] == {}

    standby(driver_info={"deploy_iso": "http://127.0.0.1/agent.iso"})
    assert problems() == ""


def test_a_default_that_was_copied_with_its_mask_is_refused(adopt):
    with pytest.raises(InvalidInput, match="holds a mask"):
        standby(driver_info={"deploy_iso": f"http://127.0.0.1/agent.iso?token={MASK}"})


@pytest.mark.parametrize(
    ("edited", "address"),
    [
        ("redfish://127.0.0.1/bmc7/redfish/v1/Systems/1", "https://127.0.0.1/bmc7/redfish/v1/"),
        ("redfish+http://127.0.0.1:81/bmc7/redfish/v1/Systems/1", "http://127.0.0.1:81/bmc7/redfish/v1/"),
        ("redfish://127.0.0.1:81/redfish/v1/Systems/1", "https://127.0.0.1:81"),
    ],
)
def test_a_service_root_is_kept_until_the_address_leads_past_the_gateway(edited, address):
    info = {"redfish_address": "127.0.0.1/bmc7/redfish/v1/", "redfish_system_id": "/bmc7/redfish/v1/Systems/1"}

    assert bmc_driver_info(Host(bmc_address=edited), node_with(driver_info=info))["redfish_address"] == address


def test_a_machine_is_not_the_twin_of_its_child_node(records, adopt):
    card = records.host("dpu", ironic=standby(), boot_mac="52:54:00:00:00:07")
    host = adopt(node_with(), children=[{"uuid": str(card.node_uuid)}])
    host.macs, host.boot_mac = [card.boot_mac], card.boot_mac

    assert holder_of_machine(host) is None


@pytest.mark.parametrize(
    ("state", "own", "setting", "offered", "becomes"),
    [
        ("provisioned", "flat", "", ["flat", "noop"], "flat"),
        ("provisioned", "flat", "", ["noop"], None),
        ("provisioned", "flat", "noop", ["flat", "noop"], "noop"),
        ("provisioned", "noop", "flat", ["flat", "noop"], "noop"),
        ("provisioned", "noop", "flat", ["flat"], "flat"),
        ("enrolled", "noop", "flat", ["flat", "noop"], "flat"),
        ("enrolled", "noop", "neutron", ["flat", "noop"], None),
    ],
)
def test_a_move_gives_a_node_the_targets_network_interface_unless_a_running_system_would_suffer(
    adopt, state, own, setting, offered, becomes
):
    host = adopt(node_with(network_interface=own))
    Host.objects.update(state=state)
    drivers = {"redfish": OFFERS | {"network": offered}}
    Ironic.objects.filter(name="standby").update(network_interface=setting, drivers=drivers)

    assert becomes in (None, copy_of(host).get("network_interface"))
    assert ("network interface" in problems()) == (becomes is None)
    lost = node_copy.losses(fresh(host), snapshot_of(host), standby(), False)
    assert bool(lost) == (becomes not in (None, own))


def test_a_network_interface_is_checked_against_what_the_ironic_offers(records):
    ironic = records.ironic("standby", drivers=DRIVERS, network_interface="neutron")
    assert "neutron network interface" in lacking(ironic, records.host())

    with pytest.raises(InvalidInput, match="Choose flat or noop"):
        standby(network_interface="ovs")
    assert lacking(standby(network_interface="noop"), Host.objects.get()) is None
    assert standby(network_interface=None).network_interface == ""


def test_rule_9_a_move_to_a_ready_made_iso_says_that_the_agent_loses_its_network_data(adopt):
    host = adopt(node_with(boot_interface="redfish-virtual-media", network_data={"links": []}))
    target = standby()
    assert node_copy.losses(host, snapshot_of(host), target, False) == []

    target.driver_info = {"deploy_iso": "http://127.0.0.1/agent.iso"}

    assert ["network data" in loss for loss in node_copy.losses(host, snapshot_of(host), target, False)] == [True]
