"""Finds or creates a resource's host, and keeps the host's record in step with the spec. No machine is touched."""

from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from inventory.base.errors import Conflict, InvalidInput
from inventory.base.locks import Lock, hold_until_commit
from inventory.machine.bmc import parse_bmc
from inventory.machine.macs import reported_mac
from inventory.machine.names import as_label, name_problem
from inventory.metal3 import links
from inventory.metal3.hardware_choice import hardware_as_of
from inventory.metal3.prior_status import known_status
from inventory.metal3.resource import (
    BUSY_STATES,
    DOMAIN_LABEL,
    GROUP_LABEL,
    IRONIC_LABEL,
    RETRY,
    RUNNING_STATES,
    SITE_LABEL,
    BareMetalHost,
    Inputs,
)
from inventory.models import BootMode, BootModeSource, FormerHost, Host, HostState, Ironic, IronicStatus, Resource, Site
from inventory.models.sync_state import SyncState
from inventory.policy.access import Actor
from inventory.policy.actions import ACTIONS
from inventory.services.hosts.bmc_credentials import was_replaced
from inventory.services.hosts.host_records import create_host, edit_host, lock_host, save_host

_LABELS = {GROUP_LABEL: "conductor_group", DOMAIN_LABEL: "failure_domain"}
# What the host keeps of its own until the spec has said otherwise, and what each means when it is taken out again.
_OPTIONAL: dict[str, Any] = {"boot_mode": BootMode.UEFI, "root_device": {}}
_CREDENTIALS = ("bmc_username", "bmc_password")
OTHER_MACHINE = "other_machine"
_SPEC_NAMES = {
    "bmc_address": "spec.bmc.address",
    "boot_mac": "spec.bootMACAddress",
    "boot_mode": "spec.bootMode",
    "root_device": "spec.rootDeviceHints",
    "params.root_device": "spec.rootDeviceHints",
    "params.network_data": "spec.networkData",
} | {field: f"label {label}" for label, field in _LABELS.items()}


def in_spec_terms(error: InvalidInput) -> str:
    return " ".join(f"{_SPEC_NAMES.get(field, field)}: {' '.join(causes)}" for field, causes in error.errors.items())


def _wanted(resource: BareMetalHost, inputs: Inputs) -> dict[str, Any]:
    spec = resource.spec
    if not resource.bmc.get("address"):
        raise InvalidInput({"bmc_address": ["It is empty."]})
    hints = (spec.get("rootDeviceHints") or {}).items()
    wanted = {
        "bmc_address": resource.bmc["address"].strip(),
        "bmc_verify_tls": not resource.bmc.get("disableCertificateVerification"),
    }
    optional = {
        "boot_mode": spec.get("bootMode"),
        "boot_mac": reported_mac(spec.get("bootMACAddress")),
        "root_device": {hint: value for hint, value in hints if value or value is False},
    }
    wanted |= {field: value for field, value in optional.items() if value}
    return wanted | dict(zip(_CREDENTIALS, inputs.credentials or (), strict=False))


