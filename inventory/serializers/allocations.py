"""Serializers for allocations, and for the fleet's capacity."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.utils import timezone
from rest_framework import serializers

from inventory.models import Allocation, AllocationSpread, AllocationState
from inventory.policy.selectors import MAX_LENGTH
from inventory.serializers.base import NameField, StrictSerializer
from inventory.serializers.hosts import MAX_HOSTS_A_REQUEST

_FIXED = ("name", "selector", "spread")


class AllocationSerializer(StrictSerializer):
    null_as = {"owner": "", "spread": AllocationSpread.NONE.value}

    name = NameField()
    selector = serializers.CharField(max_length=MAX_LENGTH, help_text="A host must match it when it is reserved.")
    count = serializers.IntegerField(min_value=1, max_value=MAX_HOSTS_A_REQUEST)
    spread = serializers.ChoiceField(AllocationSpread.choices, required=False, help_text="Over failure domains.")
    owner = serializers.CharField(
        max_length=255, required=False, allow_blank=True, help_text="A user or a team. By default, whoever created it."
    )
    expires = serializers.DateTimeField(
        required=False, allow_null=True, help_text="Its hosts are then released as they are. Nothing is erased."
    )
    state = serializers.ChoiceField(AllocationState.choices, read_only=True)
    hosts = serializers.SerializerMethodField(help_text="The ids of the hosts that it holds.")
    host_names = serializers.SerializerMethodField(help_text="The same hosts, each as SITE/NAME.")
    left_running = serializers.ListField(
        child=serializers.UUIDField(), read_only=True, help_text="The hosts that held a system when it expired."
    )
    actor = serializers.CharField(read_only=True, help_text="Who created it.")
    created_at = serializers.DateTimeField(read_only=True)

    def get_hosts(self, allocation: Allocation) -> list[str]:
        return [str(host_id) for _, host_id in _held(allocation)]

    def get_host_names(self, allocation: Allocation) -> list[str]:
        return [name for name, _ in _held(allocation)]

    def validate_expires(self, expires: datetime | None) -> datetime | None:
        if expires and expires <= timezone.now() and not (self.instance and expires == self.instance.expires):
            raise serializers.ValidationError("This time has passed. Give a later one, or none.")
        return expires

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if self.instance and (
            changed := [name for name in _FIXED if self.current(attrs, name) != getattr(self.instance, name)]
        ):
            raise serializers.ValidationError(dict.fromkeys(changed, "This cannot change. Create another allocation."))
        return attrs


def _held(allocation: Allocation) -> list[tuple[str, UUID]]:
    return sorted((f"{host.site.name}/{host.name}", host.pk) for host in allocation.hosts.all())


class AmountsSerializer(serializers.Serializer):
    hosts = serializers.IntegerField()
    cores = serializers.IntegerField(help_text="Logical cores, as the selector's `cpus` counts them.")
    memory_mb = serializers.IntegerField()
    gpus = serializers.IntegerField()


class CapacitySerializer(serializers.Serializer):
    site = serializers.CharField()
    model = serializers.CharField(allow_null=True, help_text="Null for the hosts whose model is not known.")
    free = AmountsSerializer(help_text="A cluster or an allocation could take these now.")
    reserved = AmountsSerializer(
        help_text="A cluster, an allocation or a BareMetalHost has these, and they run nothing."
    )
    used = AmountsSerializer(help_text="These run a system.")
    unavailable = AmountsSerializer(help_text="The rest, such as those that are failed, unhealthy or not cleaned.")
    total = AmountsSerializer()
    uninspected = serializers.IntegerField(help_text="The hosts whose cores and memory are not known, and count as 0.")
    gpus_unknown = serializers.IntegerField(help_text="The hosts whose PCI devices no inspection has listed.")
    stale = serializers.IntegerField(help_text="The hosts whose state is only last known. None of them is free.")
