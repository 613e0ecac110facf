"""Serializers for clusters, their machines and their placement plans."""

import ipaddress
import json
from typing import Any

from rest_framework import serializers

from inventory import templating
from inventory.machine.names import MAX_LABEL, name_problem
from inventory.models import Cluster, ClusterRole, ClusterState, FailureDomain, Host, HostState, Image, Site, Spread
from inventory.policy.clusters import outdated, resilience, topology
from inventory.policy.clusters.quorum import control_plane_size, is_up
from inventory.serializers.base import ByName, StrictSerializer
from inventory.serializers.host_references import HostReference
from inventory.serializers.hosts import HealthProblemSerializer, LabelsField
from inventory.serializers.management import KubeconfigField
from inventory.serializers.params import MAX_CONFIG_DRIVE_PART, MachineCount
from inventory.serializers.workload import ConnectionSerializer, NodeSerializer, node_of

ROLE_TEMPLATES = tuple(f"{role}_{part}" for role in ClusterRole.values for part in ("user_data", "network_data"))
SEALED_FIELDS = (*ROLE_TEMPLATES, "domain_network_data", "variables")


class NeedsSerializer(StrictSerializer):
    labels = LabelsField(required=False, help_text="A host must have each of them.")
    cpus = serializers.IntegerField(min_value=0, max_value=10**6, required=False, help_text="Threads, at least.")
    memory_mb = serializers.IntegerField(min_value=0, max_value=10**9, required=False)
    disk_gb = serializers.IntegerField(min_value=0, max_value=10**9, required=False, help_text="Of its largest disk.")
    architecture = serializers.CharField(max_length=20, required=False, allow_blank=True)

    def to_representation(self, needs: dict[str, Any]) -> dict[str, Any]:
        return needs


class TemplateField(serializers.CharField):
    """A template, which is write-only because it may hold secrets. Reading it back is a request of its own."""

    def __init__(self, **options: Any) -> None:
        options = {"write_only": True, "required": False} | options
        super().__init__(allow_blank=True, trim_whitespace=False, max_length=MAX_CONFIG_DRIVE_PART, **options)

    def to_internal_value(self, data: Any) -> str:
        return super().to_internal_value(json.dumps(data, indent=1) if isinstance(data, dict) else data)


class MachineSerializer(StrictSerializer):
    host = HostReference(help_text="The host's id. A request may give its name, or SITE/NAME.")
    role = serializers.ChoiceField(ClusterRole.choices)
    name = serializers.CharField(read_only=True)
    number = serializers.IntegerField(read_only=True, help_text="From 1, in its role.")
    site = serializers.CharField(read_only=True)
    failure_domain = serializers.CharField(read_only=True, allow_null=True)
    ironic = serializers.CharField(read_only=True, allow_null=True)
    state = serializers.ChoiceField(HostState.choices, read_only=True)
    up = serializers.BooleanField(read_only=True, help_text="Provisioned, powered on and not in maintenance.")
    stale = serializers.BooleanField(read_only=True)
    health_problems = HealthProblemSerializer(many=True, read_only=True)
    node = NodeSerializer(read_only=True, allow_null=True, help_text="Its Kubernetes Node. Null with no kubeconfig.")
    update_state = serializers.ChoiceField(
        outdated.UpdateState.choices,
        read_only=True,
        allow_null=True,
        help_text="Whether it runs the cluster's image and templates. Null until it has been provisioned.",
    )
    outdated_by = serializers.ListField(child=serializers.ChoiceField(outdated.Difference.choices), read_only=True)
    template_version = serializers.IntegerField(read_only=True, allow_null=True, help_text="Null if it is not known.")

    def to_representation(self, compared: tuple[Host, outdated.Comparison]) -> dict[str, Any]:
        host, comparison = compared
        seen = host.cluster.kubernetes if host.cluster else None
        names = {field: getattr(host, field) for field in ("site", "failure_domain", "ironic")}
        return (
            {"host": str(host.pk), "number": host.machine.number, "up": is_up(host)}
            | {field: getattr(host, field) for field in ("role", "name", "state", "stale", "health_problems")}
            | {field: row.name if row else None for field, row in names.items()}
            | {"node": node_of(seen.link_of(host)) if seen else None}
            | {"update_state": comparison.state, "outdated_by": list(comparison.differences)}
            | {"template_version": host.machine.template_version if host.image_name else None}
        )


class UpdateCountsSerializer(serializers.Serializer):
    current = serializers.IntegerField()
    outdated = serializers.IntegerField()
    unknown = serializers.IntegerField(help_text="Ironyard has no record of what they were written with.")


class RemainderSerializer(serializers.Serializer):
    control_plane = serializers.IntegerField(help_text="Machines that are up.")
    quorum = serializers.IntegerField()
    keeps_quorum = serializers.BooleanField(allow_null=True, help_text="Null with no control plane.")
    workers = serializers.IntegerField()
    cpus = serializers.IntegerField(help_text="Of the workers, as far as they have been inspected.")
    memory_mb = serializers.IntegerField()