def sync_host(actor: Actor, link: Resource, resource: BareMetalHost, inputs: Inputs) -> None:
    """Attach the resource to its host, and edit the host to match the spec.

    Raises an IronyardError that says why the resource has no host, or why its host cannot match.
    """
    host = Host.objects.select_related("site", "failure_domain").filter(resource=link).first()
    if host is None:
        host = _attach(actor, link, resource, inputs)
    if host is None or not resource.has_bmc:
        return
    wanted = _wanted(resource, inputs)
    _require_same_machine(host, wanted, inputs)
    sync_credentials(actor, link, resource, inputs)
    if host.bmc_identity == _identity(wanted["bmc_address"]):
        # The Secret may be older than the host's credentials, which only a check under the host's lock can tell.
        wanted = {field: value for field, value in wanted.items() if field not in _CREDENTIALS}
    site = host.site.name if host.ironic_id else resource.labels.get(SITE_LABEL, host.site.name)
    from_spec = sorted(wanted.keys() & _OPTIONAL.keys())
    wanted = {field: _OPTIONAL[field] for field in link.seen.fields_from_spec} | wanted
    changes = {field: value for field, value in wanted.items() if getattr(host, field) != value}
    if "boot_mode" in from_spec and host.boot_mode_source != BootModeSource.STATED:
        changes["boot_mode"] = wanted["boot_mode"]
    if site != host.site.name:
        changes |= {"site": site, "failure_domain": resource.labels.get(DOMAIN_LABEL)}
    group, domain = resource.labels.get(GROUP_LABEL, ""), resource.labels.get(DOMAIN_LABEL, "")
    # A label counts when it changes, so that it does not undo what a person has done in Ironyard since.
    group_changed, domain_changed = group != link.seen.group_label, domain != link.seen.domain_label
    if group_changed:
        changes["conductor_group"] = group
    # Without the domain's label, the inventory's value is written to it.
    if domain_changed and domain not in ("", link.seen.written_domain_label):
        changes["failure_domain"] = domain
    if changes or group_changed or domain_changed or from_spec != link.seen.fields_from_spec:
        with transaction.atomic():
            hold_until_commit(Lock.HOSTS)
            if current := links.lock_link(link.pk)[0]:
                edit_host(actor, host.pk, changes)
                current.seen = replace(current.seen, group_label=group, domain_label=domain, fields_from_spec=from_spec)
                if domain_changed:
                    current.seen.written_domain_label = None
                current.save(update_fields=["seen"])


def _identity(address: str) -> str | None:
    with suppress(ValueError):
        return parse_bmc(address).identity
    return None


def _require_same_machine(host: Host, wanted: dict[str, Any], inputs: Inputs) -> None:
    identity, registered = _identity(wanted["bmc_address"]), host.state not in (HostState.NEW, HostState.DISCOVERED)
    if registered and identity and host.bmc_identity not in (None, identity):
        raise Conflict(
            f"spec.bmc.address names another BMC than that of {host}, so it may be another machine. Put it back. "
            "If the BMC has moved, pause the resource and change the host's address in Ironyard too.",
            code=OTHER_MACHINE,
        )
    if registered and host.macs and wanted.get("boot_mac", host.boot_mac) not in (host.boot_mac, *host.macs):
        detail = f"spec.bootMACAddress: {host} has no such NIC, so this may be another machine. Put it back."
        raise Conflict(detail, code=OTHER_MACHINE)
    # The stored password is not sent where the resource's author could not have sent one.
    if not inputs.credentials and (host.bmc_address, host.bmc_verify_tls) != (
        wanted["bmc_address"],
        wanted["bmc_verify_tls"],
    ):
        raise Conflict(inputs.credentials_problem)


def sync_credentials(actor: Actor, link: Resource, resource: BareMetalHost, inputs: Inputs) -> None:
    """Copy a new BMC password from the Secret to the host, whatever else is wrong with the spec."""
    host = Host.objects.filter(resource=link, bmc_identity=_identity(resource.bmc.get("address") or "") or "").first()
    if not (host and inputs.credentials):
        return
    if not host.secret_outdated and inputs.credentials == (host.bmc_username, host.bmc_password):
        return
    with transaction.atomic():
        hold_until_commit(Lock.HOSTS)
        current, host = links.lock_link(link.pk)
        if not (current and host):
            return
        if inputs.credentials == (host.bmc_username, host.bmc_password):
            Host.objects.filter(pk=host.pk).update(secret_outdated=False)
        elif not (host.secret_outdated or was_replaced(host, *inputs.credentials)):
            edit_host(actor, host.pk, dict(zip(_CREDENTIALS, inputs.credentials, strict=True)))
            current.seen.credential_changes = (current.seen.credential_changes or 0) + 1
            current.save(update_fields=["seen"])


