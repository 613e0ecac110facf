"""Hosts and open work know an image by its name, so they follow when it is renamed."""

from django.db.models import F

from inventory import events
from inventory.models import OPEN_STATES, Batch, Host, Operation, OperationState, Rollout
from inventory.policy.access import Actor
from inventory.services.hosts.host_records import lock_hosts


def follow_rename(actor: Actor, old: str, new: str) -> None:
    """Rename the image wherever it is in use. Rows are locked in the order in which work locks them."""
    open_operations = Operation.objects.filter(state__in=OPEN_STATES)
    for operation in open_operations.filter(plan__image=old).select_for_update(no_key=True):
        operation.plan["image"] = new
        operation.save(update_fields=["plan"])
    # One that has failed may be retried.
    rollouts = Rollout.objects.filter(state__in=[*OPEN_STATES, OperationState.FAILED], params__image=old)
    for rollout in rollouts.order_by("pk").select_for_update(no_key=True):
        rollout.params["image"] = new
        rollout.save(update_fields=["params"])
        events.record(actor, "updated", rollout)
    for batch in Batch.objects.filter(state__in=OPEN_STATES, params__image=old).select_for_update(no_key=True):
        batch.params["image"] = new
        batch.save(update_fields=["params"])
        events.record(actor, "updated", batch)

    deploying = open_operations.filter(params__image=old).exclude(host=None)
    # Those that deploy are read first, so that one which ends meanwhile is found among those that run it.
    ids = [*deploying.values_list("host", flat=True), *Host.objects.filter(image_name=old).values_list("pk", flat=True)]
    running = [host for host in lock_hosts(ids) if host.image_name == old]
    for operation in deploying.filter(host__in=ids).select_for_update(no_key=True):
        secrets = operation.secret_params
        operation.secret_params = secrets | {"deployment": secrets["deployment"] | {"image": new}}
        operation.params["image"] = new
        operation.save(update_fields=["params", "secret_params_sealed"])
        events.record(actor, "updated", operation)

    Host.objects.filter(pk__in=[host.pk for host in running]).update(image_name=new, version=F("version") + 1)
    for host in running:
        host.image_name, host.version = new, host.version + 1
    events.record_many(actor, "updated", running, {"image": {"before": old, "after": new}})
