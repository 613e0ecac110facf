"""These filters describe a machine's hardware and health."""

from typing import Any

from django import template

from console.queries.health import Problem, title_of, worst_of
from inventory.machine.bmc_from_agent import proposed_address
from inventory.models import Drift, DriftKind, Host

register = template.Library()

register.filter("problem_title", title_of)
register.filter("worst", worst_of)


@register.filter
def problem_titles(problems: list[Problem]) -> str:
    return ", ".join(map(title_of, problems))


@register.filter
def drift_tone(drift: Drift) -> str:
    """Return the drift's tone.

    A machine that has booted the agent is bad only if it should be running its own system.
    """
    if drift.kind != DriftKind.DISCOVERED:
        return "warning"
    return "bad" if drift.host.running else "neutral"


@register.filter
def proposed_bmc(host: Host) -> str | None:
    return proposed_address(host.hardware)


@register.filter
def boot_nic(host: Host) -> dict[str, Any] | None:
    return next((nic for nic in _nics(host) if nic["boot"]), None)


@register.filter
def cabled_nic(host: Host) -> dict[str, Any] | None:
    """Return a NIC whose switch is known, preferring the boot NIC."""
    return next((nic for nic in sorted(_nics(host), key=lambda nic: not nic["boot"]) if nic["switch"]), None)


@register.filter
def count_agent_only(hosts: list[Host]) -> int:
    return sum(host.agent_only for host in hosts)


@register.filter
def total_size(disks: list[dict[str, Any]]) -> int:
    return sum(disk["size_bytes"] or 0 for disk in disks)


def _nics(host: Host) -> list[dict[str, Any]]:
    return host.hardware["nics"] if host.hardware else []


@register.filter
def count_protected(hosts: list[Host]) -> int:
    return sum(host.protected for host in hosts)


@register.filter
def hosts_in_words(count: int) -> str:
    return "1 host" if count == 1 else f"{count} hosts"
