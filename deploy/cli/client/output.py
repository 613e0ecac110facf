"""This module prints the API's objects. All text from the server goes through `one_line`."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from deploy.cli.api_client import one_line

_MOST_COLUMNS = 8
# Any other list shows its first plain fields.
_COLUMNS = {
    "hosts/": "name site failure_domain state power ironic health operation.kind error",
    "hosts/{}/actions/": "kind allowed refusal",
    "sites/": "name description",
    "ironics/": "name site status stale url standby status_detail",
    "images/": "name format url",
    "networks/": "name site failure_domain cidr vlan gateway used free",
    "allocations/": "name owner count selector expires",
    "capacity/": "site model free.hosts reserved.hosts used.hosts total.hosts free.gpus total.gpus stale",
    "clusters/": "name state sites control_plane workers image",
    "operations/": "id kind subject_name state actor created_at error",
    "batches/": "id kind state counts actor created_at",
    "batches/{}/hosts/": "name state operation error",
    "rollouts/": "id kind state waits_for counts actor created_at",
    "rollouts/{}/hosts/": "name wave state stage error",
    "netbox-sources/": "name site url filter sync_minutes synced_at",
    "netbox-syncs/": "id source dry_run state actor created_at error",
    "events/": "seq time actor type id reason",
    "erasures/": "id host_name serial site kind state finished_at",
}
# On a stale row, these hold what its Ironic last reported.
_OBSERVED = ("power", "health", "node_state", "alive")


def say(text: str, *, err: bool = False) -> None:
    click.echo(one_line(text), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def hosts_text(count: int) -> str:
    return f"{count:,} host{'' if count == 1 else 's'}"


def counts_text(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items() if count)


def cell(value: Any) -> str:
    if value in (None, "", [], {}):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, dict):
        return str(
            value.get("cause") or value.get("detail") or ",".join(f"{key}={cell(each)}" for key, each in value.items())
        )
    return str(value)


def _column(row: dict[str, Any], path: str) -> str:
    name, _, rest = path.partition(".")
    value = row.get(name)
    if rest:
        return "-" if not isinstance(value, dict) else cell(value[rest]) if rest in value else _column(value, rest)
    if name == "counts" and value:
        return counts_text(value)
    if name in _OBSERVED and row.get("stale") and value is not None:
        return f"{cell(value)} (last known{', ' + row['last_seen'] if row.get('last_seen') else ''})"
    return cell(value)


def print_table(rows: Sequence[dict[str, Any]], columns: Sequence[str], *, err: bool = False) -> None:
    lines = [[one_line(name.removesuffix(".kind").upper()) for name in columns]]
    lines += [[one_line(_column(row, name)) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), err=err)


def print_list(path: str, rows: list[dict[str, Any]], chosen: str | None) -> None:
    if not rows:
        say("There are none.", err=True)
        return
    plain = [name for name, value in rows[0].items() if not isinstance(value, dict | list)]
    columns = [name.strip() for name in chosen.split(",")] if chosen else _COLUMNS.get(path, "").split()
    if chosen and (unknown := [name for name in columns if name.partition(".")[0] not in rows[0]]):
        raise click.UsageError(one_line(f"There is no field {unknown[0]!r}. Use some of {', '.join(rows[0])}."))
    print_table(rows, columns or plain[:_MOST_COLUMNS] or list(rows[0]))


def print_object(value: Any, *, err: bool = False) -> None:
    for line in _lines(value) if isinstance(value, dict) else [cell(value)]:
        say(line, err=err)


def _lines(row: dict[str, Any]) -> Iterator[str]:
    for name, value in row.items():
        if value and isinstance(value, dict):
            yield f"{name}:"
            yield from (f"  {line}" for line in _lines(value))
        elif value and isinstance(value, list) and all(isinstance(each, dict) for each in value):
            yield f"{name}:"
            for each in value:
                yield from (f"  {' ' if number else '-'} {line}" for number, line in enumerate(_lines(each)))
        else:
            yield f"{name}: {_column(row, name) if name in _OBSERVED else cell(value)}"
