"""Host records. Nothing here touches a machine."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from inventory import events
from inventory.base.errors import Conflict, InvalidInput, NotFound
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.machine.bmc import parse_bmc
from inventory.machine.bmc_from_agent import proposed_address, why_no_address
from inventory.machine.identity import names_one_machine, own_macs
from inventory.models import BatchItem, FailureDomain, FormerHost, Host, HostState, Machine, Role, Site, WarmCopy
from inventory.policy import host_references
from inventory.policy.access import SYSTEM, Actor
from inventory.policy.duplicate_bmcs import duplicate_bmc_refusal, rival_for_bmc
from inventory.policy.moves.recovery_priority import recovery_in_the_way
from inventory.serializers.base import validate
from inventory.serializers.hosts import CredentialsSerializer, HostSerializer
from inventory.services.editing import Edit
from inventory.services.hosts.health import note_health
from inventory.services.hosts.warm_copies import drop_copies
from inventory.services.networks.address_use import outlive
from inventory.services.networks.addresses import AddressPlan, lock_addresses
from inventory.services.networks.config_drive import refuse_unknown_nics

EDIT_REFUSED = "edit_refused"
BMC_FAILED = "bmc_failed"
_EDITS_BETWEEN_CHECKS = 100
# Edits that the node must receive.
_NODE_SETTINGS = {
    "name",
    "bmc_address",
    "bmc_username",
    "bmc_password",
    "bmc_verify_tls",
    "conductor_group",
    "protected",
}
# Edits that could point an accepted request at another machine or disk.
_IDENTITY = {"site", "bmc_address", "boot_mac"}
_IN_A_SPEC = {*_IDENTITY, "bmc_username", "bmc_password", "bmc_verify_tls", "boot_mode", "root_device", "running"}


def all_hosts() -> QuerySet[Host]:
    return Host.objects.select_related(
        "site", "ironic", "failure_domain", "cluster", "allocation", "resource__management_cluster"
    )


def lock_hosts(host_ids: Collection[UUID | str]) -> list[Host]:
    """Lock the hosts and return them freshly read. A host is always locked before its operation."""
    list(Host.objects.select_for_update(no_key=True).filter(pk__in=host_ids).order_by("pk").values_list("pk"))
    # Read once the locks are held: rows joined by the locking query itself may predate the wait for them.
    return list(all_hosts().filter(pk__in=host_ids))


def lock_host(host_id: UUID | str) -> Host | None:
    locked = Host.objects.select_for_update(no_key=True).filter(pk=host_id).values_list("pk")
    return all_hosts().get(pk=host_id) if locked else None


def visible_hosts(actor: Actor) -> QuerySet[Host]:
    return actor.visible(all_hosts().select_related("operation").order_by("name", "id"))


def get_host(actor: Actor, host_id: UUID | str, *, lock: bool = False) -> Host:
    host = lock_host(host_id) if lock else all_hosts().filter(pk=host_id).first()
    if host and actor.may(Role.VIEWER, host.site_id):
        return host
    raise NotFound(f"There is no host with the id {host_id}.")


def require_for_host(actor: Actor, role: Role, host_id: UUID | str) -> None:
    """Refuse before any lock is taken. The caller checks again under the lock, since a host's site can change."""
    if not actor.may(role):
        actor.require(role, get_host(actor, host_id).site)


def hosts_to_show(actor: Actor, host_ids: list[UUID]) -> list[Host]:
    """Return the hosts in this order, without those that are gone or that the actor may no longer see."""
    large = ("drivers", "assessment", "ca_certificate", "client_certificate_sealed", "client_key_sealed")
    hosts = all_hosts().defer(*(f"ironic__{column}" for column in large)).filter(pk__in=host_ids)
    found = {host.pk: host for host in hosts if actor.may(Role.VIEWER, host.site_id)}
    return [found[host_id] for host_id in host_ids if host_id in found]


def save_host(actor: Actor, host: Host, verb: str = "updated", changes: dict[str, Any] | None = None) -> None:
    """Save the host with a new version, and record an event. The caller holds the host's lock."""
    host.version += 1
    note_health(host)
    host.save(force_update=not host._state.adding)
    events.record(actor, verb, host, changes)


def remove_hosts(actor: Actor, hosts: Sequence[Host], *, ignored: bool = False) -> None:
    """Delete locked hosts. Each leaves a `FormerHost`, by which its machine is recognised."""
    events.record_many(actor, "deleted", hosts)
    former = [as_former(actor, host, id=host.pk, ignored=ignored) for host in hosts]
    FormerHost.objects.bulk_create(former, batch_size=500)
    outlive(hosts)
    drop_copies(WarmCopy.objects.filter(host__in=[host.pk for host in hosts]))
    Host.objects.filter(pk__in=[host.pk for host in hosts]).delete()


