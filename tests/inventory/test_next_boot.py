import pytest

from console.queries.plans import plan_move
from inventory.models import HostArchive, Ironic
from inventory.policy.access import SYSTEM
from inventory.policy.moves.portability import ESSENTIAL_INTERFACES
from inventory.services.failover.standby_readiness import get_readiness
from inventory.services.hosts.snapshots import store_snapshot
from workflows.ironic.node_copy import adoption_instance_info

BOOT = ["ipxe", "ilo-ipxe", "ilo-virtual-media", "ilo-uefi-https", "redfish-virtual-media"]
OFFERED = {kind: ["noop"] for kind in ESSENTIAL_INTERFACES} | {"boot": BOOT, "deploy": ["direct", "ramdisk"]}
ISO = {"boot_iso": "http://127.0.0.1/live.iso"}


def node(boot, deploy, **instance_info):
    interfaces = {f"{kind}_interface": "noop" for kind in ESSENTIAL_INTERFACES}
    own = {"boot_interface": boot, "deploy_interface": deploy, "instance_info": instance_info}
    return {"driver": "redfish", "driver_info": {}} | interfaces | own


def pair_with(records, found, *, api="1.99", mac="52:54:00:00:00:01"):
    standby = records.ironic("standby", drivers={"redfish": OFFERED})
    Ironic.objects.update(api_version=api)
    main = records.ironic("main", standby="standby")
    store_snapshot(records.host(state="provisioned", ironic=main, boot_mac=mac), {"node": found})
    return main, standby


@pytest.mark.parametrize(
    ("found", "through"),
    [
        (node("ipxe", "direct"), None),
        (node("ipxe", "autodetect"), "direct"),
        (node("ipxe", "ramdisk", deploy_interface="direct"), "direct"),
        (node("ipxe", "ramdisk", **ISO), "ramdisk"),
        (node("ilo-ipxe", "direct"), "ramdisk"),
        (node("redfish-virtual-media", "direct"), "ramdisk"),
    ],
)
def test_rule_1_only_plain_network_boot_is_adopted_through_the_agent(found, through):
    assert adoption_instance_info(found, found).get("deploy_interface") == through


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (node("ilo-virtual-media", "direct"), "ilo-virtual-media"),
        (node("ilo-uefi-https", "direct"), "ilo-uefi-https"),
        (node("ilo-ipxe", "direct"), "has a port"),
        (node("ipxe", "ramdisk", **ISO), "nothing to boot"),
    ],
)
def test_rule_9_a_standby_is_not_ready_for_a_host_that_it_could_not_adopt_or_boot(records, found, cause):
    pair_with(records, found, mac=None)
    assert cause in str(get_readiness(SYSTEM, "main").problems)

    archive = HostArchive.objects.get()
    HostArchive.objects.update(needs={key: archive.needs[key] for key in ("driver", "interfaces", "api", "ties")})
    assert cause in str(get_readiness(SYSTEM, "main").problems)


@pytest.mark.parametrize(
    ("found", "facts", "warning"),
    [
        (node("redfish-virtual-media", "ramdisk", **ISO), {}, "may be served by main"),
        (node("redfish-virtual-media", "ramdisk", **ISO, ramdisk_image_download_source="http"), {}, None),
        (node("ipxe", "direct"), {"api": "1.82"}, "older than 2024.1"),
        (node("ipxe", "direct"), {"mac": None}, "no boot MAC"),
        (node("ipxe", "direct"), {}, None),
    ],
)
def test_a_drain_warns_of_what_a_moved_host_may_not_find_and_still_moves_it(records, found, facts, warning):
    main, standby = pair_with(records, found, **facts)

    plan = plan_move(SYSTEM, main, [standby], "drain")

    assert len(plan.movable) == 1
    assert [warning in each for each in plan.cautions] == [True] if warning else not plan.cautions
