"""The `params` of `onboard`."""

from rest_framework import serializers

from inventory.models import Profile
from inventory.serializers.base import ByName
from inventory.serializers.params import EnrollParams, EraseMethodField


class OnboardParams(EnrollParams):
    profile = ByName(
        Profile, required=False, allow_null=True, help_text="By default the host's own, once it has been inspected."
    )
    inspect_method = serializers.ChoiceField(
        ["agent", "redfish"], required=False, help_text="By default, the node's own inspect interface."
    )
    erase_method = EraseMethodField()