def as_former(actor: Actor, host: Host, **fields: Any) -> FormerHost:
    """Build an unsaved `FormerHost` from what the host's record says now."""
    kept = ("name", "site_id", "ironic_id", "node_uuid", "boot_mac", "serial")
    given = parse_bmc(host.bmc_address).host if host.bmc_address else None
    return FormerHost(
        **{field: getattr(host, field) for field in kept},
        macs=own_macs([host.boot_mac, *host.macs]),
        # An agent reports an IP address, never a DNS name.
        bmc_host=given if names_one_machine(given) else (host.hardware or {}).get("bmc_ip") or given,
        ran_a_system=host.running or host.protected,
        removed_by=actor.name,
        **fields,
    )


def machine_replaced(before: Host, host: Host) -> bool:
    """Return whether an edit removed a sign by which discovery knew the machine. `before` is a copy from before it."""
    other_mac = before.boot_mac not in (None, host.boot_mac, *host.macs)
    other_bmc = before.bmc_identity and (before.site_id, before.bmc_identity) != (host.site_id, host.bmc_identity)
    return bool(other_mac or other_bmc)


def holder_of_mac(mac: str, besides: Host | None = None) -> Host | None:
    holders = Host.objects.filter(Q(boot_mac=mac) | Q(macs__contains=[mac])).select_related("site")
    return (holders.exclude(pk=besides.pk) if besides else holders).first()


@transaction.atomic
def create_host(actor: Actor, data: Any) -> Host:
    actor.require_for_body(Role.OPERATOR, data)
    hold_until_commit(Lock.HOSTS)
    values = validate(HostSerializer, data)
    actor.require(Role.OPERATOR, values["site"])
    host = Host()
    interfaces, addresses = values.pop("interfaces", []), AddressPlan()
    for field, value in _resolved(values, values["site"]).items():
        setattr(host, field, value)
    _refuse_duplicates(actor, host, set(values))
    if interfaces:
        lock_addresses([host.site_id])
        host.interfaces = addresses.resolve(host, interfaces)
    save_host(actor, host, "created")
    addresses.save([host] if interfaces else [])
    return host


def set_interfaces(actor: Actor, host_id: UUID | str, interfaces: Any) -> Host:
    """Replace the host's interfaces. A running system keeps its own until the host is rebuilt."""
    return edit_host(actor, host_id, {"interfaces": interfaces})


@transaction.atomic
def edit_host(actor: Actor, host_id: UUID | str, data: Any) -> Host:
    require_for_host(actor, Role.OPERATOR, host_id)
    hold_until_commit(Lock.HOSTS)
    host = get_host(actor, host_id, lock=True)
    actor.require(Role.OPERATOR, host.site)
    values = validate(HostSerializer, data, host)
    site = values.get("site", host.site)
    if site != host.site:
        actor.require(Role.OPERATOR, site)
        values.setdefault("failure_domain", None)
    before, interfaces, addresses = copy(host), values.pop("interfaces", None), AddressPlan()
    edit = apply_edit(host, values, site, for_resource=actor.for_resources)
    if interfaces is not None or (host.interfaces and edit.assigned & {"site", "failure_domain"}):
        lock_addresses([before.site_id, host.site_id])
        apply_interfaces(host, edit, host.interfaces if interfaces is None else interfaces, addresses)
    if "interfaces" in edit.assigned:
        refuse_unknown_nics(host, before.interfaces)
    _refuse_duplicates(actor, host, edit.assigned)
    reaches_a_bmc = "bmc_address" in edit.assigned or (before.agent_only and not host.agent_only)
    if (
        (host.ironic_id or host.node_uuid)
        and reaches_a_bmc
        and (refused := duplicate_bmc_refusal(host, before=before.bmc))
    ):
        raise InvalidInput({"bmc_address": [refused.detail]}, code=refused.code)
    if host.cluster_id and "protected" in edit.assigned:
        # It is a person's choice from now on, which the cluster does not lift.
        Machine.objects.filter(host=host).update(protected_by_cluster=False)
    if machine_replaced(before, host):
        as_former(actor, before).save()
    if changes := edit.changes():
        if changes.pop("named_profile", None):
            names = [each.named_profile and each.named_profile.name for each in (before, host)]
            changes["profile"] = {"before": names[0], "after": names[1]}
        save_host(actor, host, "edited", changes)
        addresses.save([host] if edit.assigned & {"interfaces", "site"} else [])
        notify(Channel.OPERATIONS)
    return host


