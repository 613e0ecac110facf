"""The lab's Ironics: what they accept, and what can be done to them."""

import pytest
import requests
from keystoneauth1 import session
from keystoneauth1.identity import v3

from deploy.lab.errors import LabError
from deploy.lab.loopback import direct_session
from deploy.lab.plan import IronicPlan
from tests.support.raw_ironic import Node

IDRAC = {f"{kind}_interface": "idrac-redfish" for kind in ("bios", "management", "power", "vendor", "raid")}


def test_ironic_accepts_the_interfaces_of_every_bmc_scheme(lab, machines):
    redfish = {"driver": "redfish", "raid_interface": "redfish", "firmware_interface": "redfish"}
    idrac = {"driver": "idrac", "firmware_interface": "redfish", **IDRAC}
    for fields in [
        redfish | {"boot_interface": "ipxe"},
        redfish | {"boot_interface": "redfish-virtual-media"},
        redfish | {"boot_interface": "redfish-https"},
        idrac | {"boot_interface": "ipxe"},
        idrac | {"boot_interface": "idrac-redfish-virtual-media"},
    ]:
        Node(lab.ironics["ams-1"], machines.take("ams"), **fields).move("manage", "manageable")


def test_a_frozen_ironic_answers_only_once_thawed(lab, machines):
    ironic = lab.ironics["fra-1"]
    ironic.freeze()
    with pytest.raises(requests.ReadTimeout):
        ironic.request("GET", "nodes", timeout=0.3)
    ironic.thaw()
    assert ironic.request("GET", "conductors").json()["conductors"][0]["alive"]


def test_a_wiped_ironic_comes_back_empty_at_the_same_url(lab, machines):
    ironic = lab.ironics["fra-1"]
    Node(ironic, machines.take("fra"))
    ironic.wipe()
    assert ironic.request("GET", "nodes").json()["nodes"] == []


def test_an_older_ironic_behind_keystone_takes_system_and_project_tokens(lab, machines):
    options = {"DEFAULT": {"pin_release_version": "21.4"}}
    ironic = lab.add_ironic(IronicPlan("old", "ams", auth="keystone", options=options))
    assert ironic.request("GET", "nodes").headers["X-OpenStack-Ironic-API-Maximum-Version"] == "1.82"
    Node(ironic, machines.take("ams")).make_available()

    user = {"username": ironic.username, "password": ironic.password, "user_domain_name": "Default"}
    for scope in [{"system_scope": "all"}, {"project_name": "admin", "project_domain_name": "Default"}]:
        client = session.Session(v3.Password(ironic.keystone_url, **user, **scope), session=direct_session())
        assert client.get(f"{ironic.url}/v1/nodes").ok
    assert direct_session().get(f"{ironic.url}/v1/nodes", headers={"X-Auth-Token": "made-up"}).status_code == 401


def test_an_ironic_that_cannot_start_says_why_and_is_not_kept(lab, machines):
    with pytest.raises(LabError, match="no-such-type"):
        lab.add_ironic(IronicPlan("broken", "ams", options={"DEFAULT": {"enabled_hardware_types": "no-such-type"}}))
    assert "broken" not in lab.status()["ironics"]