def credential_remarks(inputs: Inputs, host: Host) -> list[str]:
    if host.secret_outdated:
        return [inputs.credentials_problem] if inputs.credentials_problem else []
    if inputs.credentials and was_replaced(host, *inputs.credentials):
        return [
            "spec.bmc.credentialsName: The Secret holds a password that Ironyard has replaced, and is ignored. "
            "Rotate again to rewrite it. If the BMC has that password again, verify it on the host."
        ]
    return []


def site_remarks(resource: BareMetalHost, host: Host) -> list[str]:
    if resource.labels.get(SITE_LABEL, host.site.name) == host.site.name or not host.ironic_id:
        return []
    return [f"label {SITE_LABEL}: {host} has a node, so it stays in {host.site}."]


def remember_host(link: Resource, host: Host) -> None:
    """Record the host's facts in the link, for when the host is forgotten and the resource creates it again."""
    link.seen.last_host = {"bmc": host.bmc_identity, "ran": host.running, "protected": host.protected}


def _site_of(link: Resource, resource: BareMetalHost) -> Site | None:
    if name := resource.labels.get(SITE_LABEL):
        if site := Site.objects.filter(name=name).first():
            return site
        raise Conflict(f"Its label {SITE_LABEL} names {name}, and there is no such site.")
    if name := resource.labels.get(IRONIC_LABEL):
        if ironic := Ironic.objects.filter(name=name).first():
            return ironic.site
        raise Conflict(f"Its label {IRONIC_LABEL} names {name}, and there is no such Ironic.")
    return link.management_cluster.default_site


def _matching_host(resource: BareMetalHost, node: str, site: Site | None) -> Host | None:
    mac, identity, signs = reported_mac(resource.spec.get("bootMACAddress")), None, Q(pk=None)
    with suppress(ValueError):
        signs |= Q(node_uuid=UUID(node))
    with suppress(ValueError):
        identity = parse_bmc(resource.bmc.get("address") or "").identity
        signs |= Q(site=site, bmc_identity=identity)
    if mac:
        signs |= Q(boot_mac=mac) | Q(macs__contains=[mac])
    found = list(Host.objects.filter(signs).select_related("site", "resource__management_cluster")[:2])
    if len(found) > 1:
        raise Conflict(f"Its BMC, boot MAC and node ID point at two hosts, {found[0]} and {found[1]}. Correct it.")
    for host in found:
        other_bmc = identity and host.bmc_identity not in (None, identity) and host.state != HostState.DISCOVERED
        if other_bmc or (mac and host.boot_mac and mac not in (host.boot_mac, *host.macs)):
            which = f"the BMC {host.bmc_address}" if other_bmc else f"the boot MAC {host.boot_mac}"
            raise Conflict(f"It matches host {host}, which has {which}. Correct whichever is wrong.")
        if SITE_LABEL in resource.labels and host.site != site:
            raise Conflict(f"It matches host {host}, which is in {host.site}. Correct its label {SITE_LABEL}.")
    return found[0] if found else None