def apply_edit(host: Host, values: dict[str, Any], site: Site, *, for_resource: bool = False) -> Edit:
    """Give the locked host these validated values. The caller checks for duplicates, and saves it."""
    edit = Edit(host)
    edit.assign(_resolved(values, site))
    if (
        (theirs := sorted(edit.assigned & _IN_A_SPEC))
        and not for_resource
        and host.resource
        and host.resource.in_charge
    ):
        raise Conflict(
            f"{host.resource} sets {', '.join(theirs)} of {host}, and would put it back. Edit the resource.",
            code="owned_by_resource",
        )
    _refuse_unsafe_edit(host, edit.assigned)
    if edit.assigned & {"bmc_address", "site"}:
        host.bmc_identity = parse_bmc(host.bmc_address).identity if host.bmc_address else None
    if host.agent_only or (host.state == HostState.DISCOVERED and not host.node_has_password):
        host.agent_only = not (host.bmc_address and host.has_bmc_credentials)
    if "bmc_password" in edit.assigned:
        host.bmc_rotated_at, host.secret_outdated = None, False
    if edit.assigned & _NODE_SETTINGS:
        host.generation += 1
        host.bmc_edited |= not host.agent_only and any(field.startswith("bmc_") for field in edit.assigned)
        # Only a read of the BMC clears its error, so each edit asks for one.
        host.bmc_edited |= host.error_code == BMC_FAILED and not host.agent_only
        if host.error_code == EDIT_REFUSED:
            host.error_code = host.error_detail = ""
    elif edit.assigned & {"boot_mode", "boot_mode_source"} and host.managed and host.state == HostState.PROVISIONED:
        # It may correct the mode that the node asks for.
        host.generation += 1
    return edit


def apply_interfaces(host: Host, edit: Edit, interfaces: list[Any], addresses: AddressPlan) -> None:
    """Give the locked host these validated interfaces. The caller saves the host, and then the addresses."""
    edit.assign({"interfaces": addresses.resolve(host, interfaces)})


@transaction.atomic
def set_credentials(actor: Actor, data: Any) -> list[Host]:
    """Set one credential on all these hosts, or on none.

    It changes what Ironic signs in with, not the BMCs' accounts.
    """
    actor.require_anywhere(Role.OPERATOR)
    values = validate(CredentialsSerializer, data)
    chosen, template = find_hosts(actor, values.pop("hosts")), values.pop("bmc_address", "")
    actor.require_each(Role.OPERATOR, {host.site for host in chosen})
    hold_until_commit(Lock.HOSTS)
    replace = values.pop("replace_addresses", False)
    return edit_hosts(actor, chosen, lambda host: values | _new_address(host, template, replace))


def edit_hosts(actor: Actor, chosen: Sequence[Host], data_for: Callable[[Host], Any]) -> list[Host]:
    """Edit each in the caller's transaction. A long edit is refused if a failover or a recovery needs its hosts."""
    edited: list[Host] = []
    for start in range(0, len(chosen), _EDITS_BETWEEN_CHECKS):
        if refused := recovery_in_the_way(edited):
            raise refused
        part = chosen[start : start + _EDITS_BETWEEN_CHECKS]
        locked = {host.pk: host for host in lock_hosts([host.pk for host in part])}
        edited += [edit_host(actor, host.pk, data_for(locked.get(host.pk, host))) for host in part]
    return edited


def address_is_unproven(host: Host) -> bool:
    """Say whether a template may replace the host's BMC address: one that works, or a running host's, is kept."""
    return host.error_code == BMC_FAILED or (host.state in (HostState.NEW, HostState.DISCOVERED) and not host.running)


def takes_new_address(host: Host, template: str, replace: bool) -> bool:
    if host.bmc_address:
        return bool(template) and replace and address_is_unproven(host)
    return bool(template) or host.agent_only


def _new_address(host: Host, template: str, replace: bool) -> dict[str, str]:
    if not takes_new_address(host, template, replace):
        return {}
    if address := proposed_address(host.hardware, template):
        if holder := rival_for_bmc(host, parse_bmc(address)):
            cause = f"The BMC that {host} reported may be that of {holder}."
            raise InvalidInput({"bmc_address": [f"{cause} Set its address on the host itself."]}, code="duplicate")
        return {"bmc_address": address}
    cause = why_no_address(host.hardware, template)
    raise InvalidInput({"bmc_address": [f"{host} {cause}. Set its address on the host itself, or leave it out."]})


