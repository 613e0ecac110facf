"""The real baremetal-operator, and waiting for it."""

import itertools
import json
import math
import time
from collections import Counter

from tests.conformance.programs import OPERATOR, Program
from tests.support.metal3.snapshots import NUDGE
from tests.support.waiting import wait_for

IDLE_SECONDS = 0.7


class Operator(Program):
    def __init__(self, metal3, directory, ironic):
        variables = {f"{key.upper()}_URL": url for key, url in ironic.driver_info.items()}
        variables |= {"IRONIC_ENDPOINT": f"{ironic.url}/v1/", "METAL3_AUTH_ROOT_DIR": str(directory / OPERATOR)}
        flags = {"metrics-addr": 0, "enable-leader-election": "true"}
        super().__init__(OPERATOR, metal3.kube, directory, flags, variables)
        self._metal3, self._nudges = metal3, itertools.count()
        # By the name of each BareMetalHost: how often it has finished with it, and since when it has left it alone.
        self._reconciliations, self._idle_since = Counter(), {}
        self.on_line = self._note

    def _note(self, line):
        self.log.append(line)
        entry = json.loads(line) if line.startswith("{") else {}
        if entry.get("logger") == "controllers.BareMetalHost":
            if entry["msg"] == "start":
                self._idle_since[entry["baremetalhost"]["name"]] = math.inf
            elif entry["msg"] in ("done", "stopping on host error"):
                self._idle_since[entry["baremetalhost"]["name"]] = time.monotonic()
                self._reconciliations[entry["baremetalhost"]["name"]] += 1

    def wait_for_states(self, states):
        """Until it has brought each machine's resource to its state, and its power to what the spec says."""

        def reached(machine):
            resource = self._metal3.get(machine.name)
            status = resource.get("status", {})
            assert not status.get("errorMessage")
            now = (status.get("provisioning", {}).get("state"), status.get("poweredOn"))
            return now == (states[machine], resource["spec"]["online"])

        self._wait(states, reached, f"the states {list(states.values())}")

    def reconcile(self, machines, times):
        began = self._reconciliations.copy()
        self._wait(
            machines, lambda it: self._reconciliations[it.name] - began[it.name] >= times, "it to reconcile again"
        )

    def _wait(self, machines, holds, what):
        """It reconciles again after 10 to 60 s, or when an annotation changes. A change meanwhile makes that fail."""

        def all_hold():
            pending = [machine.name for machine in machines if not holds(machine)]
            for name in pending:
                if time.monotonic() - self._idle_since.get(name, math.inf) > IDLE_SECONDS:
                    self._idle_since[name] = math.inf
                    self._metal3.annotate(name, NUDGE, str(next(self._nudges)))
            return not pending

        try:
            wait_for(all_hold, what, 300, hurry=False, longest_pause=0.5)
        except AssertionError as error:
            for machine in machines:
                status = self._metal3.get(machine.name).get("status", {})
                error.add_note(f"{machine.name}: {status.get('provisioning')} {status.get('errorMessage')}")
            raise