class ScenarioSerializer(serializers.Serializer):
    kind = serializers.ChoiceField(["site", "failure_domain", "ironic"])
    name = serializers.CharField()
    machines = serializers.IntegerField(help_text="That would be lost; or, for an Ironic, that would run on unmanaged.")
    left = RemainderSerializer()


class ClusterListSerializer(serializers.ListSerializer):
    def to_representation(self, clusters: Any) -> list[dict[str, Any]]:
        hosts, geography = topology.hosts_of_all(clusters), topology.Geography(*clusters)
        assert isinstance(self.child, ClusterSerializer)
        return [self.child.shown(each, [h for h in hosts if h.cluster_id == each.pk], geography) for each in clusters]


class ClusterSerializer(StrictSerializer):
    null_as = dict.fromkeys(("api_vip", "kubeconfig", *ROLE_TEMPLATES), "") | {"failure_domains": []}
    null_as |= {field: {} for field in ("control_plane_needs", "worker_needs", "domain_network_data", "variables")}

    name = serializers.CharField(max_length=MAX_LABEL)
    sites = serializers.ListField(child=ByName(Site), min_length=1, max_length=100, required=False)
    failure_domains = serializers.ListField(
        child=serializers.CharField(max_length=127),
        max_length=1000,
        required=False,
        help_text="Each as site/name, or as a name in any of the sites. By default, all that have hosts.",
    )
    image = ByName(Image, required=False, allow_null=True)
    control_plane = MachineCount()
    workers = MachineCount()
    spread = serializers.ChoiceField(Spread.choices, required=False)
    control_plane_needs = NeedsSerializer(required=False)
    worker_needs = NeedsSerializer(required=False)
    api_vip = serializers.CharField(max_length=253, required=False, allow_blank=True, help_text="For the templates.")
    boot_seconds = serializers.IntegerField(
        min_value=0,
        max_value=3600,
        required=False,
        help_text="How long after a reboot or a rebuild a control-plane machine does not count towards the quorum.",
    )
    example = serializers.ChoiceField(
        templating.EXAMPLES, required=False, write_only=True, help_text="Take these templates, where none is given."
    )
    control_plane_user_data = TemplateField()
    worker_user_data = TemplateField()
    control_plane_network_data = TemplateField()
    worker_network_data = TemplateField()
    domain_network_data = serializers.DictField(
        child=TemplateField(write_only=False, required=True),
        write_only=True,
        required=False,
        help_text="By failure domain. It is used there in place of the role's.",
    )
    variables = serializers.DictField(write_only=True, required=False, help_text="For the templates. Kept secret.")
    render_templates = serializers.BooleanField(required=False, help_text="If false, they are written as they are.")
    kubeconfig = KubeconfigField()
    approve_certificates = serializers.BooleanField(
        required=False, help_text="Approve the kubelet serving certificates that match a machine. Needs a kubeconfig."
    )
    machines = MachineSerializer(
        many=True, required=False, help_text="Give them only to adopt a cluster that runs: its hosts, with their roles."
    )

    templates = serializers.ListField(
        child=serializers.CharField(), read_only=True, help_text="Which of the secret fields are set."
    )
    template_version = serializers.IntegerField(read_only=True, help_text="It rises with each edit of the templates.")
    updates = UpdateCountsSerializer(read_only=True, help_text="Its machines, by their `update_state`.")
    network_plan = serializers.DictField(read_only=True, help_text="As its install-config gave it.")
    state = serializers.ChoiceField(ClusterState.choices, read_only=True)
    operation = serializers.UUIDField(source="operation_id", read_only=True, allow_null=True)
    risks = serializers.ListField(child=serializers.CharField(), read_only=True)
    standing = RemainderSerializer(read_only=True, help_text="What it has now; or, if it does not run, would have.")
    kubernetes = ConnectionSerializer(read_only=True, allow_null=True, help_text="Null with no kubeconfig.")
    created_at = serializers.DateTimeField(read_only=True)

    class Meta:
        list_serializer_class = ClusterListSerializer

    def to_representation(self, cluster: Cluster) -> dict[str, Any]:
        return self.shown(cluster, topology.hosts_of(cluster), topology.Geography(cluster))

    def shown(self, cluster: Cluster, hosts: list[Host], geography: topology.Geography) -> dict[str, Any]:
        standings, compared = topology.standings_now(cluster, hosts), outdated.compare_all(cluster, hosts)
        derived = {
            "sites": geography.sites_of(cluster),
            "machines": list(compared.items()),
            "updates": outdated.count_states(compared),
            "templates": sorted(cluster.templates),
            "risks": topology.risks_of(cluster, standings, geography),
            "standing": resilience.remainder(standings, control_plane_size(cluster, hosts)),
            "image": cluster.image,
            "kubernetes": cluster.kubernetes,
        }
        return super().to_representation(vars(cluster) | derived)

    def validate_name(self, name: str) -> str:
        if self.instance and name != self.instance.name:
            raise serializers.ValidationError("A cluster keeps its name, which its machines were given.")
        if name_problem(name) or "." in name:
            raise serializers.ValidationError("Use lower-case letters, digits and '-', with no '-' at either end.")
        return name

    def validate_api_vip(self, address: str) -> str:
        try:
            return str(ipaddress.ip_address(address))
        except ValueError:
            if address and (name_problem(address) or address.replace(".", "").isdigit()):
                raise serializers.ValidationError("Give an IP address or a host name, with no port.") from None
            return address

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if errors := self._edit_errors(attrs) if self.instance else _creation_errors(attrs):
            raise serializers.ValidationError(errors)
        if not attrs.get("kubeconfig", self.instance and self.instance.kubeconfig_sealed):
            if attrs.get("approve_certificates"):
                raise serializers.ValidationError({"approve_certificates": "This needs a kubeconfig."})
            # Or the next kubeconfig would start approving with nobody having asked for that.
            attrs |= {"approve_certificates": False} if "kubeconfig" in attrs else {}
        if "example" in attrs:
            if not self.current(attrs, "api_vip"):
                raise serializers.ValidationError({"api_vip": "The example needs the address of the API."})
            attrs = templating.example(attrs.pop("example")) | attrs
        sites = self.current(attrs, "sites", [])
        if sites and (named := self.current(attrs, "failure_domains")):
            attrs["failure_domains"] = sorted(
                {each for name in named for each in _domains("failure_domains", name, sites)}
            )
        if sites and (by_domain := attrs.get("domain_network_data")):
            # One that names its site comes last, and wins.
            attrs["domain_network_data"] = {
                domain: by_domain[name]
                for name in sorted(by_domain, key=lambda name: "/" in name)
                for domain in _domains("domain_network_data", name, sites)
            }
        return attrs

    def _edit_errors(self, attrs: dict[str, Any]) -> dict[str, str]:
        return {"machines": "They change by scaling or replacing. Leave this out."} if "machines" in attrs else {}


