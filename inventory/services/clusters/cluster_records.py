"""Cluster records. Creating or editing one reserves hosts, and touches no machine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db import transaction
from django.db.models import QuerySet

from inventory import events
from inventory.base.encryption import MASK
from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.formats.kubeconfig import read_kubeconfig
from inventory.models import OPEN_STATES, Cluster, ClusterConnection, ClusterState, Host, HostState, Role, Rollout
from inventory.policy.access import Actor
from inventory.policy.clusters import topology
from inventory.policy.clusters.placement import CONTROL_PLANE, WORKER
from inventory.serializers.base import validate
from inventory.serializers.clusters import SEALED_FIELDS, ClusterSerializer, ScaleSerializer
from inventory.services.clusters import reservations, template_versions
from inventory.services.clusters.config_drives import config_drives, new_tokens
from inventory.services.clusters.reservations import ReservationPlan
from inventory.services.editing import Edit, require_free_name
from inventory.services.hosts.host_records import apply_edit, find_hosts, lock_hosts, save_host
from inventory.services.idempotency import earlier_request

_KUBERNETES_FIELDS = {"kubeconfig", "approve_certificates"}


class Seat(NamedTuple):
    """A host that was chosen by a person or a file, and not by placement."""

    host: Host
    role: str
    network_config: dict[str, Any] | None = None


def visible_clusters(actor: Actor) -> QuerySet[Cluster]:
    """Return the clusters that the actor may see. One that spans sites needs a role in each."""
    clusters = Cluster.objects.select_related("image", "operation", "connection").order_by("name")
    return clusters if actor.may(Role.VIEWER) else clusters.filter(site_ids__contained_by=actor.site_ids)


def get_cluster(actor: Actor, name: str, *, lock: bool = False) -> Cluster:
    """Return the named cluster. With `lock`, take the one lock of all clusters, which comes before any host's."""
    if lock:
        hold_until_commit(Lock.PLACEMENT)
    if cluster := visible_clusters(actor).filter(name=name).first():
        return cluster
    raise NotFound(f"There is no cluster named {name}.")


def require_operator(actor: Actor, cluster: Cluster) -> None:
    _require(actor, Role.OPERATOR, cluster)


def _require(actor: Actor, role: Role, cluster: Cluster) -> None:
    if lacking := actor.lacks_any(role, cluster.sites):
        raise lacking


def open_update(cluster: Cluster) -> Rollout | None:
    return Rollout.objects.filter(cluster=cluster, updates_cluster=True, state__in=OPEN_STATES).first()


def busy_refusal(cluster: Cluster) -> Conflict | None:
    if cluster.operation is None:
        if not (update := open_update(cluster)):
            return None
        return Conflict(
            f"{cluster} is being updated by rollout {update.pk}. Wait for it, or cancel it.", code="operation_open"
        )
    detail = f"{cluster} is busy with {cluster.operation.kind} operation {cluster.operation.pk}."
    return Conflict(f"{detail} Wait for it, or cancel it.", code="operation_open")


def _idle_cluster(actor: Actor, name: str) -> Cluster:
    require_operator(actor, get_cluster(actor, name))
    cluster = get_cluster(actor, name, lock=True)
    require_operator(actor, cluster)
    if refused := busy_refusal(cluster):
        raise refused
    return cluster


def _fields(cluster: Cluster, values: dict[str, Any]) -> dict[str, Any]:
    """Convert validated input into the values of the cluster's columns."""
    fields = {field: value for field, value in values.items() if field not in (*SEALED_FIELDS, "sites", "machines")}
    if sealed := {field: values[field] for field in SEALED_FIELDS if field in values}:
        fields["templates"] = {field: value for field, value in (cluster.templates | sealed).items() if value}
    return fields | ({"site_ids": sorted({site.pk for site in values["sites"]})} if "sites" in values else {})


def draft(values: dict[str, Any]) -> Cluster:
    """Build an unsaved cluster from values that `ClusterSerializer` has validated."""
    cluster = Cluster()
    for field, value in _fields(cluster, values).items():
        setattr(cluster, field, value)
    cluster.tokens = new_tokens()
    return cluster


def plan_cluster(actor: Actor, data: Any) -> ReservationPlan:
    """Return the placement that creating this cluster would make, and change nothing."""
    actor.require_for_body(Role.VIEWER, data)
    values = validate(ClusterSerializer, {"name": "draft"} | data if isinstance(data, dict) else data)
    if "machines" in values:
        raise InvalidInput({"machines": ["These are chosen already, so there is nothing to place."]})
    for site in values["sites"]:
        actor.require(Role.VIEWER, site)
    return reservations.plan_for(draft(values))


