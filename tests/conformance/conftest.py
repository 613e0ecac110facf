from dataclasses import replace

import pytest

from deploy.lab.client import Lab
from tests.conformance.cluster_api import ClusterApi
from tests.conformance.programs import Provider
from tests.conformance.real_operator import Operator
from tests.support.lab import SHARED_PLAN, MachinePool
from tests.support.metal3.capm3 import Metal3
from tests.support.metal3.runbook import Runbook


@pytest.fixture
def lab(request, tmp_path_factory):
    """It has only those of the shared lab's Ironics that the module lists."""
    ironics = [plan for plan in SHARED_PLAN.ironics if plan.name in request.module.IRONICS]
    with Lab.start(tmp_path_factory.mktemp("lab"), replace(SHARED_PLAN, ironics=ironics)) as running:
        yield running


@pytest.fixture
def machines(lab):
    return MachinePool(lab)


@pytest.fixture
def metal3(kube):
    return Metal3(kube)


@pytest.fixture
def cluster_api(kube, tmp_path):
    """CAPM3 runs, and waits for Machines."""
    core, provider = ClusterApi(kube), Provider(kube, tmp_path)
    try:
        provider.start()
        provider.add_webhooks()
        yield core
    finally:
        provider.delete_webhooks()
        provider.stop()
        print(*[line[:600] for line in provider.log if line.startswith("E")][-10:], sep="\n")


@pytest.fixture
def operator(metal3, lab, tmp_path):
    """A baremetal-operator for ams-1, not yet started."""
    program = Operator(metal3, tmp_path, lab.ironics["ams-1"])
    yield program
    program.delete_webhooks()
    program.stop()
    print(
        *[line[:600] for line in program.log if '"level":"error"' in line and "been modified" not in line][-10:],
        sep="\n",
    )


@pytest.fixture
def runbook(fleet, metal3, operator, tmp_path):
    return Runbook(fleet, metal3, operator, tmp_path)
