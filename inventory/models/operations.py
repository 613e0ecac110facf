"""Operations and their steps."""

import uuid
from collections.abc import Sequence
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.ironics import Ironic
from inventory.models.sites import Site


class OperationState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN_STATES = (OperationState.QUEUED, OperationState.RUNNING, OperationState.WAITING)
_ENDED = models.Q(state__in=["succeeded", "failed", "cancelled"])


class Operation(models.Model):
    """One accepted request. Its id is also its workflow's."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    kind = models.CharField(max_length=30)
    host = models.ForeignKey(Host, models.SET_NULL, null=True, related_name="operations")
    # What it was asked of, kept when that is gone.
    subject_type = models.CharField(max_length=20, default="host")
    subject_id = models.CharField(max_length=63, db_index=True)
    subject_name = models.CharField(max_length=255)
    site = models.ForeignKey(Site, models.SET_NULL, null=True, related_name="operations")
    ironic = models.ForeignKey(Ironic, models.SET_NULL, null=True, related_name="operations")
    target = models.ForeignKey(Ironic, models.SET_NULL, null=True, related_name="incoming_operations")
    cluster = models.ForeignKey("Cluster", models.SET_NULL, null=True, related_name="operations")
    # The failover or recovery that must move its host first. Admission clears it once the host has moved.
    deferred_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="deferred_requests")
    # For a cluster: the hosts that it may touch; see `inventory.services.clusters.cluster_requests`.
    # For a forget: the node that is kept, if it is ours to take our marks off.
    plan = models.JSONField(default=dict)
    params = models.JSONField(default=dict)
    secret_params_sealed = models.TextField(blank=True)
    secret_params = Sealed[dict[str, Any]](dict)
    actor = models.CharField(max_length=150)
    reason = models.TextField(blank=True, default="", db_default="")
    idempotency_key = models.CharField(max_length=255, null=True)
    request_digest = models.CharField(max_length=64, blank=True)

    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.QUEUED)
    # Why it is queued or waiting, or what the person who asked should know of its end.
    note = models.TextField(blank=True)
    # The host's epoch at admission. Steps stop when the host has another.
    epoch = models.PositiveIntegerField(default=0)
    # The epoch of the node that it creates, if it creates one.
    new_epoch = models.PositiveIntegerField(null=True)
    # Past its point of no return, it only goes forward.
    committed = models.BooleanField(default=False)
    # Who confirmed it last. A step goes by its own `confirmed_by`.
    confirmed_by = models.CharField(max_length=150, blank=True)
    # Set once it cannot succeed: the state that it takes when its rollback has ended.
    ending = models.CharField(max_length=20, choices=OperationState, blank=True)
    # The state that it had when its workflow began to wait. Once it has another, the dispatcher signals the workflow.
    suspended_in = models.CharField(max_length=20, choices=OperationState, blank=True, default="", db_default="")
    error_code = models.CharField(max_length=50, blank=True)
    error_detail = models.TextField(blank=True)

    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    # Set by whoever reads the steps along with it, and changes them in no other way.
    loaded_steps: "list[Step] | None" = None

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["host"],
                condition=models.Q(state__in=OPEN_STATES, deferred_by=None),
                name="one_open_operation_a_host",
            ),
            models.UniqueConstraint(
                fields=["host"],
                condition=models.Q(state__in=OPEN_STATES, deferred_by__isnull=False),
                name="one_deferred_request_a_host",
            ),
            models.UniqueConstraint(
                fields=["ironic"],
                condition=models.Q(state__in=OPEN_STATES, subject_type="ironic"),
                name="one_open_operation_an_ironic",
            ),
            models.UniqueConstraint(fields=["actor", "idempotency_key"], name="one_operation_a_key"),
        ]
        indexes = [
            models.Index(fields=["-created_at"], name="operation_by_age"),
            models.Index(fields=["state", "created_at"], name="operation_by_state"),
            # The overview and the metrics look for a few among all that ever ended.
            models.Index(fields=["kind", "state", "created_at"], condition=_ENDED, name="ended_operation_by_kind"),
            models.Index(fields=["finished_at"], condition=_ENDED, name="ended_operation_by_time"),
            models.Index(fields=["suspended_in"], condition=~models.Q(suspended_in=""), name="suspended_operations"),
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.subject_name}"

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def user_data(self) -> Any:
        """Return the user data that it deploys, which a template may have given, or None."""
        return (self.secret_params.get("deployment", {}).get("config_drive") or {}).get("user_data")

    @property
    def own_batch_id(self) -> uuid.UUID | None:
        """Return the id of the batch that works for it. A host's operation has none, so that needs no query."""
        return self.own_batch.pk if self.subject_type != "host" and hasattr(self, "own_batch") else None

    @property
    def timeline(self) -> "list[Step]":
        return list(self.steps.all()) if self.loaded_steps is None else self.loaded_steps

    @property
    def sites(self) -> Sequence[Site | None]:
        """Return the sites in which a role is needed to cancel, retry or confirm it. None stands for all sites."""
        if self.subject_type == "ironic" and self.ironic:
            return self.ironic.sites
        return self.cluster.sites if self.cluster else [self.site]


class StepState(models.TextChoices):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"


class Step(models.Model):
    operation = models.ForeignKey(Operation, models.CASCADE, related_name="steps")
    position = models.PositiveSmallIntegerField()
    # Unique in its operation. A step that repeats has a label, as in `flash:bios`.
    name = models.CharField(max_length=50)
    title = models.CharField(max_length=100)
    arguments = models.JSONField(default=dict, db_default={})
    # An undo step runs after a failure or a cancellation.
    undo = models.BooleanField(default=False)
    state = models.CharField(max_length=20, choices=StepState, default=StepState.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    # The attempts that ended in an error. One that a worker's restart cut short is not among them.
    failures = models.PositiveIntegerField(default=0, db_default=0)
    # Who answered the question that this step asked last.
    confirmed_by = models.CharField(max_length=150, blank=True, default="", db_default="")
    detail = models.TextField(blank=True)
    error = models.TextField(blank=True)
    # Calls that were, or may have been, sent to Ironic. Each is committed before it is sent.
    intents = models.JSONField(default=dict)
    started_at = models.DateTimeField(null=True)
    deadline = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(fields=["operation", "name"], name="step_name_in_operation")]

    def __str__(self) -> str:
        return self.title


class DeletedOperations(models.Model):
    """The totals of the operations that retention has deleted, so that the metrics' counters never fall."""

    # The sites that a reader needs, all of them, to count these. With none, only viewers of all sites do.
    site_ids = ArrayField(models.BigIntegerField())
    kind = models.CharField(max_length=30)
    state = models.CharField(max_length=20, choices=OperationState)
    # See `inventory.services.operations.totals`.
    totals = models.JSONField(default=dict)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["site_ids", "kind", "state"], name="one_total_an_outcome")]

    def __str__(self) -> str:
        return f"deleted {self.kind} operations"
