from typing import Any

from rest_framework import serializers

from inventory.access import HIDDEN, Actor
from inventory.models import Event
from inventory.schemas.showing import QuickToShow


def data_for(actor: Actor, event: Event) -> dict[str, Any]:
    """A host's event names its cluster only to those who see all of the cluster's sites."""
    return event.data if actor.sees_all(event.site_ids) else event.data | {"cluster": HIDDEN}


class EventSchema(QuickToShow):
    seq = serializers.IntegerField()
    time = serializers.DateTimeField()
    actor = serializers.CharField()
    type = serializers.CharField(help_text="The object and a verb, such as host.updated.")
    object = serializers.CharField()
    id = serializers.CharField(source="object_id", help_text="The object's id or name.")
    data = serializers.DictField(help_text="The object as the API showed it then.")  # type: ignore[assignment]
    changes = serializers.DictField(help_text="For an edit: each changed field's `before` and `after`.")
    reason = serializers.CharField(help_text="Why, if that was said.")
    request_id = serializers.CharField(help_text="Of the HTTP request that caused it, if one did.")

    def to_representation(self, event: Event) -> dict[str, Any]:
        form = super().to_representation(event)
        if event.site_ids and (actor := self.context.get("actor")):
            form["data"] = data_for(actor, event)
        return form