def plan_scaling(actor: Actor, name: str, data: Any) -> ReservationPlan:
    cluster = get_cluster(actor, name)
    for field, count in validate(ScaleSerializer, data).items():
        setattr(cluster, field, count)
    return reservations.plan_for(cluster)


@transaction.atomic
def create_cluster(actor: Actor, data: Any, *, key: str | None = None) -> Cluster:
    """Create a cluster from the running hosts in `machines`, or else from free hosts that placement chooses."""
    actor.require_for_body(Role.OPERATOR, data)
    values = validate(ClusterSerializer, data)
    earlier, identity = earlier_request(Cluster, actor, key, dict(data))
    if earlier:
        return earlier
    if "machines" in values:
        actor.require_each(Role.OPERATOR, {host.site for host in _hosts_to_adopt(actor, values)})
    hold_until_commit(Lock.PLACEMENT)
    if "machines" in values:
        return _adopt(actor, data, values, identity)
    cluster = _saved(actor, draft(values | identity))
    reservations.reserve(actor, cluster)
    return _announced(actor, cluster)


def _saved(actor: Actor, cluster: Cluster) -> Cluster:
    require_operator(actor, cluster)
    require_free_name(Cluster, cluster.name)
    cluster.actor = actor.name
    cluster.save()
    if cluster.kubeconfig_sealed:
        _connect(actor, cluster)
    return cluster


def _connect(actor: Actor, cluster: Cluster) -> None:
    """Forget what an earlier kubeconfig showed. The worker calls the URL in it, so only an admin gives one."""
    _require(actor, Role.ADMIN, cluster)
    ClusterConnection.objects.filter(cluster=cluster).delete()
    if cluster.kubeconfig_sealed:
        config = read_kubeconfig(cluster.kubeconfig)
        ClusterConnection.objects.create(cluster=cluster, server=config.server, warnings=config.warnings)


def _announced(actor: Actor, cluster: Cluster) -> Cluster:
    check_templates(cluster)
    events.record(actor, "created", cluster)
    return cluster


def check_templates(cluster: Cluster) -> None:
    """Render the templates for the founder and the others, so that a mistake shows before any disk is erased."""
    hosts = topology.hosts_of(cluster)
    for host in hosts[:1]:
        host.machine.founder = host.role == CONTROL_PLANE
    config_drives(cluster, hosts)


def _hosts_to_adopt(actor: Actor, values: dict[str, Any]) -> list[Host]:
    try:
        hosts = find_hosts(actor, [machine["host"] for machine in values["machines"]])
    except InvalidInput as unknown:
        raise InvalidInput({"machines": unknown.errors["hosts"]}) from None
    if len(hosts) < len(values["machines"]):
        raise InvalidInput({"machines": ["Two of these are the same host. Give each once."]})
    return hosts


def _adopt(actor: Actor, data: Any, values: dict[str, Any], identity: dict[str, Any]) -> Cluster:
    hosts = _hosts_to_adopt(actor, values)
    sites = sorted({each.name for each in (*values.get("sites", []), *(host.site for host in hosts))})
    values = validate(ClusterSerializer, dict(data) | {"sites": sites})
    seats = [Seat(host, machine["role"]) for host, machine in zip(hosts, values["machines"], strict=True)]
    return seat_cluster(actor, draft(values | identity), seats, running=True)


def seat_cluster(actor: Actor, cluster: Cluster, seats: Sequence[Seat], *, running: bool) -> Cluster:
    """Save a draft with exactly these hosts: ones that run it, or ones that run nothing. Call it in a transaction."""
    hold_until_commit(Lock.PLACEMENT)
    cluster.site_ids = sorted({*(cluster.site_ids or ()), *(seat.host.site_id for seat in seats)})
    cluster.control_plane, cluster.workers = (sum(s.role == role for s in seats) for role in (CONTROL_PLANE, WORKER))
    cluster.state, cluster.founded = ClusterState.RUNNING if running else ClusterState.RESERVED, running
    _saved(actor, cluster)
    locked = {host.pk: host for host in lock_hosts([seat.host.pk for seat in seats])}
    for seat in seats:
        if obstacle := _why_not_seated(locked.get(seat.host.pk), running):
            raise Conflict(f"{seat.host} {obstacle}. Nothing was changed.", code="wrong_state")
    machines = reservations.enlist(actor, cluster, [(locked[seat.host.pk], seat.role) for seat in seats])
    for machine, seat in zip(machines, seats, strict=True):
        machine.network_config, machine.joined = seat.network_config or {}, running
        machine.protected_by_cluster = running and seat.role == CONTROL_PLANE and not machine.host.protected
        machine.save()
        wanted = {"protected": True} if machine.protected_by_cluster else {}
        edit = apply_edit(machine.host, wanted | ({"running": True} if running else {}), machine.host.site)
        if changes := edit.changes():
            save_host(actor, machine.host, "edited", changes)
            notify(Channel.OPERATIONS)
    return _announced(actor, cluster)


