"""Preprovisioning network data, from a resource's Secret to the ISO that boots the agent."""

import io
import json
import shutil

import pycdlib
import yaml
from django.core import serializers

from deploy.lab.loopback import direct_session
from inventory.metal3.resource import REBOOT
from inventory.models import Event, Host, ManagementCluster, Operation, Resource, Step
from inventory.policy.access import SYSTEM
from inventory.services.ironics import ironic_records
from tests.support.metal3.capm3 import Metal3
from tests.support.metal3.controllers import IMAGE, register
from tests.support.metal3.resources import end, host_in
from tests.support.prerequisites import fail_or_skip
from tests.support.waiting import wait_for
from workflows.metal3 import controller

NAMED = {"preprovisioningNetworkDataName": "net"}
FINALIZER = "baremetalhost.metal3.io/secret"


def network_data(address):
    network = {"id": "n", "network_id": "n", "link": "a", "type": "ipv4", "routes": []}
    return {
        "links": [{"id": "a", "type": "phy", "ethernet_mac_address": "52:54:00:00:00:01"}],
        "networks": [network | {"ip_address": address, "netmask": "255.255.255.0"}],
        "services": [],
    }


def all_records():
    rows = [row for model in (Event, Host, Operation, Resource, Step) for row in model.objects.all()]
    return serializers.serialize("json", rows)


def test_it_says_when_the_boot_interface_or_the_agents_iso_cannot_carry_it(one):
    host_in("available")
    one.secret("net", networkData=json.dumps(network_data("192.0.2.7")))
    one.make(NAMED)
    assert "boots its agent from the network" in one.condition("SpecHonoured")["message"]

    one.patch("h", {"bmc": {"address": "redfish-virtualmedia://127.0.0.1/h"}})
    assert one.condition("SpecHonoured")["status"] == "True"

    ironic_records.edit_ironic(SYSTEM, "ams-1", {"driver_info": {"deploy_iso": "http://127.0.0.1/agent.iso"}})
    assert "deploy_iso" in one.condition("SpecHonoured")["message"]


def test_rule_10_with_an_unusable_secret_no_agent_is_booted_and_a_reboot_still_works(one):
    host_in("provisioned", image_name="os")
    one.make(NAMED | {"image": IMAGE}, annotations={REBOOT: ""})
    assert "no Secret named net" in one.settle()["errorMessage"]
    end(power="on")

    one.secret("net", networkData="marker-address: [")
    one.patch("h", {"image": None})
    assert "not valid YAML" in one.settle()["errorMessage"] and "marker-address" not in json.dumps(one.get("h"))
    assert [each.kind for each in Operation.objects.all()] == ["power"]

    one.secret("net", networkData="links: []")
    assert not one.settle()["errorMessage"] and Host.objects.get().operation.kind == "deprovision"


def test_a_secret_for_an_image_builder_is_reported_and_holds_up_no_provision(one):
    host_in("available")
    one.secret("net", nmstate="interfaces: []")
    one.make(NAMED | {"image": IMAGE})

    assert "no key networkData" in one.condition("SpecHonoured")["message"]
    assert Operation.objects.get().kind == "provision"


def test_its_secret_is_held_until_the_resource_names_another_or_goes(one):
    def held():
        listed = one.kube.get(one.secrets)["items"]
        return [each["metadata"]["name"] for each in listed if FINALIZER in each["metadata"].get("finalizers", [])]

    host_in("available", power="off")
    for name in ("net", "other"):
        one.secret(name, value="links: []")
    one.make(NAMED | {"online": False})
    one.settle()
    assert held() == ["h-bmc", "net"]

    one.patch("h", {"preprovisioningNetworkDataName": "other"})
    one.settle()
    assert held() == ["h-bmc", "other"]

    one.kube.delete(f"{one.hosts}/h")
    assert (one.settle(), held()) == (None, [])


def network_data_in(url):
    with direct_session() as session:
        iso, found = pycdlib.PyCdlib(), io.BytesIO()
        iso.open_fp(io.BytesIO(session.get(url, timeout=30).content))
    iso.get_file_from_iso_fp(found, rr_path="/openstack/latest/network_data.json")
    return iso.pvd.volume_identifier.strip(), json.loads(found.getvalue())


def test_rule_6_it_is_in_the_iso_that_the_machine_boots_even_after_a_move_and_in_no_record(fleet, kube):
    if not shutil.which("mkisofs"):
        missing = "Ironic builds an ISO with mkisofs. Install it: apt-get install genisoimage"
        fail_or_skip(missing)
    for ironic in fleet.pair():
        # Without a ready-made ISO, Ironic builds one. Any file will do for its boot loader.
        parts = {key: value for key, value in ironic.driver_info.items() if key != "deploy_iso"}
        ironic_records.edit_ironic(SYSTEM, ironic.name, {"driver_info": parts | {"bootloader": parts["deploy_kernel"]}})
    metal3, host = Metal3(kube), fleet.host_in("available", labels={"agent": "built"})
    machine, data = fleet.machine(host), network_data("192.0.2.77")
    metal3.secret("net", networkData=yaml.safe_dump(network_data("marker-address")))
    metal3.add(machine, NAMED | {"architecture": "x86_64"}, annotations={"inspect.metal3.io": ""})
    register(kube)
    refused = fleet.finish(wait_for(lambda: Operation.objects.filter(kind="inspect").first()), "failed")
    assert refused.error_code == "network_data_refused" and fleet.log() == []
    metal3.wait(host.name, lambda it: "inspect.metal3.io" not in it["metadata"]["annotations"])

    metal3.secret("net", networkData=yaml.safe_dump(data))
    wait_for(lambda: "192.0.2.77" in Resource.objects.get().agent_network_data, "the Secret to be read")
    metal3.patch(host.name, labels={"ironyard/ironic": "ams-2"})
    fleet.finish(wait_for(lambda: Operation.objects.filter(kind="migrate").first()))
    metal3.annotate(host.name, "inspect.metal3.io")
    # The lab starts no agent from an ISO that Ironic built, so the inspection waits with the ISO inserted.
    (boot,) = wait_for(lambda: fleet.log(kind="boot"), "the machine to boot")

    assert (boot.detail["device"], network_data_in(machine.media())) == ("Cd", (b"config-2", data))
    assert "/ams-2/" in machine.media() and fleet.node(host)["properties"]["cpu_arch"] == "x86_64"
    shown = all_records() + json.dumps([metal3.get(host.name), kube.get(f"/api/v1/namespaces/{kube.namespace}/events")])
    assert "marker-address" not in shown and "192.0.2.77" not in shown


def test_the_nodes_network_data_goes_only_when_a_resource_takes_its_own_back(fleet, monkeypatch):
    host, data = fleet.host_in("available"), network_data("192.0.2.7")
    patch = [{"op": "add", "path": "/network_data", "value": data}]
    wait_for(lambda: fleet.lab.ironics["ams-1"].request("PATCH", f"nodes/{host.node_uuid}", patch).ok)
    # The management cluster is a row alone, so no controller must start for it.
    monkeypatch.setattr(controller, "is_paused", lambda: True)
    link = Resource.objects.create(management_cluster=ManagementCluster.objects.create(name="mgmt"), name="h")
    Host.objects.update(resource=link)

    for given, left in [("", data), ("{}", {})]:
        link.agent_network_data = given
        link.save()
        fleet.run("clean", host, erase=False)
        assert (fleet.node(host)["network_data"] or {}) == left
