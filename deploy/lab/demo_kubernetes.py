"""The demo registers its management cluster, and writes there what a user and Cluster API Provider Metal3 would."""

import threading
from contextlib import closing, suppress
from typing import Any

from deploy.lab.client import Lab
from deploy.lab.demo import Api, Progress, Stopped
from deploy.lab.handles import LabMachine
from deploy.lab.images import Image
from deploy.lab.kubernetes_client import KubernetesClient, accepted
from deploy.lab.kubernetes_service import NAMESPACE, KubernetesService

MANAGEMENT_CLUSTER = "lab"
WORKLOAD_CLUSTER = "shop"
IMAGE = "ubuntu-24.04"
METAL3 = "metal3.io/v1alpha1"
CAPM3 = "infrastructure.cluster.x-k8s.io/v1beta1"
COLLECTIONS = {
    "Secret": f"/api/v1/namespaces/{NAMESPACE}/secrets",
    "BareMetalHost": f"/apis/{METAL3}/namespaces/{NAMESPACE}/baremetalhosts",
    "Metal3Machine": f"/apis/{CAPM3}/namespaces/{NAMESPACE}/metal3machines",
}

Resource = dict[str, Any]


def populate_kubernetes(lab: Lab, service: KubernetesService, url: str, token: str, stop: threading.Event) -> None:
    """Fill the management cluster. A second call does only what is left, and brings back nothing that was removed."""
    api, progress = Api(url, token, stop), Progress(service.directory / "demo.json")
    machines = [machine for machine in lab.machines.values() if machine.hardware.plan.for_kubernetes]
    with suppress(Stopped), closing(service.connect()) as client:
        if not progress.get("registered"):
            sites = sorted({machine.site for machine in machines})
            _wait_for_ironics(api, sites)
            _register(api, client.manifest.kubeconfig(), default_site=sites[0])
            progress.set("registered")
        create_resources(client, progress, demo_resources(machines, lab.images[IMAGE]))


def _wait_for_ironics(api: Api, sites: list[str]) -> None:
    """Wait until each site has an Ironic that accepts hosts. The demo's fleet adds them meanwhile."""
    while set(sites) - {i["site"] for i in api.listing("ironics") if i["accepts_hosts"] and i["status"] != "unknown"}:
        api.pause()


def _register(api: Api, kubeconfig: str, default_site: str) -> None:
    record = {"kubeconfig": kubeconfig, "namespaces": [NAMESPACE], "default_site": default_site}
    if any(cluster["name"] == MANAGEMENT_CLUSTER for cluster in api.listing("management-clusters")):
        api.call("PATCH", f"management-clusters/{MANAGEMENT_CLUSTER}/", record)
    else:
        api.call("POST", "management-clusters/", {"name": MANAGEMENT_CLUSTER, **record})


def create_resources(client: KubernetesClient, progress: Progress, resources: list[Resource]) -> None:
    for resource in resources:
        key = f"{resource['kind']}/{resource['metadata']['name']}"
        if not progress.get(key):
            reply = client.request("POST", f"{COLLECTIONS[resource['kind']]}?fieldValidation=Strict", resource)
            if reply.status_code != 409:  # made just before a crash
                accepted(reply)
            progress.set(key)


def demo_resources(machines: list[LabMachine], image: Image) -> list[Resource]:
    """Return the demo's resources, each after those that it refers to.

    One machine of each site is claimed, in different racks.
    """
    resources = []
    for number, site in enumerate(sorted({machine.site for machine in machines})):
        in_site = [machine for machine in machines if machine.site == site]
        for machine in in_site:
            secret, host = _bmc_secret(machine), _host(machine)
            if machine is in_site[number % len(in_site)]:
                resources += _claim(machine, host, secret, image)
            resources += [secret, host]
    return resources


def _resource(api_version: str, kind: str, name: str, **fields: Any) -> Resource:
    metadata = {"name": name, "namespace": NAMESPACE, "labels": {}}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def _bmc_secret(machine: LabMachine) -> Resource:
    credentials = {"username": machine.bmc_username, "password": machine.bmc_password}
    return _resource("v1", "Secret", f"{machine.name}-bmc", stringData=credentials)


def _host(machine: LabMachine) -> Resource:
    bmc = {"address": machine.bmc_address, "credentialsName": f"{machine.name}-bmc"}
    spec = {"online": False, "bootMACAddress": machine.boot_mac, "bmc": bmc}
    host = _resource(METAL3, "BareMetalHost", machine.name, spec=spec)
    host["metadata"]["labels"] = {
        "ironyard/site": machine.site,
        "infrastructure.cluster.x-k8s.io/failure-domain": machine.rack,
    }
    return host


def _claim(machine: LabMachine, host: Resource, bmc_secret: Resource, image: Image) -> list[Resource]:
    """Change the host and its Secret as a claim does, and return the consumer and its user data."""
    name = f"{WORKLOAD_CLUSTER}-worker-{machine.site}"
    source = {"url": image.url, "checksum": image.checksum, "checksumType": "sha256"}
    user_data = _resource("v1", "Secret", name, stringData={"value": f"#cloud-config\nhostname: {name}\n"})
    consumer = _resource(CAPM3, "Metal3Machine", name, spec={"image": source, "failureDomain": machine.rack})
    consumer["metadata"]["annotations"] = {"metal3.io/BareMetalHost": f"{NAMESPACE}/{machine.name}"}
    host["spec"] |= {
        "consumerRef": {"apiVersion": CAPM3, "kind": "Metal3Machine", "name": name, "namespace": NAMESPACE},
        "image": source | {"format": image.format},
        "userData": {"name": name, "namespace": NAMESPACE},
        "automatedCleaningMode": "metadata",
        "online": True,
    }
    for resource in (host, bmc_secret, user_data, consumer):
        resource["metadata"]["labels"]["cluster.x-k8s.io/cluster-name"] = WORKLOAD_CLUSTER
    return [user_data, consumer]
