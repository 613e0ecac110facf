"""The serializer of a request to update a cluster."""

from rest_framework import serializers

from inventory.serializers.params import PreflightParams
from inventory.serializers.rollouts import RolloutOptionsSerializer


class ClusterUpdateSerializer(RolloutOptionsSerializer, PreflightParams):
    rebuild_control_plane = serializers.BooleanField(
        default=False, help_text="Rebuild the control-plane machines that the cluster has protected, one at a time."
    )
    workers_only = serializers.BooleanField(default=False, help_text="Leave the control plane as it is.")
    include_unknown = serializers.BooleanField(
        default=False, help_text="Also rebuild the machines whose `update_state` is `unknown`."
    )
