"""Serializers for a host's node history and its BMC's event log."""

from rest_framework import serializers

from inventory.machine.log_entries import SEVERITIES
from inventory.serializers.base import ErrorField


class LogEntrySerializer(serializers.Serializer):
    time = serializers.DateTimeField(allow_null=True, help_text="By the clock of the Ironic or the BMC.")
    severity = serializers.CharField(help_text=f"One of {', '.join(SEVERITIES)}.")
    message = serializers.CharField()
    origin = serializers.CharField(help_text="The name of the Ironic, or the id of the BMC's log service.")


class HostLogSerializer(serializers.Serializer):
    read_at = serializers.DateTimeField(allow_null=True, help_text="Null if it has not been read.")
    requested_at = serializers.DateTimeField(allow_null=True, help_text="Null unless a reading is due.")
    error = ErrorField()
    entries = LogEntrySerializer(many=True, help_text="The newest, newest first. A failed reading leaves them.")


class HostLogsSerializer(serializers.Serializer):
    console_url = serializers.CharField(allow_null=True, help_text="The BMC's own web interface.")
    node_history = HostLogSerializer()
    event_log = HostLogSerializer()
