"""Batches, and their items, one for each host."""

import uuid
from typing import Any

from django.contrib.auth.models import User
from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.utils import timezone

from inventory.base.encryption import Sealed
from inventory.models.hosts import Host
from inventory.models.operations import OPEN_STATES, Operation, OperationState


class Batch(models.Model):
    """One kind of operation over many hosts. It holds no slot, and creates each operation only when it can start."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    kind = models.CharField(max_length=30)
    params = models.JSONField(default=dict)
    secret_params_sealed = models.TextField(blank=True)
    secret_params = Sealed[dict[str, Any]](dict)
    concurrency = models.PositiveIntegerField()
    max_failures = models.PositiveIntegerField(null=True)
    # The drain, failover or recovery that it works for.
    parent = models.OneToOneField(Operation, models.CASCADE, null=True, related_name="own_batch")
    # Or the cluster's operation, and the step of it.
    cluster_operation = models.ForeignKey(Operation, models.CASCADE, null=True, related_name="cluster_batches")
    step = models.CharField(max_length=50, blank=True)
    # Or the wave of a rollout. A retry makes another batch of the same wave.
    wave = models.ForeignKey("Wave", models.CASCADE, null=True, related_name="batches")
    site_ids = ArrayField(models.BigIntegerField())
    actor = models.CharField(max_length=150)
    reason = models.TextField(blank=True, default="", db_default="")
    # Each operation is asked for with the grants that this user has by then.
    user = models.ForeignKey(User, models.DO_NOTHING, null=True, db_constraint=False, related_name="+")
    idempotency_key = models.CharField(max_length=255, null=True)
    request_digest = models.CharField(max_length=64, blank=True)

    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.RUNNING)
    # Set once it starts no more operations: the state that it takes when the open ones have ended.
    ending = models.CharField(max_length=20, choices=OperationState, blank=True)
    note = models.TextField(blank=True)
    cancelled_by = models.CharField(max_length=150, blank=True, default="", db_default="")
    # The batch that took over the hosts that were left.
    retry = models.ForeignKey("self", models.SET_NULL, null=True, related_name="+")
    counts = models.JSONField(default=dict)
    created_at = models.DateTimeField(default=timezone.now)
    progressed_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["actor", "idempotency_key"], name="one_batch_a_key")]
        indexes = [models.Index(fields=["state", "created_at"], name="batch_by_state")]

    def __str__(self) -> str:
        return f"{self.kind} batch"

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def waits_for_quorum(self) -> bool:
        """Return whether its hosts wait for their cluster's quorum, where those of another batch would fail."""
        return self.wave_id is not None or (self.concurrency == 1 and self.works_for_id is None)

    @property
    def works_for(self) -> Operation | None:
        return self.parent or self.cluster_operation

    @property
    def works_for_id(self) -> uuid.UUID | None:
        return self.parent_id or self.cluster_operation_id


class BatchItem(models.Model):
    """One host of a batch. With no operation it is `queued`, or it was refused or never reached."""

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="items")
    host = models.ForeignKey(Host, models.SET_NULL, null=True, related_name="+")
    subject_id = models.CharField(max_length=63)
    subject_name = models.CharField(max_length=255)
    operation = models.OneToOneField(Operation, models.SET_NULL, null=True, related_name="item")
    state = models.CharField(max_length=20, choices=OperationState, default=OperationState.QUEUED)
    error_code = models.CharField(max_length=50, blank=True)
    error_detail = models.TextField(blank=True)
    # What its operation will do, as that stood when the batch was asked for. See `Action.freeze`.
    plan = models.JSONField(default=dict, db_default=models.Value({}, models.JSONField()))

    class Meta:
        indexes = [
            models.Index(fields=["batch", "state", "id"], name="item_by_state"),
            models.Index(
                fields=["batch"],
                condition=models.Q(state__in=OPEN_STATES, operation__isnull=False),
                name="items_under_way",
            ),
        ]

    def __str__(self) -> str:
        return self.subject_name