def find_hosts(actor: Actor, references: Sequence[UUID | str]) -> list[Host]:
    """Return the hosts in the order given, each once. An unknown id or name raises InvalidInput."""
    host_ids = host_references.host_ids(actor, references)
    found = visible_hosts(actor).prefetch_related("drift").in_bulk(host_ids)
    if unknown := [str(host_id) for host_id in host_ids if host_id not in found]:
        raise InvalidInput({"hosts": [f"There is no host with the id {host_id}." for host_id in unknown[:10]]})
    return [found[host_id] for host_id in dict.fromkeys(host_ids)]


@transaction.atomic
def record_edit_outcome(seen: Host, code: str = "", detail: str = "") -> None:
    """Record how the node took an edit. A refused one is tried again after the next edit, or by the next operation."""
    host = lock_host(seen.pk)
    if host and host.generation == seen.generation and (code or host.bmc_edited):
        host.bmc_edited = host.bmc_edited and code == EDIT_REFUSED
        if code or host.error_code == BMC_FAILED:
            host.error_code, host.error_detail = code, detail
        save_host(SYSTEM, host)


def _resolved(values: dict[str, Any], site: Site) -> dict[str, Any]:
    if "failure_domain" not in values:
        return values
    name = values["failure_domain"]
    return values | {"failure_domain": FailureDomain.objects.get_or_create(site=site, name=name)[0] if name else None}


def _refuse_unsafe_edit(host: Host, edited: set[str]) -> None:
    if host.operation and (moving := sorted(edited & _IDENTITY)):
        raise Conflict(
            f"{', '.join(moving)} cannot change while {host.operation.kind} operation {host.operation.pk} is open. "
            "Wait for it, or cancel it.",
            code="operation_open",
        )
    if host.cluster and host.cluster.operation_id and edited & _IDENTITY:
        raise Conflict(
            f"The cluster of {host} is busy, so it must stay the same machine. Wait for it, or cancel it.",
            code="operation_open",
        )
    if host.operation and host.agent_only and any(field.startswith("bmc_") for field in edited):
        raise Conflict(
            f"{host} is reached through its agent until {host.operation.kind} operation {host.operation.pk} has ended. "
            "Add its credentials then.",
            code="operation_open",
        )
    if edited & _IDENTITY and (item := BatchItem.objects.filter(host=host, state="queued", batch__parent=None).first()):
        raise Conflict(
            f"{host} is queued in batch {item.batch_id}, so it must stay the same machine. Wait for it, or cancel it.",
            code="operation_open",
        )
    if host.cluster_id and ("site" in edited or ("running" in edited and not host.running)):
        raise Conflict(f"{host} is in a cluster, which counts on its site and on whether it runs.", code="in_cluster")
    if host.ironic and "site" in edited:
        raise InvalidInput({"site": [f"{host} has a node in {host.ironic}, so its site stays. Forget it to move it."]})
    cleared = [field for field in edited & {"bmc_address", "bmc_username", "bmc_password"} if not getattr(host, field)]
    if host.managed and host.ironic and cleared and not host.agent_only:
        raise InvalidInput(
            {field: [f"{host.ironic} needs this for {host}. Change it, or forget the host."] for field in cleared}
        )


def _refuse_duplicates(actor: Actor, host: Host, edited: set[str]) -> None:
    neighbours = Host.objects.filter(site=host.site).exclude(pk=host.pk).select_related("site")
    holders = {}
    if edited & {"name", "site"}:
        holders["name"] = neighbours.filter(name=host.name).first()
    if edited & {"bmc_address", "site"}:
        host.bmc_identity = parse_bmc(host.bmc_address).identity if host.bmc_address else None
        holders["bmc_address"] = (
            neighbours.filter(bmc_identity=host.bmc_identity).first() if host.bmc_identity else None
        )
    if "boot_mac" in edited and host.boot_mac:
        holders["boot_mac"] = holder_of_mac(host.boot_mac, besides=host)
    if errors := {field: [held_by(actor, holder)] for field, holder in holders.items() if holder}:
        raise InvalidInput(errors, code="duplicate")


def held_by(actor: Actor, holder: Host) -> str:
    if not actor.may(Role.VIEWER, holder.site_id):
        return "A host in a site that you cannot see has this already. Ask an administrator."
    kind = "Host" if holder.managed else "Watched host" if holder.watched else "Discovered host"
    return f"{kind} {holder} in {holder.site} has this already. Correct it here or there."
