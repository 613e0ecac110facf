"""Injects a fault into the steps of any workflow, and watches that no machine ever has two active owners."""

import json
import threading
from dataclasses import dataclass, field

from inventory.base.errors import Conflict, OperationFailed
from inventory.models import Operation
from inventory.policy.steps import STEPS
from workflows.ironic.errors import Unavailable
from workflows.ironic.transport import Transport
from workflows.steps.registry import STEP_FUNCTIONS
from workflows.steps.step_run import Pending


@dataclass
class Case:
    """`twice` and `lose_reply` strike every step of one run; `fail` and `cancel` strike `step`, once it has acted.

    `fail` comes right after the step's first write, or at its end if it makes none. A cluster's step has acted once
    one of its hosts' operations has started. Undo steps and a cluster's steps always run twice.

    With `then`, that second fault strikes the undo step `undo_step` in the rollback that the first one causes.
    """

    kind: str
    fault: str
    step: str | None = None
    then: str | None = None
    undo_step: str | None = None
    struck: set = field(default_factory=set)
    too_late: bool = False

    def first_time(self, *key):
        new = key not in self.struck
        self.struck.add(key)
        return new

    def fault_at(self, step):
        if self.then and step == self.undo_step:
            return self.then
        return self.fault if self.step in (None, step) else None

    def __str__(self):
        second = f", then {self.then} at {self.undo_step}" if self.then else ""
        return f"{self.kind}: {self.fault} at {self.step or 'every step'}{second}"


def cases_for(kind, steps):
    everywhere = [Case(kind, "twice"), Case(kind, "lose_reply")]
    return everywhere + [Case(kind, fault, step) for step in steps for fault in ("fail", "cancel")]


def undo_cases_for(action, faults=("lose_reply", "fail", "cancel"), steps=None):
    """Cancel at the last step that each undo step undoes, and then strike that undo step."""
    cases = []
    for undo_step in action.undo_steps:
        step = [name for name in steps or action.steps if STEPS[undo_step].follows(STEPS[name])][-1]
        cases += [Case(action.kind, "cancel", step, fault, undo_step) for fault in faults]
    return cases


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
            if case is None:
                return function(run)
            fault, of_cluster = case.fault_at(run.name), run.operation.subject_type == "cluster"
            self._thread.case, self._thread.step = case, run.name
            try:
                detail = function(run)
            except Exception:
                if fault == "cancel" and (not of_cluster or _has_started_a_host(run)):
                    self._cancel(case, run)
                elif fault == "fail" and of_cluster and _has_started_a_host(run):
                    _fail(case, run.name)
                raise
            finally:
                self._thread.case = None
            if fault == "cancel":
                self._cancel(case, run)
            elif fault == "fail":
                _fail(case, run.name)
            if (fault == "twice" or run.step.undo or of_cluster) and case.first_time(run.name, "twice"):
                raise Pending(seconds=0)
            return detail

        return step

    def _cancel(self, case, run):
        if not case.first_time(run.name):
            return
        try:
            self._fleet.cancel(run.operation)
        except Conflict:
            case.too_late = True
        # Ironyard refuses or ignores it now, but nothing stops a cancellation in Temporal.
        if case.too_late or run.step.undo:
            self._fleet.temporal(lambda client: client.get_workflow_handle(run.id).cancel())

    def _call(self, real_call, transport, method, path, body=None, **options):
        reply = real_call(transport, method, path, body, **options)
        if method == "GET":
            return reply
        if path == "/v1/nodes" or (method == "DELETE" and path.endswith("maintenance")) or "/maintenance" in str(body):
            self._check_owners(body["uuid"] if path == "/v1/nodes" else path.split("/")[3].partition("?")[0])
        case = getattr(self._thread, "case", None)
        fault = case and case.fault_at(self._thread.step)
        if fault == "fail":
            _fail(case, self._thread.step)
        if fault == "lose_reply" and case.first_time(self._thread.step, method, path, json.dumps(body)):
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


def _fail(case, step):
    if case.first_time(step):
        raise OperationFailed("A fault was injected.", code="injected")


def _has_started_a_host(run):
    children = Operation.objects.filter(item__batch__cluster_operation=run.operation, item__batch__step=run.name)
    return children.exclude(started_at=None).exists()
