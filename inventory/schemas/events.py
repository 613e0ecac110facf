from rest_framework import serializers


class EventSchema(serializers.Serializer):
    seq = serializers.IntegerField()
    time = serializers.DateTimeField()
    actor = serializers.CharField()
    type = serializers.CharField(help_text="The object and a verb, such as host.updated.")
    object = serializers.CharField()
    id = serializers.CharField(source="object_id", help_text="The object's id or name.")
    data = serializers.DictField(help_text="The object as the API showed it then.")  # type: ignore[assignment]
    changes = serializers.DictField(help_text="For an edit: each changed field's `before` and `after`.")
