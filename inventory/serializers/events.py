"""The serializer for events, which hides what the reader may not see."""

from typing import Any

from rest_framework import serializers

from inventory.models import Event
from inventory.policy.access import HIDDEN, Actor


def data_for(actor: Actor, event: Event) -> dict[str, Any]:
    """Return the event's data. A host's cluster is hidden from those who do not see all of the cluster's sites."""
    return event.data if actor.sees_all(event.site_ids) else event.data | {"cluster": HIDDEN}


class EventSerializer(serializers.Serializer):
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
    token = serializers.CharField(source="token_name", help_text="The name of that request's API token, if it had one.")
    token_id = serializers.UUIDField(allow_null=True)

    def to_representation(self, event: Event) -> dict[str, Any]:
        form = super().to_representation(event)
        if event.site_ids and (actor := self.context.get("actor")):
            form["data"] = data_for(actor, event)
        return form
