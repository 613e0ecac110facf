"""Serializers for management clusters and their BareMetalHosts."""

from typing import Any

from rest_framework import serializers

from inventory.formats.kubeconfig import MAX_KUBECONFIG, read_kubeconfig
from inventory.models import ManagementStatus, Site
from inventory.serializers.base import ByName, NameField, SecretField, StrictSerializer


class KubeconfigField(SecretField):
    def __init__(self, **options: Any) -> None:
        help_text = "Its text, with a token or a client certificate. It may run no command and name no file."
        super().__init__(MAX_KUBECONFIG, help_text=help_text, **options)

    def to_internal_value(self, data: Any) -> str:
        text = super().to_internal_value(data)
        try:
            read_kubeconfig(text)
        except ValueError as error:
            raise serializers.ValidationError(str(error)) from None
        return text


class NamespaceField(serializers.RegexField):
    def __init__(self, **options: Any) -> None:
        messages = {"invalid": "A namespace has lower-case letters, digits and '-'."}
        super().__init__(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$", max_length=63, error_messages=messages, **options)


class ManagementClusterSerializer(StrictSerializer):
    null_as = {"kubeconfig": "", "namespaces": [], "discovered_namespace": ""}

    name = NameField()
    kubeconfig = KubeconfigField()
    in_cluster = serializers.BooleanField(required=False, help_text="Use the worker's own service account instead.")
    namespaces = serializers.ListField(
        child=NamespaceField(), max_length=50, required=False, help_text="By default, all."
    )
    default_site = ByName(Site, required=False, allow_null=True, help_text="For resources with no ironyard/site label.")
    discovered_namespace = NamespaceField(
        required=False, allow_blank=True, help_text="If set, discovered hosts are published there as BareMetalHosts."
    )
    beside_operator = serializers.BooleanField(
        required=False, help_text="Work even while a baremetal-operator runs, because it has other namespaces."
    )

    server = serializers.CharField(read_only=True)
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)
    status = serializers.ChoiceField(
        ManagementStatus.choices, read_only=True, help_text="`held` while a baremetal-operator runs in it."
    )
    status_detail = serializers.CharField(
        read_only=True, help_text="The cause. While it is `up`, the firmware resources that lack a CRD or a right."
    )
    last_seen = serializers.DateTimeField(read_only=True, allow_null=True)

    def validate_namespaces(self, namespaces: list[str]) -> list[str]:
        return sorted(set(namespaces))

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if bool(self.current(attrs, "kubeconfig")) == bool(self.current(attrs, "in_cluster")):
            raise serializers.ValidationError({"kubeconfig": "Give a kubeconfig or set in_cluster, and not both."})
        namespaces, discovered = self.current(attrs, "namespaces"), self.current(attrs, "discovered_namespace")
        if namespaces and discovered and discovered not in namespaces:
            raise serializers.ValidationError({"discovered_namespace": "It must be one of the namespaces."})
        return attrs


class ResourceNameSerializer(serializers.Serializer):
    management_cluster = serializers.CharField()
    namespace = serializers.CharField()
    name = serializers.CharField()
    in_charge = serializers.BooleanField(help_text="Whether the resource alone may power, provision and edit the host.")


class ResourceSerializer(ResourceNameSerializer):
    id = serializers.IntegerField()
    host = serializers.UUIDField(source="host.pk", allow_null=True)
    state = serializers.CharField(help_text="As Metal3 names it.")
    problem = serializers.CharField()
    remarks = serializers.ListField(child=serializers.CharField(), help_text="What Ironyard does not act on.")
    unacknowledged = serializers.DictField(
        child=serializers.CharField(),
        help_text="For each of raid, bios and firmware that waits for an acknowledgement: what that would start.",
    )
    consumer = serializers.CharField()
    cluster_name = serializers.CharField(help_text="The Cluster API cluster that has claimed it.")
    control_plane = serializers.BooleanField(allow_null=True)


class AcknowledgedSerializer(serializers.Serializer):
    acknowledged = serializers.IntegerField(help_text="How many BareMetalHosts were waiting.")


class OfferedDomainSerializer(serializers.Serializer):
    namespace = serializers.CharField()
    name = serializers.CharField(help_text="The value of the hosts' label, and the name for the Metal3Cluster.")
    sites = serializers.ListField(child=serializers.CharField(), help_text="Cluster API cannot tell several apart.")
    control_plane = serializers.BooleanField(help_text="Whether it may hold control-plane machines.")
    hosts = serializers.IntegerField()
    free = serializers.IntegerField(help_text="That Cluster API could claim now.")


class PlacedClusterSerializer(serializers.Serializer):
    namespace = serializers.CharField()
    name = serializers.CharField()
    control_plane = serializers.DictField(child=serializers.IntegerField(), help_text="Machines in each site/domain.")
    risks = serializers.ListField(child=serializers.CharField())


class DomainReportSerializer(serializers.Serializer):
    failure_domains = OfferedDomainSerializer(many=True)
    clusters = PlacedClusterSerializer(many=True)
