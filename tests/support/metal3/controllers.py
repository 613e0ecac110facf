"""Metal3 controllers on a real API server, with no Ironic behind them."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from inventory.metal3 import management_clusters
from inventory.models import Host, ManagementCluster
from inventory.policy.access import SYSTEM
from tests.support.builders.agent_reports import mac
from tests.support.metal3.capm3 import Metal3
from tests.support.waiting import wait_for
from workflows.metal3 import controller

IMAGE = {"url": "http://127.0.0.1/os", "checksum": "a" * 64, "format": "raw"}


@pytest.fixture
def metal3(transactional_db, records, kube, timings):
    """Two workers run, and only one may act."""
    timings = replace(timings, loop_manager_tick=0.1, controller_tick=0.1, controller_poll=0.1)
    workers = [controller.controllers(timings) for _ in range(2)]
    for worker in workers:
        worker.start()
    yield Metal3(kube)
    for worker in workers:
        worker.stop(10)


def register(kube, **fields):
    asked = {"name": "mgmt", "kubeconfig": kube.kubeconfig, "namespaces": [kube.namespace], "default_site": "ams"}
    return management_clusters.create_management_cluster(SYSTEM, asked | fields)


def wait_for_status(status):
    return wait_for(lambda: ManagementCluster.objects.filter(status=status).first(), f"the status {status}")


def own(records, metal3, name, ironic, state="available", spec=None, **fields):
    """A host, and a resource for it."""
    host = records.host(
        name, state=state, ironic=ironic, site=ironic.site.name, boot_mac=mac(Host.objects.count() + 1), **fields
    )
    Host.objects.filter(pk=host.pk).update(
        **{"power": "on", "image_name": "os"} if state == "provisioned" else {"power": "off"}
    )
    facts = {key: getattr(host, key) for key in ("name", "bmc_address", "bmc_username", "bmc_password", "boot_mac")}
    metal3.add(SimpleNamespace(**facts), {"online": state == "provisioned"} | (spec or {}))
    return host