@transaction.atomic
def _attach(actor: Actor, link: Resource, resource: BareMetalHost, inputs: Inputs) -> Host | None:
    site, known = _site_of(link, resource), known_status(link, resource)
    found = _matching_host(resource, known.node, site)
    if not resource.has_bmc and (not found or found.state != HostState.DISCOVERED or found.resource_id):
        return None
    if resource.has_bmc and not inputs.credentials:
        raise Conflict(inputs.credentials_problem)
    if found is None:
        _require_new_host(link, resource, site)
    elif found.cluster:
        raise Conflict(f"Its host {found} is a machine of Ironyard's cluster {found.cluster}. Release it there first.")
    elif found.allocation:
        raise Conflict(f"Its host {found} is in the allocation {found.allocation}. Release it there first.")
    elif found.resource and not _was_moved(found.resource, link, resource):
        raise Conflict(f"Its host {found} belongs to {found.resource}. Delete one of them, or detach the other.")
    hold_until_commit(Lock.HOSTS)
    current, attached = links.lock_link(link.pk)
    if attached or not current:
        return attached
    if found and found.resource_id:
        links.drop_link(actor, found.resource_id)
    host = lock_host(found.pk) if found else _create(actor, resource, inputs, site)
    if host is None or host.resource_id or host.cluster_id or host.allocation_id:
        raise Conflict("Its host changed while it was being looked up.", code="operation_open")
    before, last = current.seen, current.seen.last_host
    same_machine = last is None or last["bmc"] == host.bmc_identity
    ran, protected = (last["ran"], last["protected"]) if last and same_machine else (False, False)
    if host.state == HostState.RETIRED or (host.operation and ACTIONS[host.operation.kind].retires):
        raise Conflict(f"Its host {host} is retired, or about to be. Delete this, or enroll that host again.")
    host.resource = link
    if host.state == HostState.NEW and not host.ironic_id:
        runs = resource.external or known.state in RUNNING_STATES or ran or _last_ran(host)
        host.marked_running, host.protected = host.marked_running or runs, host.protected or protected
    save_host(actor, host, "owned")
    # Whether its status speaks of this machine. What was asked for an earlier host says nothing of this one.
    ran_its_own = ran and (before.status_trusted or bool(current.deployed))
    link.seen = SyncState(
        status_trusted=same_machine and (not found or known.node == str(host.node_uuid) or ran_its_own),
        machine_replaced=not same_machine,
        ironic_label=resource.labels.get(IRONIC_LABEL, ""),
        prior_status=before.prior_status,
        status_overwritten=before.status_overwritten,
    )
    if same_machine:
        link.seen.hardware_as_of, link.seen.was_online = hardware_as_of(resource), before.was_online
        link.seen.generation, link.seen.rolled_back = before.generation, before.rolled_back
    link.deployed, link.intents = None, {}
    link.save(update_fields=["seen", "deployed", "intents"])
    return host


def _last_ran(host: Host) -> bool:
    """Return whether the machine ran a system when its last record was removed."""
    former = FormerHost.objects.filter(macs__contains=[host.boot_mac or ""]).order_by("-removed_at").first()
    return bool(former and former.ran_a_system)


def _was_moved(old: Resource, link: Resource, resource: BareMetalHost) -> bool:
    """Return whether the resource came here from the old link's cluster, which may be gone before we see it leave."""
    same_name = (old.namespace, old.name) == (link.namespace, link.name)
    return same_name and not old.in_charge and bool(known_status(link, resource).node)


def _require_new_host(link: Resource, resource: BareMetalHost, site: Site | None) -> None:
    if site is None:
        raise Conflict(f"Give it the label {SITE_LABEL}, or give {link.management_cluster} a default site.")
    known = known_status(link, resource)
    if known.state in BUSY_STATES and RETRY not in resource.annotations:
        raise Conflict(
            f"Its status says {known.state}, and no Ironic has its node, so what is on its disks is not "
            f"known. To erase it and start afresh, annotate it with {RETRY}."
        )
    if known.node and link.seen.last_host is None:
        for ironic in site.ironics.all():
            # Two listings: the first may have begun before the node was made.
            listed = ironic.last_seen and ironic.last_seen > link.created_at + timedelta(seconds=ironic.poll_seconds)
            if ironic.accepts_hosts and not (listed and ironic.status == IronicStatus.UP):
                raise Conflict(f"Waiting for a listing of {ironic}, which may have its node.", code="operation_open")


def _create(actor: Actor, resource: BareMetalHost, inputs: Inputs, site: Site | None) -> Host:
    both = as_label(f"{resource.namespace}-{resource.name}", 54)
    names = (resource.name, both, f"{both}-{resource.uid[:8]}")
    neighbours = Host.objects.filter(site=site)
    name = next((n for n in names if not name_problem(n) and not neighbours.filter(name=n).exists()), names[-1])
    return create_host(actor, {"name": name, "site": str(site)} | _wanted(resource, inputs))
