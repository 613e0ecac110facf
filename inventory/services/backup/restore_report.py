"""The report after a restore has one row for each host that differs, with at most one action."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum
from uuid import UUID

from django.db.models import Prefetch, Q

from inventory.models import Drift, DriftKind, Host, HostState, Ironic, Restore, drift_of
from inventory.policy.drift import node_agrees
from inventory.policy.moves.moved_nodes import acceptance_refusal, newer_nodes, present_node, runs_though_failed
from inventory.services.backup.restore_moves import MOVED
from inventory.services.backup.restores import RESTORED


class Remedy(StrEnum):
    """The report lists its rows in this order."""

    ACCEPT_MOVE = "accept_move"
    ADOPT = "adopt"
    RECOVER = "recover"
    EDIT = "edit"
    CHECK = "check"
    WAIT = "wait"
    NONE = "none"


@dataclass(frozen=True)
class ReportRow:
    host: Host
    summary: str
    advice: str
    action: Remedy
    # This is the Ironic that the action concerns.
    ironic: Ironic | None


_WORDS = {"active": "running", "manageable": "enrolled", "enroll": "not yet enrolled"}
_ADOPT = "Adopt it as it is. That keeps its record, and neither erases nor reboots it."


def report_rows(restore: Restore) -> list[ReportRow]:
    findings: dict[UUID, dict[str, str]] = defaultdict(dict)
    for finding in restore.findings:
        findings[UUID(finding["host"])][finding["kind"]] = finding["detail"]
    silent = list(Ironic.objects.filter(pk__in=restore.uncompared).order_by("name"))
    cut_short = Q(state=HostState.FAILED, error_code=RESTORED)
    hosts = Host.objects.filter(Q(pk__in=findings) | Q(pk__in=Drift.objects.values("host")) | cut_short)
    drift = Prefetch("drift", Drift.objects.prefetch_related("ironic").order_by("pk"))
    hosts = hosts.select_related("site", "operation").prefetch_related("ironic", drift).defer("hardware")
    rows = [_row(host, findings[host.pk], silent) for host in hosts]
    return sorted(rows, key=lambda row: (list(Remedy).index(row.action), row.host.name))


def _row(host: Host, findings: dict[str, str], silent: list[Ironic]) -> ReportRow:
    if host.managed and (present := present_node(host)):
        return _moved(host, present, silent)
    summary, advice, action = _drifted(host, silent) or _undrifted(host, findings, silent)
    if action == Remedy.ADOPT and host.operation:
        advice, action = f"Its {host.operation.kind} operation is {host.operation.state}. Wait for that.", Remedy.WAIT
    return ReportRow(host, summary, advice, action, host.ironic)


def _state_words(node_state: str | None) -> str:
    return _WORDS.get(
        node_state or "", f"in Ironic's state '{node_state}'" if node_state != "available" else "available"
    )


def _moved(host: Host, present: Drift, silent: list[Ironic]) -> ReportRow:
    now, old = present.ironic, host.ironic
    if old is None:
        story = f"It was added to {now} after the backup"
    elif old == now:
        story = f"It was moved back to {now}, or adopted or recovered there, after the backup"
    else:
        story = f"It was moved from {old} to {now} after the backup"
    summary = f"{story}, and is {_state_words(present.newer_node['fields']['node_state'])}."
    if refused := acceptance_refusal(host):
        remedy = {"bmc_differs": Remedy.EDIT, "operation_open": Remedy.CHECK}.get(refused.code, Remedy.WAIT)
        return ReportRow(host, summary, refused.detail, remedy, now)
    advice = f"Accept that it is in {now}. That keeps its record, and does nothing to the machine."
    if old in silent and old != now:
        advice += f" Keep {old} stopped until you have resumed: it could power the machine off."
    elif old and old != now and not any(each.kind == DriftKind.MISSING for each in drift_of(host)):
        advice += f" {old} still has the old node, which Ironyard fences once you have resumed."
    return ReportRow(host, summary, advice, Remedy.ACCEPT_MOVE, now)


def _drifted(host: Host, silent: list[Ironic]) -> tuple[str, str, Remedy] | None:
    drift = {each.kind: each for each in drift_of(host)}
    gone = f"Its node is gone from {host.ironic}."
    if copies := newer_nodes(host):
        summary = f"{copies[0].ironic} has a copy of its node in maintenance, from a move or a drill that did not end."
        if host.ironic in silent:
            return summary, f"Wait for {host.ironic}, which tells whether the copy took over.", Remedy.WAIT
        return summary, "Find out which node is in use, and leave the other in maintenance.", Remedy.CHECK
    if other := drift.get(DriftKind.DUPLICATE):
        summary = f"{other.ironic} has a node for the same machine, which this record does not own."
        return (
            f"{gone} {summary}" if DriftKind.MISSING in drift else summary,
            "The machine may be running. Find out who uses that node. If the host was given up, forget it.",
            Remedy.CHECK,
        )
    if DriftKind.MISSING in drift and silent:
        names = " or ".join(ironic.name for ironic in silent)
        return f"{gone} It may have moved to {names}.", "Recover nothing until every Ironic has answered.", Remedy.WAIT
    if DriftKind.MISSING in drift:
        advice = "Recover the node, which does nothing to the machine, unless the host was given up after the backup."
        return f"{gone} No other Ironic has it.", advice, Remedy.RECOVER
    if DriftKind.CHANGED in drift and not node_agrees(host.state, host.node_state or ""):
        return f"It is {_state_words(host.node_state)}, and its record says {host.state}.", _ADOPT, Remedy.ADOPT
    if DriftKind.CHANGED in drift:
        summary = f"Its node in {host.ironic} is not the one that the backup knows, or names another BMC."
        return summary, "The machine may be running. Compare the record with the node.", Remedy.CHECK
    if runs_though_failed(host):
        return None
    if clash := drift.get(DriftKind.NAME_CLASH):
        return f"Another node in {clash.ironic} has its name.", "Rename the host or that node.", Remedy.EDIT
    if seen := drift.get(DriftKind.DISCOVERED):
        return f"{seen.ironic} has seen it boot the agent.", "If it should be running, find out why.", Remedy.CHECK
    return None


def _undrifted(host: Host, findings: dict[str, str], silent: list[Ironic]) -> tuple[str, str, Remedy]:
    if host.watched:
        summary = "It became a host after the backup, so Ironyard has no record of it and only watches it."
        return summary, "Adopt it, choosing to take it. Then set its BMC password.", Remedy.ADOPT
    if runs_though_failed(host):
        summary = f"It is {_state_words(host.node_state)}, and its record says failed."
        if host.node_state == "active":
            return summary, _ADOPT, Remedy.ADOPT
        return summary, "Wait until Ironic has finished with it.", Remedy.WAIT
    if host.state == HostState.FAILED and host.error_code == RESTORED:
        summary = "Its disks were being written when the backup was taken."
        if host.ironic in silent:
            return summary, f"It may be running by now. Wait for {host.ironic}.", Remedy.WAIT
        return f"{summary} It is {_state_words(host.node_state)} now.", "Find out what it holds.", Remedy.CHECK
    protection = " It is protected." if host.protected else ""
    if MOVED in findings:
        return findings[MOVED] + protection, "", Remedy.NONE
    if "redeployed" in findings:
        return f"It was deployed after the backup, so its image is not known.{protection}", "", Remedy.NONE
    if "unverified" in findings and host.protected:
        summary = f"Its node could not be read, so it may have been deployed after the backup.{protection}"
        return summary, "Find out what it runs before you lift the protection.", Remedy.CHECK
    if "protected" in findings:
        return f"It was protected after the backup.{protection}", "", Remedy.NONE
    return f"Its record agrees with its node now.{protection}", "", Remedy.NONE
