import uuid
from collections.abc import Sequence
from typing import Any

from django.db import models
from django.utils import timezone

from inventory.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.ironics import Ironic
from inventory.models.loading import QuickToLoad
from inventory.models.sites import Site


class OperationState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


OPEN_STATES = (OperationState.QUEUED, OperationState.RUNNING, OperationState.WAITING)


class Operation(QuickToLoad):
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
    # For a cluster: the hosts that it may touch; see `inventory.services.cluster_requests`.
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
    confirmed_by = models.CharField(max_length=150, blank=True)
    # Set once it cannot succeed: the state that it takes when it has wound down.
    ending = models.CharField(max_length=20, choices=OperationState, blank=True)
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
                fields=["host"], condition=models.Q(state__in=OPEN_STATES), name="one_open_operation_a_host"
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
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.subject_name}"

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def timeline(self) -> "list[Step]":
        return list(self.steps.all()) if self.loaded_steps is None else self.loaded_steps

    @property
    def sites(self) -> Sequence[Site | None]:
        """Where a role is needed to steer it. None stands for all sites."""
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


class Step(QuickToLoad):
    operation = models.ForeignKey(Operation, models.CASCADE, related_name="steps")
    position = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=50)
    title = models.CharField(max_length=100)
    # An undo step runs after a failure or a cancellation.
    undo = models.BooleanField(default=False)
    state = models.CharField(max_length=20, choices=StepState, default=StepState.PENDING)
    attempts = models.PositiveIntegerField(default=0)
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
