"""Serializers for what a cluster shows of Kubernetes: its Nodes, certificate requests and connection."""

from typing import Any

from rest_framework import serializers

from inventory.models import ConnectionStatus


class NodeSerializer(serializers.Serializer):
    name = serializers.CharField(allow_null=True, help_text="Null while no Node is linked to the machine.")
    ready = serializers.BooleanField(
        allow_null=True, help_text="As last known, if the cluster's `kubernetes` is stale."
    )
    matched_by = serializers.CharField(
        allow_null=True, help_text="`system_uuid`, `provider_id`, `label`, `name` or `address`."
    )
    problem = serializers.CharField(help_text="Why it is not Ready, or why a Node that is like it was not linked.")


def node_of(link: dict[str, Any]) -> dict[str, Any]:
    return {field: link.get(field) for field in ("name", "ready", "matched_by")} | {"problem": link.get("problem", "")}


class UnmatchedNodeSerializer(serializers.Serializer):
    name = serializers.CharField()
    ready = serializers.BooleanField()
    reason = serializers.CharField()


class PendingCertificateSerializer(serializers.Serializer):
    name = serializers.CharField(help_text="Of the CertificateSigningRequest.")
    requester = serializers.CharField()
    created_at = serializers.DateTimeField()
    reason = serializers.CharField(help_text="Why Ironyard leaves it pending.")


class ConnectionSerializer(serializers.Serializer):
    server = serializers.CharField()
    warnings = serializers.ListField(child=serializers.CharField())
    status = serializers.ChoiceField(
        ConnectionStatus.choices, help_text="`degraded` if Nodes can be read, but not labelled, or approval fails."
    )
    status_detail = serializers.CharField()
    last_seen = serializers.DateTimeField(allow_null=True, help_text="When its Nodes were last read.")
    stale = serializers.BooleanField(help_text="If so, all that it says of Nodes and requests is as of `last_seen`.")
    unmatched_nodes = UnmatchedNodeSerializer(many=True)
    pending_certificates = PendingCertificateSerializer(many=True, help_text="The newest hundred.")
    pending_certificate_count = serializers.IntegerField()
