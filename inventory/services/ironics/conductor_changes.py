"""Records that Ironic has handed hosts from one conductor to another."""

from collections import defaultdict

from django.utils import timezone

from inventory import events
from inventory.models import Host
from inventory.policy.access import SYSTEM


class ConductorChanges:
    """Collects the changes that one listing shows, so that their events are written in bulk."""

    def __init__(self) -> None:
        self._hosts: dict[tuple[str, str], list[Host]] = defaultdict(list)

    def note(self, host: Host, conductor: str | None) -> list[str]:
        """Return the fields that were set on the host. Learning of a host's first conductor is no change."""
        if host.conductor is None or conductor is None:
            return []
        self._hosts[host.conductor, conductor].append(host)
        host.previous_conductor = host.conductor or host.previous_conductor
        host.conductor, host.conductor_changed_at = conductor, timezone.now()
        return ["conductor", "previous_conductor", "conductor_changed_at"]

    def record(self) -> None:
        for (before, after), hosts in self._hosts.items():
            events.record_many(SYSTEM, "conductor_changed", hosts, {"conductor": {"before": before, "after": after}})
