"""Injects a fault into the steps of any workflow, and watches that no machine ever has two active owners."""

import json
import threading
from dataclasses import dataclass, field

from inventory.errors import Conflict, OperationFailed
from inventory.steps import STEPS
from workflows.activities.catalogue import STEP_FUNCTIONS
from workflows.activities.step_run import Pending
from workflows.ironic.errors import Unavailable
from workflows.ironic.transport import Transport


@dataclass
class Case:
    """`twice` and `lose_reply` strike every step of one run; `fail` and `cancel` strike `step`, once it has acted.

    `fail` comes right after the step's first write, or at its end if it makes none. Undo steps always run twice.
    """

    kind: str
    fault: str
    step: str | None = None
    struck: set = field(default_factory=set)
    too_late: bool = False

    def first_time(self, *key):
        new = key not in self.struck
        self.struck.add(key)
        return new

    def __str__(self):
        return f"{self.kind}: {self.fault} at {self.step or 'every step'}"


def cases_for(kind, steps):
    everywhere = [Case(kind, "twice"), Case(kind, "lose_reply")]
    return everywhere + [Case(kind, fault, step) for step in steps for fault in ("fail", "cancel")]


class Saboteur:
    def __init__(self, fleet, monkeypatch):
        self.cases = {}
        self.double_owners = []
        self._fleet = fleet
        self._thread = threading.local()
        for name, function in STEP_FUNCTIONS.items():
            monkeypatch.setitem(STEP_FUNCTIONS, name, self._sabotaged(function))
        real_call = Transport.call
        monkeypatch.setattr(Transport, "call", lambda *args, **options: self._call(real_call, *args, **options))

    def _sabotaged(self, function):
        def step(run):
            case = self.cases.get((run.operation.subject_id, run.operation.kind))
            self._thread.case, self._thread.step = case, run.name
            try:
                if case and case.fault == "cancel" and case.step == run.name:
                    return self._cancel_after_acting(case, function, run)
                detail = function(run)
            finally:
                self._thread.case = None
            if case and (case.fault == "twice" or STEPS[run.name].undoes) and case.first_time(run.name):
                raise Pending(seconds=0)
            if case and case.fault == "fail" and case.step == run.name and case.first_time(run.name):
                raise OperationFailed("A fault was injected.", code="injected")
            return detail

        return step

    def _cancel_after_acting(self, case, function, run):
        try:
            return function(run)
        finally:
            if case.first_time(run.name):
                try:
                    self._fleet.cancel(run.operation)
                except Conflict:
                    # Ironyard refuses it now, but nothing stops a cancellation in Temporal.
                    case.too_late = True
                    self._fleet.temporal(lambda client: client.get_workflow_handle(run.id).cancel())

    def _call(self, real_call, transport, method, path, body=None, **options):
        reply = real_call(transport, method, path, body, **options)
        if method == "GET":
            return reply
        if path == "/v1/nodes" or (method == "DELETE" and path.endswith("maintenance")) or "/maintenance" in str(body):
            self._check_owners(body["uuid"] if path == "/v1/nodes" else path.split("/")[3].partition("?")[0])
        case = getattr(self._thread, "case", None)
        if case and case.fault == "fail" and case.step == self._thread.step and case.first_time(case.step):
            raise OperationFailed("A fault was injected.", code="injected")
        if case and case.fault == "lose_reply" and case.first_time(self._thread.step, method, path, json.dumps(body)):
            raise Unavailable("The reply was lost on purpose.", may_have_acted=True)
        return reply

    def _check_owners(self, node_uuid):
        """Called after each write that could take a node out of maintenance, or make one."""
        active = []
        for name in ("ams-1", "ams-2"):
            reply = self._fleet.lab.ironics[name].request("GET", f"nodes/{node_uuid}?fields=maintenance")
            if reply.ok and not reply.json()["maintenance"]:
                active.append(name)
        if len(active) > 1:
            self.double_owners.append(node_uuid)