def _creation_errors(attrs: dict[str, Any]) -> dict[str, str]:
    if "machines" not in attrs:
        errors = {field: "This field is required." for field in ("sites", "image") if not attrs.get(field)}
        if not attrs.get("control_plane") and not attrs.get("workers"):
            errors["control_plane"] = "Ask for at least one machine, here or in workers."
        return errors
    hosts = [machine["host"] for machine in attrs["machines"]]
    if not hosts or len(set(hosts)) < len(hosts):
        return {"machines": "Give at least one host, and each once."}
    roles = [machine["role"] for machine in attrs["machines"]]
    counts = {"control_plane": roles.count("control_plane"), "workers": roles.count("worker")}
    return {
        field: f"The machines given make {count}. Leave this out."
        for field, count in counts.items()
        if attrs.get(field, count) != count
    }


def _domains(field: str, written: str, sites: list[Site]) -> list[str]:
    site, _, name = written.rpartition("/")
    rows = FailureDomain.objects.filter(site__in=sites, name=name).select_related("site")
    if found := [f"{row.site}/{name}" for row in rows if site in ("", row.site.name)]:
        return found
    where = " or ".join(each.name for each in sites)
    raise serializers.ValidationError({field: f"There is no failure domain {written} in {where}."})


class ScaleSerializer(StrictSerializer):
    control_plane = MachineCount()
    workers = MachineCount()


class ChoiceSerializer(serializers.Serializer):
    host = serializers.UUIDField()
    name = serializers.CharField()
    role = serializers.ChoiceField(ClusterRole.choices)
    site = serializers.CharField()
    failure_domain = serializers.CharField(allow_null=True)
    reason = serializers.CharField()


class ShortageSerializer(serializers.Serializer):
    role = serializers.ChoiceField(ClusterRole.choices)
    domains = serializers.ListField(child=serializers.CharField(), help_text="A host in any of these would help.")
    by = serializers.IntegerField()
    detail = serializers.CharField()


class SkippedSerializer(serializers.Serializer):
    reason = serializers.CharField()
    count = serializers.IntegerField()
    hosts = serializers.ListField(child=serializers.CharField(), help_text="The names of the first twenty.")


class PlanSerializer(serializers.Serializer):
    possible = serializers.BooleanField(help_text="Whether the request would be accepted now.")
    machines = ChoiceSerializer(many=True, help_text="The hosts that it would take.")
    release = ChoiceSerializer(many=True, help_text="The hosts that it would give up.")
    shortages = ShortageSerializer(many=True)
    risks = serializers.ListField(child=serializers.CharField())
    skipped = SkippedSerializer(many=True, help_text="Why other hosts were passed over.")
