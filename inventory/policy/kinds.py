"""Defines what a kind of operation declares about itself. The kinds are in `action_rows`.

No code compares a kind with a literal: it asks the kind's `Action`. Each default assumes the worst, so a row that
leaves something out is guarded too strictly, and never too little.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property
from typing import Any, NamedTuple

from inventory.base.errors import Conflict, IronyardError
from inventory.models import Host, HostState, Ironic, Role
from inventory.policy.steps import PlannedStep, StepDefinition, base_name
from inventory.serializers.base import SecretField, StrictSerializer
from inventory.serializers.params import ConfigDrivePart, QuorumParams

Params = dict[str, Any]


class Lane(StrEnum):
    """Each Ironic admits `max_operations` in each lane, so that no reboot or failover waits behind deployments."""

    WORK = "work"
    QUICK = "quick"
    RECOVERY = "recovery"


class Source(Enum):
    """The condition of the Ironic whose nodes an operation builds anew."""

    # It answers, and its nodes are read, put in maintenance and removed.
    LIVE = auto()
    # It has been stopped, and nothing is asked of it.
    FENCED = auto()
    # It has lost the nodes, and they are built there again.
    EMPTY = auto()


class When(NamedTuple):
    """A condition that holds if a param has one of these values, or has not been chosen yet."""

    param: str
    values: tuple[Any, ...]

    def holds(self, params: Params) -> bool:
        return self.param not in params or params[self.param] in self.values


class Request(NamedTuple):
    """What the steps of an operation may depend on."""

    action: "Action"
    params: Params
    host: Host | None
    ironic: Ironic | None
    # What the kind's `freeze` has returned for this request.
    frozen: Params


@dataclass(frozen=True)
class Action:
    kind: str
    title: str
    summary: str

    # Its steps.
    steps: tuple[str, ...]
    undo_steps: tuple[str, ...] = ("abort",)
    # The definitions of steps that no other kind has.
    own_steps: tuple[StepDefinition, ...] = ()
    # Chooses the steps of one request, and their arguments. Without it, every request gets `steps`.
    plan: Callable[[Request], Sequence[str | PlannedStep]] | None = None
    # Works out what a request would do to each host, or gives that host's refusal. The result is stored as the
    # operation's `plan`. With `"reboots": False` in it, the operation is no risk to a quorum.
    freeze: Callable[[Sequence[Host], Params], Sequence[Params | IronyardError]] | None = None
    cancellable: bool = True

    # Who may ask for it, of what, and when.
    subject: str = "host"
    params: type[StrictSerializer] = QuorumParams
    role: Role = Role.OPERATOR
    # Only a failover or a recovery asks for it.
    internal: bool = False
    # A rollout may ask for it. Not so if it gives a host its first node, removes it, or leaves it to a person.
    rolls_out: bool = True
    allowed_from: tuple[HostState, ...] = (HostState.ENROLLED, HostState.AVAILABLE)
    in_maintenance: bool = False
    # It changes power, and yet makes sense while the host is in rescue.
    in_rescue: bool = False
    on_watched: bool = False
    on_discovered: bool = False
    # A running agent will not do.
    needs_bmc: bool = True
    # A further check of the host. It runs for each host of a list, so it makes no query.
    refuses: Callable[[Host], Conflict | None] | None = None
    # The same, for a check that depends on the request's params. Any of them may be missing.
    refuses_params: Callable[[Host, Params], Conflict | None] | None = None
    # No lane means no slot, and no wait for the Ironic.
    lane: Lane | None = Lane.WORK
    # It closes the host's open operation instead of waiting for it.
    preempts: bool = False
    # On an Ironic, it supersedes an open operation of lower priority.
    priority: int = 0

    # What it does to machines.
    erases_disks: bool = True
    # It erases only if its frozen plan says `"erases": True`. Its `freeze` refuses that on a running or protected host.
    erases_by_plan: bool = False
    changes_power: bool = True
    # It does nothing but switch power, so it boots no agent and works in any state of the node.
    power_only: bool = False
    # A running system stops serving, so quorum is checked. By default, this follows `changes_power`.
    takes_down: bool | When | None = None
    # The machine is still booting when the operation has ended. By default, this follows `changes_power`.
    restarts: bool | When | None = None
    # It restarts the machine into something other than its own system.
    boots_other_system: bool = False
    # What the request leaves out stays as it was in the last deployment.
    keeps_deployment: bool = False
    # The states in which it may leave the node while the host keeps its own. These do not count as drift.
    leaves_node_in: tuple[str, ...] = ()

    # What it does to the records.
    ends_in: HostState | None = None
    # It takes charge of what it finds, as that stands.
    adopts: bool = False
    removes_subject: bool = False
    # Set if it builds nodes anew.
    source: Source | None = None
    # Recorded on the host as the reason for its new owner, with `{source}` and `{actor}` filled in.
    routing_reason: str = ""

    # For an Ironic: the kind that it asks of each host, and whether routing may choose their targets.
    host_kind: str = ""
    may_route: bool = False

    # For a cluster: asking for it is itself the request to end the quorum.
    ends_quorum: bool = False
    # It changes the wanted counts, which a cancellation puts back.
    resizes: bool = False
    # It concerns one machine, and is independent of earlier operations of its kind.
    on_one_machine: bool = False

    # For the console. The icon is one of Heroicons.
    icon: str = "play"
    # What messages call it, if not by its kind.
    noun: str = ""
    # Tells its operations apart in a list, as in "Power: reboot".
    title_suffix: Callable[[Params], str] | None = None
    # Completes "This ... of the host", if it erases disks.
    data_loss: str = "may erase every disk"
    # Shown in its dialogs.
    warning: str = ""
    # Once it has been asked for, an earlier failure of another kind no longer needs attention.
    resolves_failures: bool = True

    # For a BareMetalHost: its state meanwhile, and the entry of its `operationHistory`.
    metal3_state: str = "preparing"
    metal3_history: str = ""

    def runs(self, step: str) -> bool:
        return step in map(base_name, self.steps)

    def accepts(self, param: str) -> bool:
        return param in self.params().fields

    @cached_property
    def secret_params(self) -> frozenset[str]:
        """Return the names of the params that are stored encrypted and shown masked. Their fields declare it."""
        fields = self.params().fields.items()
        return frozenset(name for name, field in fields if isinstance(field, SecretField | ConfigDrivePart))

    def erases(self, plan: Params) -> bool:
        """Return whether an operation with this plan may erase disks."""
        return plan.get("erases") is True if self.erases_by_plan else self.erases_disks

    @property
    def always_erases(self) -> bool:
        return self.erases_disks and not self.erases_by_plan

    def takes_host_down(self, params: Params, plan: Params | None = None) -> bool:
        return self._holds(self.takes_down, params, plan)

    def restarts_host(self, params: Params, plan: Params | None = None) -> bool:
        return self._holds(self.restarts, params, plan)

    def leaves_down(self, params: Params, plan: Params | None = None) -> bool:
        """Return whether a running system is meant to stay down after the operation, as after a power off."""
        comes_back = self.deploys or (self.restarts_host(params, plan) and not self.boots_other_system)
        return self.takes_host_down(params, plan) and not comes_back

    def _holds(self, declared: bool | When | None, params: Params, plan: Params | None) -> bool:
        if plan and plan.get("reboots") is False:
            return False
        if isinstance(declared, When):
            return declared.holds(params)
        return self.changes_power if declared is None else declared

    def title_for(self, params: Params) -> str:
        return self.title + (self.title_suffix(params) if self.title_suffix else "")

    @property
    def name(self) -> str:
        """Return what a sentence calls this kind."""
        return self.noun or self.kind

    @property
    def destructive(self) -> bool:
        return self.erases_disks or self.removes_subject or self.ends_quorum

    @property
    def boots_agent(self) -> bool:
        return self.changes_power and not self.power_only

    @property
    def works_in_rescue(self) -> bool:
        return self.in_rescue or self.frees_running_host or not self.changes_power

    @property
    def may_restart(self) -> bool:
        return self.restarts_host({})

    @property
    def inspects(self) -> bool:
        return self.runs("inspect")

    @property
    def deploys(self) -> bool:
        return self.runs("deploy")

    @property
    def takes_free_host(self) -> bool:
        return self.ends_in == HostState.PROVISIONED and HostState.AVAILABLE in self.allowed_from

    @property
    def frees_running_host(self) -> bool:
        return self.ends_in == HostState.AVAILABLE and HostState.PROVISIONED in self.allowed_from

    @property
    def cleans(self) -> bool:
        return self.runs("erase") or self.runs("erase_disks")

    @property
    def retires(self) -> bool:
        return self.ends_in == HostState.RETIRED

    @property
    def registers_node(self) -> bool:
        return self.runs("register")

    @property
    def onboards(self) -> bool:
        """Return whether this kind gives a host its first node, in an Ironic that routing may choose."""
        return self.registers_node or self.adopts

    @property
    def moves(self) -> bool:
        return self.subject == "host" and self.source is not None

    @property
    def needs_source(self) -> bool:
        return self.source is Source.LIVE

    @property
    def abandons_source(self) -> bool:
        return self.source is Source.FENCED

    @property
    def rebuilds_in_place(self) -> bool:
        return self.source is Source.EMPTY

    @property
    def fails_over(self) -> bool:
        """Return whether this kind fences an Ironic and takes all of its hosts away."""
        return self.subject == "ironic" and self.abandons_source

    @property
    def sets_bmc_password(self) -> bool:
        return self.runs("push_bmc_password")

    @property
    def rehearses(self) -> bool:
        return self.runs("drill_hosts")