def _why_not_seated(host: Host | None, running: bool) -> str:
    if host is None:
        return "was forgotten"
    if host.cluster_id:
        return "is in a cluster already"
    if host.allocation:
        return f"is in the allocation {host.allocation}"
    if host.state == HostState.RETIRED:
        return "is retired"
    if host.resource:
        return f"belongs to {host.resource}"
    if host.operation:
        return f"is busy with a {host.operation.kind} operation"
    if running:
        may_run = host.state == HostState.PROVISIONED or (host.state == HostState.NEW and not host.ironic_id)
        return "" if may_run else f"is {host.state}, so it runs no part of a cluster"
    if host.running or host.protected or host.watched or host.state == HostState.FAILED:
        return "runs a system, or is failed, protected or someone else's, and provisioning the cluster would erase it"
    return ""


@transaction.atomic
def edit_cluster(actor: Actor, name: str, data: Any) -> Cluster:
    """Edit a cluster. Higher counts reserve more hosts, and lower ones give up only hosts that were never
    provisioned.
    """
    require_operator(actor, get_cluster(actor, name))
    cluster = get_cluster(actor, name, lock=True)
    require_operator(actor, cluster)
    values = validate(ClusterSerializer, data, cluster)
    edit, templates_before = Edit(cluster), template_versions.contents_of(cluster)
    edit.assign(_fields(cluster, values))
    require_operator(actor, cluster)
    if refused := busy_refusal(cluster):
        # An operation may be waiting for a kubeconfig that works. Taking it away would let that one go on, and erase.
        if not (values.keys() & _KUBERNETES_FIELDS and edit.assigned <= _KUBERNETES_FIELDS and cluster.kubeconfig):
            raise refused
    else:
        template_versions.keep_earlier(cluster, templates_before)
        _edit_machines(actor, cluster, edit)
    if edit.assigned & _KUBERNETES_FIELDS:
        _require(actor, Role.ADMIN, cluster)
        cluster.save(update_fields=["kubeconfig_sealed", "approve_certificates"])
    if "kubeconfig" in edit.assigned:
        _connect(actor, cluster)
    if changes := edit.changes():
        for derived in ("site_ids", "machines", "kubernetes", "updates"):
            changes.pop(derived, None)
        if "templates" in edit.assigned:
            changes["templates"] = {"before": MASK, "after": MASK}
        events.record(actor, "edited", cluster, changes)
    return cluster


def _edit_machines(actor: Actor, cluster: Cluster, edit: Edit) -> None:
    hosts = {str(host.pk): host for host in topology.hosts_of(cluster)}
    if stranded := sorted({host.site.name for host in hosts.values() if host.site_id not in cluster.site_ids}):
        raise InvalidInput({"sites": [f"It has machines in {', '.join(stranded)}. Keep each."]})
    cluster.save()
    if edit.assigned & {"control_plane", "workers"}:
        going = lock_hosts([each.id for each in reservations.reserve(actor, cluster).releases])
        if in_use := sorted(host.name for host in going if host.machine.joined or host.state == HostState.FAILED):
            raise Conflict(
                f"This would release {', '.join(in_use)}, and an edit touches no machine. Ask for scale_cluster.",
                code="release_unconfirmed",
            )
        reservations.release(actor, cluster, [host.pk for host in going])
    check_templates(cluster)


@transaction.atomic
def delete_cluster(actor: Actor, name: str) -> None:
    """Delete a cluster's record, and leave its hosts as they are."""
    cluster = _idle_cluster(actor, name)
    dissolve(actor, cluster)


def dissolve(actor: Actor, cluster: Cluster) -> None:
    reservations.release(actor, cluster, cluster.hosts.values_list("pk", flat=True))
    # Before its connection's row goes, as the worker takes the two in this order.
    list(Cluster.objects.select_for_update(no_key=True).filter(pk=cluster.pk).values_list("pk"))
    events.record(actor, "deleted", cluster)
    cluster.delete()
