"""Rollouts, their waves and their hosts."""

import uuid
from datetime import timedelta
from typing import Any

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone
from django.utils.functional import cached_property

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.operations import OPEN_STATES, Operation, OperationState
from inventory.models.sites import FailureDomain, Site


class WavesBy(models.TextChoices):
    FAILURE_DOMAIN = "failure_domain"
    SITE = "site"


class Approval(models.TextChoices):
    NEVER = "never"
    CANARY = "canary"
    EACH_WAVE = "each_wave"


class WaitsFor(models.TextChoices):
    """Why a rollout starts no host just now."""

    PAUSED = "paused"
    GATE_FAILED = "gate_failed"
    TOO_MANY_FAILURES = "too_many_failures"
    FORBIDDEN = "forbidden"
    APPROVAL = "approval"
    WINDOW = "window"
    AVAILABILITY = "availability"
    QUORUM = "quorum"
    DRAIN = "drain"
    GATE = "gate"
    SOAK = "soak"


class Rollout(models.Model):
    """One kind of operation over many hosts, wave by wave. Its workflow holds the position."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    kind = models.CharField(max_length=30)
    params = models.JSONField(default=dict)
    secret_params_sealed = models.TextField(blank=True)
    secret_params = Sealed[dict[str, Any]](dict)
    # How its hosts were chosen. They are fixed when it starts.
    selector = models.TextField(blank=True)
    cluster = models.ForeignKey("Cluster", models.SET_NULL, null=True, related_name="rollouts")
    # Whether it brings the cluster's machines to the cluster's image and templates.
    updates_cluster = models.BooleanField(default=False)
    canary = models.PositiveIntegerField(default=1)
    by = models.CharField(max_length=20, choices=WavesBy, default=WavesBy.FAILURE_DOMAIN)
    max_unavailable = models.PositiveIntegerField(default=1)
    # It pauses once more hosts than this have failed since it started or was last resumed.
    max_failures = models.PositiveIntegerField(default=0)
    # The hosts that had failed when a person last resumed it.
    accepted_failures = models.PositiveIntegerField(default=0)
    soak_seconds = models.PositiveIntegerField(default=0)
    approve = models.CharField(max_length=20, choices=Approval, default=Approval.NEVER)
    # Empty if hosts may start at any time.
    window = models.JSONField(default=dict)
    # See `DrainSerializer`.
    drain = models.JSONField(default=dict)
    # Its URL may hold a token.
    http_check_sealed = models.TextField(blank=True)
    http_check = Sealed[dict[str, Any]](dict)
    site_ids = ArrayField(models.BigIntegerField(), default=list)
    actor = models.CharField(max_length=150)
    reason = models.TextField(blank=True)
    # Each wave is asked for with the grants that this user has by then.
    user = models.ForeignKey(User, models.DO_NOTHING, null=True, db_constraint=False, related_name="+")
    idempotency_key = models.CharField(max_length=255, null=True)
    request_digest = models.CharField(max_length=64, blank=True)

    # It is `queued` until its workflow starts, and `waiting` while only a person can make it go on.
    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.QUEUED)
    # Set once it starts no more hosts: the state that it takes when the open operations have ended.
    ending = models.CharField(max_length=20, choices=OperationState, blank=True)
    waits_for = models.CharField(max_length=30, choices=WaitsFor, blank=True)
    # The cause of the wait or of the end, in words.
    note = models.TextField(blank=True)
    cancelled_by = models.CharField(max_length=150, blank=True)
    # Each request of a person raises it, and the dispatcher then signals the workflow.
    revision = models.PositiveIntegerField(default=0)
    counts = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["actor", "idempotency_key"], name="one_rollout_a_key")]
        indexes = [models.Index(fields=["state", "created_at"], name="rollout_by_state")]

    def __str__(self) -> str:
        return f"{self.kind} rollout"

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def workflow_id(self) -> str:
        return f"rollout-{self.pk}"

    @cached_property
    def shown_waves(self) -> "list[Wave]":
        """Return its waves with their progress, as first read. A list of rollouts prefetches this."""
        return list(Wave.objects.with_progress().filter(rollout=self))


class WaveStage(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    GATE = "gate"
    SOAK = "soak"
    APPROVAL = "approval"
    DONE = "done"


class WaveQuerySet(models.QuerySet["Wave"]):
    def with_progress(self) -> "WaveQuerySet":
        """Add what `Wave.counts` and the estimate of the end need."""
        counts = {
            f"hosts_{state}": models.Count("hosts", filter=models.Q(hosts__state=state))
            for state in RolloutHostState.values
        }
        timed = models.Q(hosts__state=RolloutHostState.SUCCEEDED, hosts__returned_at__gte=models.F("hosts__started_at"))
        took = models.F("hosts__returned_at") - models.F("hosts__started_at")
        counted = self.annotate(
            **counts, timed_hosts=models.Count("hosts", filter=timed), host_time=models.Sum(took, filter=timed)
        )
        return counted.select_related("site", "failure_domain").order_by("number")


class Wave(models.Model):
    """The canary of a rollout, or its hosts in one failure domain or site."""

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="waves")
    # The first is 1.
    number = models.PositiveIntegerField()
    name = models.CharField(max_length=255)
    canary = models.BooleanField(default=False)
    # Its hosts hold a control plane, so they go one at a time whatever `max_unavailable` allows.
    control_plane = models.BooleanField(default=False)
    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="+")
    failure_domain = models.ForeignKey(FailureDomain, models.SET_NULL, null=True, related_name="+")
    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.QUEUED)
    stage = models.CharField(max_length=20, choices=WaveStage, default=WaveStage.PENDING)
    # Each check of its gate, as {"name", "result", "detail"}. See `inventory.policy.rollouts.gates`.
    gate = models.JSONField(default=list)
    # When it reached its gate, or since when none of its hosts could start. Its deadlines count from this.
    stage_since = models.DateTimeField(null=True)
    soak_until = models.DateTimeField(null=True)
    approved_by = models.CharField(max_length=150, blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    objects = WaveQuerySet.as_manager()
    # `with_progress` sets these: how many of its hosts have succeeded, and the time that they took in all.
    timed_hosts: int
    host_time: timedelta | None

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["rollout", "number"], name="wave_number_in_rollout")]

    def __str__(self) -> str:
        return self.name

    @property
    def counts(self) -> dict[str, int]:
        """Return its hosts by state. It must have been read `with_progress`."""
        return {state: getattr(self, f"hosts_{state}") for state in RolloutHostState.values}


class RolloutHostState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class HostStage(models.TextChoices):
    PENDING = "pending"
    DRAINING = "draining"
    OPERATING = "operating"
    RETURNING = "returning"
    DONE = "done"


# A host at one of these stages counts against `max_unavailable`.
UNAVAILABLE_STAGES = (HostStage.DRAINING, HostStage.OPERATING, HostStage.RETURNING)


class RolloutHost(models.Model):
    """One host of a rollout. A host that was refused at the start is `skipped`, with the refusal as its error."""

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="hosts")
    # Null for a host that was refused at the start.
    wave = models.ForeignKey(Wave, models.CASCADE, null=True, related_name="hosts")
    host = models.ForeignKey(Host, models.SET_NULL, null=True, related_name="+")
    subject_id = models.CharField(max_length=63)
    subject_name = models.CharField(max_length=255)
    # What its operation will do, as that stood when the rollout was asked for. See `Action.freeze`.
    plan = models.JSONField(default=dict)
    state = models.CharField(max_length=20, choices=RolloutHostState, default=RolloutHostState.QUEUED)
    stage = models.CharField(max_length=20, choices=HostStage, default=HostStage.PENDING)
    # Since when it is `returning`. Null once it is overdue, until a person resumes the rollout.
    stage_since = models.DateTimeField(null=True)
    # Whether it was up when it left `pending`.
    was_up = models.BooleanField(default=False)
    # True only while its Node has, or may have, a cordon that Ironyard set. It is committed before the call.
    cordoned = models.BooleanField(default=False)
    # What `workflows.workload.eviction` keeps between passes. Its "node" and "note" are for people too.
    drain = models.JSONField(default=dict)
    operation = models.ForeignKey(Operation, models.SET_NULL, null=True, related_name="+")
    error_code = models.CharField(max_length=50, blank=True)
    error_detail = models.TextField(blank=True)
    # When it last left `pending`, and when it was back after its operation had succeeded.
    started_at = models.DateTimeField(null=True)
    returned_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["rollout", "subject_id"], name="host_once_in_rollout")]
        indexes = [
            models.Index(fields=["wave", "stage", "id"], name="rollout_host_by_stage"),
            models.Index(fields=["rollout", "state"], name="rollout_host_by_state"),
            models.Index(fields=["host"], condition=models.Q(stage__in=UNAVAILABLE_STAGES), name="unavailable_hosts"),
        ]

    def __str__(self) -> str:
        return self.subject_name
