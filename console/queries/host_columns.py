"""Reads the text of the host list's optional columns, in a few queries however many rows there are."""

from collections.abc import Callable, Sequence

from inventory.machine.interfaces import address_entries, ip_of
from inventory.models import Host
from inventory.policy.profile_choice import choices_of


def _profiles(hosts: Sequence[Host]) -> list[str]:
    choices = choices_of(hosts)
    chosen = [choices[host.pk] for host in hosts]
    return [each.profile.name if each.profile else "Several match" if each.conflict else "" for each in chosen]


def _addresses(host: Host) -> str:
    entries = [entry for _, entry in address_entries(host.interfaces)]
    known = [ip for entry in entries if (ip := ip_of(entry))]
    return ", ".join(known + ["DHCP"] * any(entry.get("dhcp") for entry in entries))


_READERS: dict[str, Callable[[Sequence[Host]], list[str]]] = {
    "model": lambda hosts: [(host.hardware or {}).get("product") or "" for host in hosts],
    "address": lambda hosts: list(map(_addresses, hosts)),
    "labels": lambda hosts: [", ".join(map("=".join, sorted(host.labels.items()))) for host in hosts],
    "image": lambda hosts: [host.image_name or "" for host in hosts],
    "profile": _profiles,
}


def cells_of(hosts: Sequence[Host], columns: Sequence[str]) -> list[list[tuple[str, str]]]:
    """Return each host's columns with their text, which is empty for a column that the template draws."""
    texts = {name: _READERS[name](hosts) if name in _READERS else [""] * len(hosts) for name in columns}
    return [[(name, texts[name][row]) for name in columns] for row in range(len(hosts))]
