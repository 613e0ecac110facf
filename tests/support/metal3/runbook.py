"""The steps that docs/metal3.md gives for a take-over and for the way back, each with all that it may change."""

import itertools
import json
from contextlib import contextmanager
from fnmatch import fnmatchcase

from inventory.metal3 import management_clusters
from inventory.models import Host, Resource
from inventory.policy.access import SYSTEM
from tests.support.metal3.management import add_management_cluster
from tests.support.metal3.snapshots import changes, snapshot
from tests.support.waiting import wait_for

# Enough for the operator to have registered a host anew, adopted its node and seen to its power, if it meant to.
RECONCILIATIONS_AT_REST = 5
TAKING_OVER = (
    "added node extra ironyard *",
    "added node driver_info deploy_*",
    "added resource metadata annotations ironyard/current-ironic",
    "added resource status conditions SpecHonoured",
    # A free host's node is made available with no cleaning, and an externally provisioned host's is protected.
    "changed node provision_state",
    "changed node automated_clean",
    "changed node protected",
)
MIGRATING = (
    "changed node extra ironyard *",
    "changed node driver_info deploy_*",
    "changed resource metadata annotations ironyard/current-ironic",
    # Ironic masks these two, so they cannot be copied.
    "removed node instance_info configdrive",
    "removed node instance_info image_url",
)
LEAVING = (
    "removed resource metadata annotations ironyard/current-ironic",
    "removed resource status conditions SpecHonoured",
)
FORGETTING = ("removed node extra ironyard *", "changed node protected", "removed node instance_uuid")
RESUMING = (
    "removed node driver_info deploy_*",
    "* node automated_clean",
    # What the operator fills in for a host that it has not had before.
    "changed node name",
    "added node properties cpu_arch",
    "added resource spec architecture",
    "added resource status hardwareProfile",
)


def _bears_no_mark(resource):
    marks = [*resource["metadata"].get("annotations", {}), *(each["type"] for each in resource["status"]["conditions"])]
    return not {"ironyard/current-ironic", "SpecHonoured"} & set(marks)


class Runbook:
    """A step that changes anything else, or touches a machine, is noted in `surprises`, and the run goes on."""

    def __init__(self, fleet, metal3, operator, directory):
        self.fleet, self.metal3, self.operator = fleet, metal3, operator
        self.machines, self.surprises = [], []
        self._directory = directory
        self._last = None  # the snapshots that the step before ended with

    def add(self, spec, scheme="redfish-virtualmedia", installed=False, **metadata):
        machine = self.fleet.machines.take("ams")
        self.machines.append(machine)
        if installed:
            machine.install()
        bmc = {"address": machine.bmc_url(scheme), "credentialsName": f"{machine.name}-bmc"}
        self.metal3.add(machine, {"bmc": bmc} | spec, **metadata)
        return machine

    def _snapshots(self):
        ironics = [ironic for ironic in self.fleet.lab.ironics.values() if ironic.site == "ams"]
        return {machine.name: snapshot(self.metal3, ironics, machine) for machine in self.machines}

    @contextmanager
    def step(self, title, may_change=()):
        before, mark = self._last or self._snapshots(), self.fleet.lab.mark()
        yield
        after = self._last = self._snapshots()
        (self._directory / f"{title}.json").write_text(json.dumps({"before": before, "after": after}, indent=1))
        found = [f"{entry.machine} {entry.kind} {entry.detail}" for entry in self.fleet.lab.log(since=mark)]
        for name in before:
            for change, values in changes(before[name], after[name]).items():
                if not any(fnmatchcase(change, pattern) for pattern in may_change):
                    found.append(f"{name} {change} {values}")
        self.surprises += [f"{title}: {each}" for each in found]

    def wait_for_ironyard(self):
        """Until each resource has its host, has said so, and has nothing more to ask for."""

        def at_rest():
            taken = Host.objects.filter(managed=True, operation=None, state__in=["available", "provisioned"])
            return taken.filter(resource__governs=True).count() == len(self.machines)

        try:
            wait_for(at_rest, "Ironyard to take each host", 90)
        except AssertionError as error:
            error.add_note(str(list(Resource.objects.values_list("name", "state", "problem", "remarks"))))
            raise
        # An answer to a new generation comes from a reconcile that began after the host came to rest.
        for name, description in itertools.product((each.name for each in self.machines), ("looked at", None)):
            self.metal3.patch(name, {"description": description})
        for machine in self.machines:
            self.metal3.wait(
                machine.name,
                lambda it: it["status"]["conditions"][0]["observedGeneration"] == it["metadata"]["generation"],
                "to be answered",
            )

    def take_over(self):
        with self.step("add the operator's Ironic"):
            self.fleet.ironic("ams-1")
            wait_for(lambda: Host.objects.filter(managed=False).count() == len(self.machines), "the watched hosts")
        with self.step("wait for the operator"):
            self.operator.reconcile(self.machines, times=1)
        with self.step("stop the operator"):
            self.operator.stop()
            self.operator.delete_webhooks()
        with self.step("add the management cluster", TAKING_OVER):
            add_management_cluster(self.metal3.kube)
            self.wait_for_ironyard()
        self.surprises += Resource.objects.exclude(problem="").values_list("problem", flat=True)

    def hand_back(self):
        self._last = None
        with self.step("migrate the hosts", MIGRATING):
            for host in Host.objects.exclude(ironic__name="ams-1"):
                self.fleet.run("migrate", host, target="ams-1")
            self.wait_for_ironyard()
        with self.step("remove the management cluster", LEAVING):
            management_clusters.delete_management_cluster(SYSTEM, "mgmt")
            for machine in self.machines:
                self.metal3.wait(machine.name, _bears_no_mark, "to lose Ironyard's marks")
        with self.step("forget the hosts", FORGETTING):
            hosts = Host.objects.filter(managed=True)
            for operation in [self.fleet.request("forget", host, keep_node=True) for host in hosts]:
                self.fleet.finish(operation)
        with self.step("start the operator", RESUMING):
            self.operator.start()
            self.operator.add_webhooks()
            self.operator.reconcile(self.machines, times=RECONCILIATIONS_AT_REST)

    def work_since(self, mark, machine):
        return [
            each.kind for each in self.fleet.lab.log(machine, since=mark) if each.kind in ("disk_erase", "image_write")
        ]
