"""What a board swap makes of the records. `tests/workflows/test_repairs.py` has it on a real Ironic."""

from uuid import uuid4

import pytest

from inventory.base.errors import Conflict, InvalidInput
from inventory.models import Event, FormerHost, Host
from inventory.policy.access import SYSTEM
from inventory.services.hosts.board_swap import swap_board
from inventory.services.hosts.hardware import store_inventory
from inventory.services.hosts.readings import Found, store_reading
from inventory.services.hosts.snapshots import snapshot_of, store_snapshot
from tests.support.builders import fleet

OLD, OLD_2, CARD, NEW, NEW_2, TYPO = (f"52:54:00:00:00:0{digit}" for digit in range(1, 7))
NODE = {"driver": "redfish", "driver_info": {}, "instance_info": {}, "properties": {}}
PARTS = {
    "node": NODE,
    "ports": [
        {"uuid": "1", "address": OLD, "pxe_enabled": True, "physical_network": "a"},
        {"uuid": "2", "address": OLD_2, "portgroup_uuid": "bond"},
        {"uuid": "3", "address": CARD},
    ],
    "portgroups": [{"uuid": "bond", "address": OLD_2}],
}


def inspect(host, serial, macs, memory=65536):
    host = Host.objects.get(pk=host.pk)
    nics = [{"name": f"eth{number}", "mac_address": mac} for number, mac in enumerate(macs)]
    facts = {"system_vendor": {"serial_number": serial}, "interfaces": nics, "memory": {"physical_mb": memory}}
    store_inventory(host, {"inventory": facts | {"hostname": "agent"}}, {})
    host.save()
    return host


@pytest.fixture
def host(db):
    given = {"boot_mac": OLD, "labels": {"role": "db"}}
    host = fleet.make_host("db-1", given=given, state="provisioned", ironic=fleet.make_ironic(), node_uuid=uuid4())
    store_snapshot(host, PARTS)
    return inspect(host, "OLD-BOARD", [OLD, OLD_2, CARD])


def addresses(host, kind="ports"):
    return [record["address"] for record in snapshot_of(host)[kind]]


def test_the_host_stays_itself_and_a_failover_would_build_the_new_ports(host):
    new = {"bmc_address": "redfish://192.0.2.77/redfish/v1/Systems/1", "bmc_password": "marker-of-the-board"}
    swapped = swap_board(SYSTEM, host.pk, new | {"macs": [NEW.upper(), NEW_2, CARD]})

    kept = ("pk", "name", "labels", "state", "node_uuid", "epoch")
    assert [getattr(swapped, each) for each in kept] == [getattr(host, each) for each in kept]
    assert (swapped.boot_mac, swapped.serial, swapped.bmc_password) == (NEW, None, "marker-of-the-board")
    assert swapped.generation != swapped.observed_generation
    assert (addresses(host), addresses(host, "portgroups")) == ([NEW, NEW_2, CARD], [NEW_2])
    assert snapshot_of(host)["ports"][0]["physical_network"] == "a"
    # The observer may read the node before it has followed.
    store_snapshot(swapped, PARTS)
    assert addresses(host) == [NEW, NEW_2, CARD]
    assert FormerHost.objects.get().serial == "OLD-BOARD"
    assert Event.objects.get(type="host.board_swapped").changes["macs"]["before"] == [OLD, OLD_2, CARD]
    assert "marker-of" not in str(list(Event.objects.values()))


def test_the_next_inspection_reports_a_forgotten_dimm_and_not_the_board(host):
    swap_board(SYSTEM, host.pk, {"macs": [NEW, NEW_2, CARD]})

    inspected = inspect(host, "NEW-BOARD", [NEW, NEW_2, CARD], memory=32768)

    assert ([change["part"] for change in inspected.hardware_changes], inspected.twin) == (["memory"], None)


def test_rule_9_ironics_cache_of_the_old_board_is_not_believed(host):
    cached = Found(bios={"LogicalProc": "Disabled"}, raid=[{"raid_level": "1"}])
    store_reading(host, cached)

    swap_board(SYSTEM, host.pk, {"bmc_password": "that of the new board"})

    reading = store_reading(host, cached)
    assert (reading.bios, reading.raid) == (None, cached.raid)
    assert store_reading(host, cached, refreshed=True).bios == cached.bios
    assert store_reading(host, Found(bios={"LogicalProc": "Enabled"})).bios == {"LogicalProc": "Enabled"}


def test_a_host_that_was_given_the_old_board_is_no_duplicate_afterwards(host):
    other = inspect(fleet.make_host("other"), "OLD-BOARD", [OLD, OLD_2])
    assert other.twin == host

    swap_board(SYSTEM, host.pk, {"macs": [NEW, NEW_2, CARD]})

    assert Host.objects.get(pk=other.pk).twin is None


@pytest.mark.parametrize("second", [NEW, OLD])
def test_a_typo_is_corrected_whether_or_not_the_node_took_it(host, second):
    swap_board(SYSTEM, host.pk, {"macs": [TYPO, OLD_2, CARD]})

    corrected = swap_board(SYSTEM, host.pk, {"macs": [second, OLD_2, CARD]})

    assert corrected.replaced_macs == {mac: second for mac in (OLD, TYPO) if mac != second}
    assert addresses(host) == [second, OLD_2, CARD]


def test_what_is_another_hosts_or_would_break_a_bond_is_refused_whole(host):
    other = fleet.make_host("other", given={"bmc_address": "redfish://192.0.2.99"}, macs=[NEW_2])
    refused = {
        "other in ams": {"macs": [NEW, NEW_2, CARD]},
        "bmc_address": {"macs": [NEW, OLD_2, CARD], "bmc_address": other.bmc_address},
        "bond": {"boot_mac": NEW},
        "not a MAC": {"macs": ["eth0"]},
        "Give the new": {},
    }
    for cause, data in refused.items():
        with pytest.raises(InvalidInput, match=cause):
            swap_board(SYSTEM, host.pk, data)
    assert Host.objects.get(pk=host.pk).version == host.version
    assert addresses(host) == [OLD, OLD_2, CARD]

    fleet.ask("power", host, action="on")
    with pytest.raises(Conflict, match="busy"):
        swap_board(SYSTEM, host.pk, {"bmc_password": "another"})


def test_the_dialog_offers_the_present_macs_and_names_a_bad_line(host, admin_client):
    address = f"/hosts/{host.pk}/swap-board/"
    assert f"{OLD}\n{OLD_2}\n{CARD}" in admin_client.get(address).text
    form = {"key": "k", "bmc_address": host.bmc_address, "bmc_password": ""}

    assert list(admin_client.post(address, form | {"macs": "nonsense"}).context["form"].errors) == ["macs"]
    assert admin_client.post(address, form | {"macs": f"{NEW}\r\n\r\n{NEW_2}\r\n{CARD}\r\n"}).status_code == 302

    swapped = Host.objects.get(pk=host.pk)
    assert (swapped.macs, swapped.bmc_password) == ([NEW, NEW_2, CARD], host.bmc_password)
