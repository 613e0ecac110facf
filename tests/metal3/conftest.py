from types import SimpleNamespace

import pytest

from tests.support.builders.records import Records
from tests.support.metal3.capm3 import Metal3
from tests.support.metal3.controllers import register
from tests.support.metal3.resources import MAC
from workflows.kubernetes.client import Kube
from workflows.metal3.reconciler import Reconciler


class OneResource(Metal3):
    """The BareMetalHost `h`, which is reconciled when the test says."""

    def __init__(self, kube):
        super().__init__(kube)
        self.client = Kube(kube.kubeconfig)
        self.reconciler = Reconciler(register(kube), self.client)
        self.data = f"/apis/metal3.io/v1alpha1/namespaces/{self.namespace}/hardwaredata"

    def make(self, spec=None, **metadata):
        facts = {"bmc_address": "redfish://127.0.0.1/h", "bmc_username": "u", "bmc_password": "p", "boot_mac": MAC}
        return self.add(SimpleNamespace(name="h", **facts), {"online": True} | (spec or {}), **metadata)

    def give_hardware_data(self, hardware):
        document = {"apiVersion": "metal3.io/v1alpha1", "kind": "HardwareData", "metadata": {"name": "h"}}
        self.kube.create(self.data, document | {"spec": {"hardware": hardware}})

    def hardware_data(self):
        return (self.kube.get(f"{self.data}/h") or {"spec": {"hardware": None}})["spec"]["hardware"]

    def settle(self):
        for _ in range(2):
            self.reconciler.reconcile(self.namespace, "h")
        return (self.get("h") or {}).get("status")

    def condition(self, kind):
        return next(each for each in self.settle()["conditions"] if each["type"] == kind)


@pytest.fixture
def one(transactional_db, kube):
    Records().ironic("ams-1")
    resource = OneResource(kube)
    yield resource
    resource.client.close()
