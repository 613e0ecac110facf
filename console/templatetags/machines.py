"""What pages say of a machine's hardware and health."""

from typing import Any

from django import template

from console.fleet.health import Problem, title_of, worst_of
from inventory.bmc_proposals import proposed_address
from inventory.models import Drift, DriftKind, Host

register = template.Library()

register.filter("problem_title", title_of)
register.filter("worst", worst_of)


@register.filter
def problem_titles(problems: list[Problem]) -> str:
    return ", ".join(map(title_of, problems))


@register.filter
def drift_tone(drift: Drift) -> str:
    """That a machine has booted the agent matters only if it should be running its own system."""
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
    """One whose switch is known: the boot NIC if possible."""
    return next((nic for nic in sorted(_nics(host), key=lambda nic: not nic["boot"]) if nic["switch"]), None)


@register.filter
def count_agent_only(hosts: list[Host]) -> int:
    return sum(host.agent_only for host in hosts)


@register.filter
def total_size(disks: list[dict[str, Any]]) -> int:
    return sum(disk["size_bytes"] or 0 for disk in disks)


def _nics(host: Host) -> list[dict[str, Any]]:
    return host.hardware["nics"] if host.hardware else []
