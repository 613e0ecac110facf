"""A sweep studies a whole node again only if it, or a record that it is compared with, has changed."""

import copy

import pytest

from inventory.base.encryption import MASK
from inventory.models import Drift, Host, HostArchive, Ironic
from inventory.policy.moves.portability import ESSENTIAL_INTERFACES
from inventory.services.discovery.watched_hosts import WholeNode
from inventory.services.hosts.snapshots import drop_snapshot, snapshot_of
from inventory.services.observing import observations


class Watched:
    """A running host whose node has been swept until nothing was left to store."""

    def __init__(self, records, monkeypatch):
        self.host = host = records.host(state="provisioned", ironic=records.ironic("main"))
        Host.objects.update(image_name="os")
        info = host.bmc.driver_info("root", MASK, True) | {"redfish_client_key": MASK}
        node = {f"{kind}_interface": "redfish" for kind in ESSENTIAL_INTERFACES} | {
            "uuid": str(host.node_uuid),
            "driver": "redfish",
            "provision_state": "active",
            "driver_info": info,
            "instance_info": {},
            "properties": {},
            "extra": {"ironyard": {"host": str(host.pk), "epoch": host.epoch}},
        }
        self.whole = WholeNode(node, ports=[{"uuid": "port", "address": host.boot_mac}])
        self._in_order, self._studied = set(), []
        tampering = observations.tampering
        monkeypatch.setattr(observations, "tampering", lambda *pair: self._studied.append(pair) or tampering(*pair))
        assert [self.sweep() for _ in range(3)] == [1, 1, 0]

    def sweep(self):
        """Return how many nodes were studied."""
        self._studied.clear()
        listing, whole = observations.begin_listing(Ironic.objects.get()), copy.deepcopy(self.whole)
        listing.nodes, listing.whole = {whole.node["uuid"]: whole.node}, {whole.node["uuid"]: whole}
        listing.whole_is_fresh, listing.in_order = True, self._in_order
        observations.record_listing(listing)
        return len(self._studied)


@pytest.fixture
def watched(records, monkeypatch):
    return Watched(records, monkeypatch)


def test_what_a_power_sync_touches_is_no_reason_to_study_a_node(watched):
    watched.whole.node |= {"updated_at": "2030-01-01T00:00:00+00:00", "reservation": "conductor-1"}

    assert watched.sweep() == 0


def test_a_changed_port_reaches_the_snapshot(watched):
    watched.whole.ports[0]["physical_network"] = "storage"

    watched.sweep()

    assert snapshot_of(watched.host)["ports"][0]["physical_network"] == "storage"


def test_a_changed_stamp_stays_drift_until_it_is_put_back(watched):
    for step, drift in ((1, True), (0, True), (-1, False)):
        watched.whole.node["extra"]["ironyard"]["epoch"] += step
        watched.sweep()

        assert Drift.objects.filter(detail__contains="is stamped for").exists() == drift


def test_a_write_to_the_host_that_leaves_its_version_alone_is_noticed(watched):
    Host.objects.update(bmc_address="redfish://127.0.0.1:1/redfish/v1/Systems/other")

    watched.sweep()

    assert "names the BMC" in Drift.objects.get().detail


def test_a_dropped_snapshot_is_stored_again(watched):
    drop_snapshot(watched.host)

    watched.sweep()

    assert HostArchive.objects.get().snapshot_digest


def test_a_new_default_of_the_ironic_supplies_a_missing_secret(watched):
    assert Host.objects.get().missing_secrets == ["redfish_client_key"]
    ironic = Ironic.objects.get()
    ironic.driver_info = {"redfish_client_key": "key"}
    ironic.save()

    watched.sweep()

    assert Host.objects.get().missing_secrets == []
