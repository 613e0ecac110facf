"""Serializers for a rollout's change window and HTTP check. Their validated data is stored as it is."""

from functools import cache
from typing import Any
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from rest_framework import serializers

from inventory.policy.rollouts.window import DAYS
from inventory.serializers.base import StrictSerializer, UrlField


@cache
def time_zones() -> frozenset[str]:
    # "localtime" is whatever zone each process happens to have.
    return frozenset(available_timezones() - {"localtime"})


class ClockTimeField(serializers.RegexField):
    def __init__(self, **options: Any) -> None:
        messages: dict[str, Any] = {"invalid": "Give a time from 00:00 to 23:59, as HH:MM."}
        super().__init__(r"^([01][0-9]|2[0-3]):[0-5][0-9]$", error_messages=messages, **options)


class WindowSerializer(StrictSerializer):
    default_error_messages = {
        "invalid": 'Give an object such as {{"start": "22:00", "end": "04:00", "time_zone": "Europe/Amsterdam"}}.'
    }

    start = ClockTimeField(help_text="The local time from which hosts may start, as HH:MM.")
    end = ClockTimeField(help_text="If it is not after `start`, it is on the next day.")
    time_zone = serializers.CharField(max_length=63, help_text="An IANA name, such as Europe/Amsterdam.")
    days = serializers.ListField(
        child=serializers.ChoiceField(DAYS),
        min_length=1,
        max_length=len(DAYS),
        required=False,
        help_text="The days on which it opens. By default, all.",
    )

    def validate_time_zone(self, name: str) -> str:
        if name not in time_zones():
            raise serializers.ValidationError("Give the IANA name of a time zone, such as Europe/Amsterdam or UTC.")
        return name

    def validate_days(self, days: list[str]) -> list[str]:
        return [day for day in DAYS if day in days]

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["start"] == attrs["end"] and "days" not in attrs:
            raise serializers.ValidationError(
                {"end": ["This window would never close. Give another end, name its days, or leave the window out."]}
            )
        return attrs


class HttpCheckSerializer(StrictSerializer):
    url = UrlField(write_only=True, max_length=2000, help_text="Stored encrypted, and never shown again.")
    status = serializers.IntegerField(
        min_value=200, max_value=599, required=False, help_text="The status that passes. By default, any 2xx."
    )

    server = serializers.CharField(read_only=True, help_text="The URL's scheme, host and port.")


def http_check_shown(check: dict[str, Any]) -> dict[str, Any] | None:
    """Return what may be shown of an HTTP check. The rest of its URL may hold a token."""
    if not check:
        return None
    url = urlsplit(check["url"])
    return {"server": f"{url.scheme}://{url.netloc}"} | ({"status": check["status"]} if "status" in check else {})
