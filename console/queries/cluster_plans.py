"""A plan says what a cluster's operation does to which hosts. It is read from the request, so the two cannot differ."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db import transaction

from inventory.base.errors import Conflict
from inventory.base.locks import Lock, hold_until_commit
from inventory.models import Host, Operation
from inventory.policy.access import Actor
from inventory.policy.action_rows import ENROLLED
from inventory.policy.actions import ACTIONS
from inventory.policy.clusters import topology
from inventory.policy.steps import STEPS
from inventory.services.batches.cluster_phases import PHASES
from inventory.services.clusters.cluster_records import get_cluster, require_operator
from inventory.services.operations.operation_requests import request_operation

PLAN_CHANGED = "Nothing was changed, because this is not the plan that was shown. Read it, then confirm again."


class Stage(NamedTuple):
    title: str
    hosts: list[Host]
    effect: str = ""
    erases: bool = False


@dataclass
class ClusterPlan:
    params: dict[str, Any]
    stages: list[Stage] = field(default_factory=list)
    # The hosts that leave the cluster.
    leaving: list[Host] = field(default_factory=list)
    provisioned: list[Host] = field(default_factory=list)

    @property
    def erased(self) -> int:
        return len({host.pk for stage in self.stages if stage.erases for host in stage.hosts})

    @property
    def digest(self) -> str:
        stages = [(stage.title, stage.effect, [host.pk for host in stage.hosts]) for stage in self.stages]
        return digest_of([self.params, stages])


def digest_of(shown: Any) -> str:
    """Return the digest that a form sends back to say which plan was confirmed."""
    return hashlib.sha256(json.dumps(shown, sort_keys=True, default=str).encode()).hexdigest()


@transaction.atomic
def rehearse(actor: Actor, request: dict[str, Any]) -> ClusterPlan:
    """Make the request, roll it back, and return its plan. This raises whatever the real request would."""
    _, plan = _ask(actor, request, None)
    transaction.set_rollback(True)
    return plan


@transaction.atomic
def ask_as_shown(actor: Actor, request: dict[str, Any], key: str, shown: str) -> Operation:
    """Make the request, but keep it only if its plan has the digest `shown`."""
    # The second click of a double click waits here, and then finds the operation of the first.
    hold_until_commit(Lock.IDEMPOTENCY_KEY, key)
    own = Operation.objects.filter(actor=actor.name, kind=request["kind"], subject_id=request["cluster"])
    if earlier := own.filter(idempotency_key=key).first():
        return earlier
    require_operator(actor, get_cluster(actor, request["cluster"]))
    operation, plan = _ask(actor, request, key)
    if plan.digest != shown:
        raise Conflict(PLAN_CHANGED, code="plan_changed")
    return operation


def _ask(actor: Actor, request: dict[str, Any], key: str | None) -> tuple[Operation, ClusterPlan]:
    cluster = get_cluster(actor, request["cluster"], lock=True)
    before = set(cluster.hosts.values_list("pk", flat=True))
    operation = request_operation(actor, request, key=key)
    hosts = topology.hosts_of(cluster)
    listed = {name: set(operation.plan.get(name, [])) for name in ("provision", "release")}
    plan = ClusterPlan(operation.params, leaving=[host for host in hosts if str(host.pk) in listed["release"]])
    plan.provisioned = [host for host in hosts if str(host.pk) in listed["provision"]]
    idle = [host for host in hosts if host.pk not in before and str(host.pk) not in listed["provision"]]
    stages = [Stage("Reserve", idle, "They are not touched until the cluster is provisioned.")]
    enrolled, erased = set[Host](), set[Host]()
    for step in (step for step in ACTIONS[operation.kind].steps if step in PHASES):
        phase = PHASES[step]
        action = ACTIONS[phase.kind]
        if not phase.is_wanted(operation):
            continue
        mine = [h for h in hosts if phase.role in (None, h.role)]
        mine = [h for h in mine if not phase.listed_in or str(h.pk) in listed[phase.listed_in]]
        # What one step enrolls, the next cleans.
        taken = [host for host in mine if phase.takes(host) or (ENROLLED in action.allowed_from and host in enrolled)]
        enrolled.update(taken if action.ends_in == ENROLLED else ())
        erased.update(taken if action.frees_running_host else ())
        effect = phase.effect.format(image=operation.plan.get("image"))
        stages.append(Stage(STEPS[step].title, taken, effect, action.erases_disks))
    kept = [host for host in plan.leaving if host not in erased]
    stages.append(Stage("Release, with no erasing", kept, "They stay as they are. One that runs is marked uncleaned."))
    plan.stages = [stage for stage in stages if stage.hosts]
    return operation, plan
