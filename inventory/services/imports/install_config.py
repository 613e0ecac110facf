"""Creates a cluster and its hosts from an OpenShift install-config. Nothing here touches a machine."""

import re
from collections.abc import Iterator
from typing import Any

from django.db import transaction

from inventory.base.errors import InvalidInput
from inventory.base.locks import Lock, hold_until_commit
from inventory.formats import Problem, Reading, read_file
from inventory.formats.ignition import FILE_NAMES
from inventory.formats.install_config import problems_as_a_cluster
from inventory.formats.records import ClusterRecord
from inventory.models import Cluster, Host, HostState, Role, Spread
from inventory.policy.access import Actor
from inventory.policy.clusters import topology
from inventory.serializers.base import validate
from inventory.serializers.clusters import ClusterSerializer
from inventory.serializers.install_config import InstallConfigOptionsSerializer
from inventory.serializers.params import MAX_MACHINES
from inventory.services.clusters.cluster_records import Seat, draft, seat_cluster
from inventory.services.hosts.host_records import lock_hosts
from inventory.services.imports import import_report
from inventory.services.imports.host_import import import_file
from inventory.services.imports.install_config_report import InstallConfigRefused, InstallConfigReport

__all__ = ["InstallConfigRefused", "InstallConfigReport", "create_from_install_config"]


def create_from_install_config(actor: Actor, content: bytes, data: Any) -> InstallConfigReport:
    """Create or match the file's hosts, and reserve them as a cluster: all of it, or nothing.

    `data` has `site` and `image`, by name; and optionally `name`, `dry_run`, and `control_plane_user_data` and
    `worker_user_data` as text or bytes. A fault in those raises `InvalidInput`, by field. An error in the file raises
    `InstallConfigRefused`, whose `report` has them all; a dry run returns that report instead.

    The report holds no secret. `as_json()` gives all of it but `cluster`:
    - `name`: the cluster's, or None. `cluster`: its row, once `created`. `possible`: no problem is an error.
    - `problems`, errors first, and `errors`: each has `severity`, `where`, `message` and `host`, an index of `rows`.
    - `rows`: a dict for each host, in file order. As an import's: `where`, `name`, `site`, `outcome`, `id`, `changes`.
      And `role` (None for a surplus host, which stays outside the cluster), `failure_domain`, `boot_mac`,
      `bmc_address`, `boot_mode`, `root_device` and `has_network_config`.
    - `network_plan`: as the cluster keeps it; docs/openshift.md lists the keys. `risks`: sentences, if `possible`.
    """
    actor.require_for_body(Role.OPERATOR, data)
    asked = validate(InstallConfigOptionsSerializer, data)
    actor.require(Role.OPERATOR, asked["site"])
    reading = read_file(content)
    if problems := _why_no_cluster(reading):
        report = InstallConfigReport(problems=problems)
    else:
        # A dry run does the same work and undoes it, so that it cannot promise what the request would refuse.
        with transaction.atomic():
            report = _create(actor, content, reading, asked)
            if asked["dry_run"] or report.errors:
                transaction.set_rollback(True)
                _forget_undone(report)
    report.problems.sort(key=lambda each: (each.severity != "error", int(re.sub(r"\D", "", each.where) or 0)))
    if report.errors and not asked["dry_run"]:
        raise InstallConfigRefused(report)
    return report


def _why_no_cluster(reading: Reading) -> list[Problem]:
    if not reading.hosts:
        return reading.errors
    if not reading.cluster:
        cause = "This is not an install-config: it has no platform.baremetal.hosts. To add only its hosts, import it."
    elif len(reading.hosts) > MAX_MACHINES:
        cause = f"It has more than {MAX_MACHINES:,} hosts, which is the limit of a cluster. Leave some out."
    elif len(reading.cluster.roles) < len(reading.hosts) and not reading.errors:
        cause = "The file has other documents with hosts. Give the one install-config alone."
    else:
        return []
    return [Problem("error", "file", cause, whole_file=True)]


