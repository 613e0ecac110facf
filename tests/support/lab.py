"""Fixtures for tests that need real Ironics: one lab for the session, left clean by each test."""

import shutil
import threading
import time

import pytest

from deploy.lab import ipmitool
from deploy.lab.certificates import ensure_certificates
from deploy.lab.client import Lab
from deploy.lab.delays import Delays
from deploy.lab.manifest import Manifest
from deploy.lab.plan import IronicPlan, LabPlan, MachinePlan, racks_of_machines
from tests.support.prerequisites import fail_or_skip

SHARED_PLAN = LabPlan(
    ironics=[
        IronicPlan("ams-1", "ams"),
        IronicPlan("ams-2", "ams", auth="http_basic", tls=True, standby_for="ams-1"),
        IronicPlan("fra-1", "fra", auth="http_basic", discovery=True),
    ],
    machines=[
        *racks_of_machines("ams", 3, 4),
        *racks_of_machines("fra", 3, 4),
        *(
            MachinePlan(f"{site}-ipmi-{n}", site, f"rack-{n}", ipmi=True, gpus=2)
            for site in ("ams", "fra")
            for n in (1, 2, 3)
        ),
    ],
    pace=0.05,
)
EMPTYING_SECONDS = 5
KEPT_TABLES = ("alembic_version", "conductors", "conductor_hardware_interfaces")


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with Lab.start(tmp_path_factory.mktemp("lab"), SHARED_PLAN) as running:
        yield running


class MachinePool:
    def __init__(self, lab):
        self._lab = lab
        self._free = list(lab.machines.values())
        self._began = lab.mark()

    def take(self, site="ams", rack=None, *, ipmi=False):
        """A machine that is off and blank, and that this test has not taken yet. Without `ipmi`, it has Redfish."""
        if ipmi and not shutil.which("ipmitool"):
            fail_or_skip(f"There is no ipmitool. {ipmitool.INSTALL}")
        for machine in self._free:
            if (machine.site, machine.ipmi) == (site, ipmi) and rack in (None, machine.rack):
                self._free.remove(machine)
                return machine
        raise LookupError(f"The lab has no machine left in {site} {rack or ''}")

    def has_left(self, site, *, ipmi=False):
        return any((machine.site, machine.ipmi) == (site, ipmi) for machine in self._free)

    def log(self, machine=None, kind=None):
        """The lab's log since this test began. `lab.log` also has what earlier tests did."""
        return self._lab.log(machine, kind, since=self._began)


@pytest.fixture
def machines(lab):
    """Any test that changes the lab asks for this fixture, even if it takes no machine."""
    yield MachinePool(lab)
    restore(lab)


@pytest.fixture(scope="session")
def bmc_lab(tmp_path_factory):
    """A lab of six machines and no Ironic, which this process serves."""
    from deploy.lab.server import serve_machines  # sushy-tools is slow to import

    (directory := tmp_path_factory.mktemp("bmcs") / "lab").mkdir()
    manifest = Manifest.prepare(directory, LabPlan([], racks_of_machines("ams", 1, 6)))
    ensure_certificates(manifest.certificates)
    serve_machines(manifest, {}, threading.Event(), Delays())
    return Lab(manifest.directory)


@pytest.fixture
def bmcs(bmc_lab):
    """Like `machines`, for a fast test that talks to BMCs and needs no Ironic."""
    yield MachinePool(bmc_lab)
    restore_links(bmc_lab)
    bmc_lab.reset_machines()


def restore_links(lab):
    status = lab.status()
    if any(status["delays"].values()):
        lab.set_delays(0, 0)
    for site in status["cut_links"]:
        lab.links[site].restore()
    for name in status["isolated"]:
        lab.ironics[name].reconnect()


def restore(lab):
    planned = {plan.name: plan for plan in SHARED_PLAN.ironics}
    restore_links(lab)
    found = lab.status()["ironics"]
    for name in set(found) - set(planned):
        lab.remove_ironic(name)
    for name, plan in planned.items():
        ironic = lab.ironics[name]
        if ironic.plan.options != plan.options:
            ironic.configure(plan.options)
            ironic.wipe()
        elif found[name]["status"] == "stopped":
            ironic.wipe()  # costs no more than a start
        else:
            if found[name]["status"] == "frozen":
                ironic.thaw()
            if not delete_all_nodes(ironic):
                ironic.wipe()
    # Last, because an Ironic that still has a node may yet power its machine.
    lab.reset_machines()


def delete_all_nodes(ironic):
    """Straight from its database, at a moment when it is working on none."""
    deadline = time.monotonic() + EMPTYING_SECONDS
    while time.monotonic() < deadline:
        with ironic.database() as database:
            if not database.execute("SELECT 1 FROM nodes WHERE reservation IS NOT NULL").fetchall():
                for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                    if table not in KEPT_TABLES:
                        database.execute(f"DELETE FROM {table}")
                return True
        time.sleep(0.02)
    return False
