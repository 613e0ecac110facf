"""The real CAPM3 claims hosts in two sites, provisions them, remediates one, pauses its cluster and releases them."""

import itertools
import json
import re

from inventory.models import Resource
from tests.conformance.programs import PROVIDER
from tests.support.metal3.capm3 import PAUSED, STATUS, USER_DATA, Metal3
from tests.support.metal3.management import add_management_cluster, refused_writes
from tests.support.waiting import wait_for

IRONICS = ["ams-1", "fra-1"]
DOMAIN = "infrastructure.cluster.x-k8s.io/failure-domain"
UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def test_capm3_claims_provisions_remediates_and_releases(cluster_api, fleet, metal3, lab, kube):
    def happened(machine, *kinds):
        return [entry.kind for entry in lab.log(machine, since=mark) if entry.kind in kinds]

    ams, fra = fleet.machines.take("ams"), fleet.machines.take("fra")
    image, cleaning = lab.images["debian-12"], {ams: "metadata", fra: "disabled"}
    fleet.ironic("ams-1")
    fleet.ironic("fra-1")
    add_management_cluster(kube)
    for machine in (ams, fra):
        metal3.add(machine, labels={"ironyard/site": machine.site, DOMAIN: f"{machine.site}-a"})
    for machine in (ams, fra):
        metal3.wait_for_state(machine.name, "available", poweredOn=False)

    # Each Machine has the name of the host that its failure domain should lead it to.
    mark = lab.mark()
    cluster_api.add_cluster()
    for machine in (ams, fra):
        cluster_api.add_machine(machine.name, image, f"{machine.site}-a", cleaning[machine], machine is ams)
    for machine in (ams, fra):
        resource = metal3.wait_for_state(machine.name, "provisioned", poweredOn=True)
        drive = machine.config_drive()
        assert resource["spec"]["consumerRef"]["name"] == drive["meta_data"]["local-hostname"] == machine.name
        assert (drive["user_data"], happened(machine, "image_write")) == (USER_DATA, ["image_write"])
        assert drive["network_data"]["links"][0]["ethernet_mac_address"] == machine.boot_mac
        cluster_api.join(machine.name, drive["meta_data"])
    for name in (ams.name, fra.name):
        ready = cluster_api.wait("Metal3Machine", name, lambda it: it["status"]["ready"], "to be ready")
        assert ready["spec"]["providerID"] == f"metal3://{kube.namespace}/{name}/{name}"
        assert kube.get(f"/api/v1/nodes/{name}")["spec"]["providerID"] == ready["spec"]["providerID"]
    known = Resource.objects.exclude(consumer="").values_list("name", "cluster_name", "control_plane")
    assert set(known) == {(ams.name, "prod", True), (fra.name, "prod", False)}
    assert metal3.claimable() == []

    mark = lab.mark()
    cluster_api.remediate(ams.name)
    metal3.wait_for_state(ams.name, "provisioned", poweredOn=False)
    cluster_api.wait(
        "Metal3Remediation",
        ams.name,
        lambda it: it["status"]["phase"] == "Waiting" and not it["metadata"].get("finalizers"),
        "to find the host on again",
    )
    kube.delete(cluster_api.path("Metal3Remediation", ams.name))
    assert (happened(ams, "boot", "disk_erase", "image_write"), ams.running()) == (["boot"], "disk")

    mark = lab.mark()
    cluster_api.pause(True)
    wait_for(lambda: Resource.objects.filter(governs=False).count() == 2, "both resources to be paused")
    cluster_api.pause(False)
    for name in (ams.name, fra.name):
        metal3.wait(name, lambda it: not {PAUSED, STATUS} & it["metadata"]["annotations"].keys(), "to be unpaused")
    wait_for(lambda: not Resource.objects.filter(governs=False).exists(), "both resources to be in charge")
    assert lab.log(since=mark) == []

    for name in (ams.name, fra.name):
        kube.delete(cluster_api.path("Metal3Machine", name))
    for name in (ams.name, fra.name):
        cluster_api.wait("Metal3Machine", name, lambda it: it is None, "to go")
        metal3.wait_for_state(name, "available", poweredOn=False)
    assert [happened(machine, "disk_erase", "image_write") for machine in (ams, fra)] == [["disk_erase"], []]
    assert metal3.claimable() == [ams.name, fra.name]
    assert refused_writes(kube) == []

    real = {machine: patches(kube, PROVIDER, machine.name) for machine in (ams, fra)}
    kube.namespace = kube.new_namespace()  # No controller watches this one.
    for machine in (ams, fra):
        replay(Metal3(kube), machine, image, cleaning[machine], remediated=machine is ams)
        assert patches(kube, "lab", machine.name) == real[machine]


def replay(metal3, machine, image, cleaning, remediated):
    """The same life as the tests that always run give a host."""
    metal3.add(machine, labels={"ironyard/site": machine.site})
    metal3.claim(machine.name)
    metal3.provision(machine.name, image, cleaning)
    remediation = (metal3.remediate, metal3.end_remediation) if remediated else ()
    for step in (*remediation, metal3.pause, metal3.unpause, metal3.release, metal3.unclaim):
        step(machine.name)


def patches(kube, by, name):
    """Those to one BareMetalHost, without repeats and without what differs from run to run."""
    found = []
    for write in kube.writes(by=by):
        if (write.verb, write.resource, write.namespace, write.name) == (
            "patch",
            "baremetalhosts",
            kube.namespace,
            name,
        ):
            body = {part: value for part, value in write.body.items() if value}
            if STATUS in (annotations := body.get("metadata", {}).get("annotations") or {}):
                annotations[STATUS] = "hardware" in json.loads(annotations[STATUS])
            found.append(json.loads(UID.sub("UID", json.dumps(body)).replace(kube.namespace, "NAMESPACE")))
    return [body for body, _ in itertools.groupby(found)]