def _create(actor: Actor, content: bytes, reading: Reading, asked: dict[str, Any]) -> InstallConfigReport:
    assert reading.cluster
    wanted = reading.cluster
    hold_until_commit(Lock.PLACEMENT)
    try:
        imported = import_file(actor, content, {"site": asked["site"].name})
    except import_report.ImportRefused as refused:
        imported = refused.report
    by_id = {host.pk: host for host in lock_hosts([row.id for row in imported.rows if row.id])}
    hosts = {index: by_id[row.id] for index, row in enumerate(imported.rows) if row.id}

    report = InstallConfigReport(asked.get("name") or wanted.name, network_plan=wanted.network_plan)
    report.problems = problems_as_a_cluster(imported.reading.problems, wanted)
    report.rows = [_row(index, imported, hosts.get(index), wanted) for index in range(len(imported.rows))]
    for index, host in hosts.items():
        if obstacle := _obstacle(host):
            report.problems.append(Problem("error", reading.hosts[index].where, f"{host.name}: {obstacle}", index))
            report.rows[index] |= {"outcome": "refused", "changes": {}}
    cluster = _draft(report, wanted, asked)
    if cluster and not report.errors:
        seats = [Seat(hosts[at], role, reading.hosts[at].network_config) for at, role in wanted.roles.items() if role]
        report.cluster = seat_cluster(actor, cluster, seats, running=False)
        report.risks = topology.risks_of(cluster, topology.standings_now(cluster, topology.hosts_of(cluster)))
        report.problems += [Problem("warning", "file", message) for message in _cautions(seats, asked)]
    return report


def _row(index: int, imported: import_report.Report, host: Host | None, wanted: ClusterRecord) -> dict[str, Any]:
    record = imported.reading.hosts[index]
    # A host that exists keeps what the file does not say.
    facts = {name: getattr(host or record, name) for name in ("boot_mac", "bmc_address", "boot_mode", "root_device")}
    return (imported.rows[index].as_json() | facts) | {
        "role": wanted.roles.get(index),
        "failure_domain": host.failure_domain.name if host and host.failure_domain else None,
        "has_network_config": bool(record.network_config),
    }


def _obstacle(host: Host) -> str:
    """Return why the host cannot be in the new cluster, or "".

    Surplus hosts are checked too: the installer's manifests name them, so the new cluster would take them over.
    """
    if host.running:
        return (
            "It runs a system, which provisioning the cluster would erase. Take it out of the file, or deprovision it. "
            "If the cluster runs already, adopt it instead."
        )
    if host.watched:
        return "It is someone else's node, which Ironyard only watches. Take it out of the file, or adopt it first."
    if host.cluster_id:
        return "It is in a cluster already. Take it out of the file, or out of that cluster."
    if host.allocation:
        return f"It is in the allocation {host.allocation}. Take it out of the file, or delete that allocation."
    if host.protected:
        return "It is protected, and provisioning the cluster would erase it. Take it out of the file, or unprotect it."
    if host.state == HostState.RETIRED:
        return "It is retired. Take it out of the file, or enroll it again."
    if host.state == HostState.FAILED:
        return "It is failed, and may hold a system. Clean or deprovision it first."
    if host.operation:
        return f"It is busy with a {host.operation.kind} operation. Wait for that, or cancel it."
    return ""


def _draft(report: InstallConfigReport, wanted: ClusterRecord, asked: dict[str, Any]) -> Cluster | None:
    """Build the unsaved cluster. If the file's name for it is invalid, report that and return None."""
    given = {field: text for field, text in asked.items() if field.endswith("_user_data")}
    given |= {"name": report.name, "sites": [asked["site"].name], "image": asked["image"].name}
    # The file chose the hosts, so an uneven spread is shown and not refused. Seating sets the true counts.
    given |= {"spread": Spread.BEST_EFFORT, "control_plane": 1, "render_templates": False}
    try:
        if not report.name:
            raise InvalidInput({"name": ["The file gives none."]})
        if Cluster.objects.filter(name=report.name).exists():
            raise InvalidInput({"name": [f"The cluster {report.name} exists already."]}, code="duplicate")
        cluster = draft(validate(ClusterSerializer, given))
    except InvalidInput as refusal:
        if asked.get("name") or "name" not in refusal.errors:
            raise
        message = f"metadata.name: {refusal.errors['name'][0]} Correct it, or give a name with the request."
        report.problems.append(Problem("error", wanted.where, message))
        return None
    cluster.network_plan, cluster.api_vip = wanted.network_plan, next(iter(wanted.network_plan["api_vips"]), "")
    return cluster


def _cautions(seats: list[Seat], asked: dict[str, Any]) -> Iterator[str]:
    for role, file_name in FILE_NAMES.items():
        if not asked.get(f"{role}_user_data") and any(seat.role == role for seat in seats):
            yield f"The cluster cannot be provisioned without {file_name}. Set it as its {role}_user_data."
    if unseen := sum(seat.host.state == HostState.NEW for seat in seats):
        yield (
            f"Ironyard has not seen what is on {unseen} of these machines, and the file does not say. Provisioning the "
            "cluster erases them. If it runs already, adopt it instead."
        )


def _forget_undone(report: InstallConfigReport) -> None:
    report.cluster = None
    for row in report.rows:
        if row["outcome"] == "created":
            row["id"] = None
