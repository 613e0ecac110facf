"""These checks need only the database."""

from collections import Counter
from collections.abc import Iterator

from django.conf import settings
from django.db import transaction

from console.queries.freshness import is_silent
from deploy.doctor.findings import Finding, Status
from inventory.base.errors import WrongKey
from inventory.models import Delivery, DeliveryState, ManagementCluster, ManagementStatus, Restore, Webhook
from inventory.services.backup import keys
from inventory.services.workers import live_workers

_PUT_BACK = "Put the right key back, in IRONYARD_ENCRYPTION_KEYS or the data directory's encryption.keys."


def key() -> Iterator[Finding]:
    if not settings.ENCRYPTION_KEYS:
        yield Finding("key", Status.FAULT, "There is no encryption key.", _PUT_BACK)
        return
    try:
        with transaction.atomic():
            keys.require_right_key()
            # On a new database, that would have made our key the right one.
            transaction.set_rollback(True)
    except WrongKey:
        yield Finding("key", Status.FAULT, "It is not the one that the secrets were stored with.", _PUT_BACK)
        return
    if unreadable := Counter(keys.unreadable_secrets()):
        where = ", ".join(f"{count} in {column}" for column, count in sorted(unreadable.items()))
        remedy = "Add the key that they were stored with after the present one, or set those secrets again."
        yield Finding("key", Status.FAULT, f"No key opens some secrets: {where}.", remedy)
    else:
        yield Finding("key", Status.OK, "It opens every stored secret.")


def worker(how_to_start: str) -> Iterator[Finding]:
    if names := [each.name for each in live_workers()]:
        yield Finding("worker", Status.OK, f"Running: {', '.join(names)}.")
    else:
        yield Finding("worker", Status.FAULT, "None is running, so requests wait and no Ironic is read.", how_to_start)


def restore() -> Iterator[Finding]:
    if pending := Restore.objects.filter(accepted_at=None).last():
        remedy = f"As an administrator, read the report at {settings.PUBLIC_URL}/restore/, then accept it."
        detail = f"Ironyard is paused, since it was restored from a backup of {pending.backup_taken_at:%F %R} UTC."
        yield Finding("restore", Status.FAULT, detail, remedy)
    else:
        yield Finding("restore", Status.OK, "None waits to be accepted.")


def management_clusters() -> Iterator[Finding]:
    for management in ManagementCluster.objects.order_by("name"):
        name, status = f"management cluster {management}", management.status
        if status == ManagementStatus.DOWN:
            remedy = "Check its API server and the network, or give it a new kubeconfig."
            yield Finding(name, Status.FAULT, f"It is down. {management.status_detail}", remedy)
        elif status == ManagementStatus.UNKNOWN or is_silent(management):
            remedy = "See that a worker runs, and that no restore waits to be accepted."
            yield Finding(name, Status.FAULT, "No worker has reached it lately.", remedy)
        elif status == ManagementStatus.HELD:
            remedy = "Stop the baremetal-operator when Ironyard is to take over."
            yield Finding(name, Status.ADVICE, f"It is not reconciled. {management.status_detail}", remedy)
        else:
            yield Finding(name, Status.OK, "It was up when a worker last asked.")
        for warning in management.warnings:
            yield Finding(name, Status.ADVICE, warning, "Give it another kubeconfig.")


def webhooks() -> Iterator[Finding]:
    for webhook in Webhook.objects.filter(enabled=True).order_by("name"):
        latest = Delivery.objects.filter(webhook=webhook).exclude(detail="").order_by("created_at").last()
        if latest and latest.state != DeliveryState.SUCCEEDED:
            detail = f"Its latest message was not taken. {latest.detail}"
            yield Finding(f"webhook {webhook}", Status.ADVICE, detail, "Fix the receiver or the URL, then send a test.")
