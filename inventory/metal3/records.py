"""Finding or making a resource's host, and keeping its record as the spec says. No machine is touched."""

from contextlib import suppress
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q

from inventory.access import Actor
from inventory.bmc import parse_bmc
from inventory.errors import Conflict, InvalidInput
from inventory.locks import Lock, hold_until_commit
from inventory.macs import reported_mac
from inventory.metal3 import links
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
from inventory.models import BootMode, FormerHost, Host, HostState, Ironic, IronicStatus, Resource, Site
from inventory.names import as_label, name_problem
from inventory.services.hosts import create_host, edit_host, lock_host, save_host

# A label counts when it changes, so that it does not undo what a person has done in Ironyard since.
_LABELS = {GROUP_LABEL: "conductor_group", DOMAIN_LABEL: "failure_domain"}
# The value that we last wrote to the domain's label. When that comes back, it is no news.
OWN_LABEL = "own label"
# What the host keeps of its own until the spec has said otherwise, and what each means when it is taken out again.
_OPTIONAL: dict[str, Any] = {"boot_mode": BootMode.UEFI, "root_device": {}}
OTHER_MACHINE = "other_machine"
_SPEC_NAMES = {
    "bmc_address": "spec.bmc.address",
    "boot_mac": "spec.bootMACAddress",
    "boot_mode": "spec.bootMode",
    "root_device": "spec.rootDeviceHints",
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
    return wanted | dict(zip(("bmc_username", "bmc_password"), inputs.credentials or (), strict=False))


def keep_record(actor: Actor, link: Resource, resource: BareMetalHost, inputs: Inputs) -> None:
    """Raises an IronyardError that says why the resource has no host, or why its host is not as it says."""
    host = Host.objects.select_related("site", "failure_domain").filter(resource=link).first()
    if host is None:
        host = _attach(actor, link, resource, inputs)
    if host is None or not resource.has_bmc:
        return
    wanted = _wanted(resource, inputs)
    _require_same_machine(host, wanted, inputs)
    keep_credentials(actor, link, resource, inputs)
    site = host.site.name if host.ironic_id else resource.labels.get(SITE_LABEL, host.site.name)
    said = sorted(wanted.keys() & _OPTIONAL.keys())
    wanted = {field: _OPTIONAL[field] for field in link.seen.get("said", [])} | wanted
    changes = {field: value for field, value in wanted.items() if getattr(host, field) != value}
    if site != host.site.name:
        changes |= {"site": site, "failure_domain": resource.labels.get(DOMAIN_LABEL)}
    labels = {label: resource.labels.get(label, "") for label in _LABELS}
    # Without the domain's label, the inventory's value is written to it.
    news = {label: value for label, value in labels.items() if value != link.seen.get(label, "")}
    if GROUP_LABEL in news:
        changes["conductor_group"] = news[GROUP_LABEL]
    if news.get(DOMAIN_LABEL) not in (None, "", link.seen.get(OWN_LABEL)):
        changes["failure_domain"] = news[DOMAIN_LABEL]
    if changes or news or said != link.seen.get("said", []):
        with transaction.atomic():
            hold_until_commit(Lock.NAMES)
            if current := links.lock_link(link.pk)[0]:
                edit_host(actor, host.pk, changes)
                current.seen |= labels | {"said": said} | ({OWN_LABEL: None} if DOMAIN_LABEL in news else {})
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


def keep_credentials(actor: Actor, link: Resource, resource: BareMetalHost, inputs: Inputs) -> None:
    """A rotated password reaches the host whatever else is wrong with the spec."""
    host = Host.objects.filter(resource=link, bmc_identity=_identity(resource.bmc.get("address") or "") or "").first()
    if host and inputs.credentials and inputs.credentials != (host.bmc_username, host.bmc_password):
        with transaction.atomic():
            hold_until_commit(Lock.NAMES)
            if current := links.lock_link(link.pk)[0]:
                edit_host(actor, host.pk, dict(zip(("bmc_username", "bmc_password"), inputs.credentials, strict=True)))
                current.seen["credentials_changed"] = current.seen.get("credentials_changed", 0) + 1
                current.save(update_fields=["seen"])


def site_remarks(resource: BareMetalHost, host: Host) -> list[str]:
    if resource.labels.get(SITE_LABEL, host.site.name) == host.site.name or not host.ironic_id:
        return []
    return [f"label {SITE_LABEL}: {host} has a node, so it stays in {host.site}."]


def remember_host(link: Resource, host: Host) -> None:
    """For when the host is forgotten, and the resource makes it anew."""
    link.seen["host"] = {"bmc": host.bmc_identity, "ran": host.running, "protected": host.protected}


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


def _matching_host(resource: BareMetalHost, site: Site | None) -> Host | None:
    mac, identity, signs = reported_mac(resource.spec.get("bootMACAddress")), None, Q(pk=None)
    with suppress(ValueError):
        signs |= Q(node_uuid=UUID(resource.known_node))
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
    site = _site_of(link, resource)
    found = _matching_host(resource, site)
    if not resource.has_bmc and (not found or found.state != HostState.DISCOVERED or found.resource_id):
        return None
    if resource.has_bmc and not inputs.credentials:
        raise Conflict(inputs.credentials_problem)
    if found is None:
        _require_new_host(link, resource, site)
    elif found.cluster:
        raise Conflict(f"Its host {found} is a machine of Ironyard's cluster {found.cluster}. Release it there first.")
    elif found.resource and not _was_moved(found.resource, link, resource):
        raise Conflict(f"Its host {found} belongs to {found.resource}. Delete one of them, or detach the other.")
    hold_until_commit(Lock.NAMES)
    current, attached = links.lock_link(link.pk)
    if attached or not current:
        return attached
    if found and found.resource_id:
        links.drop_link(actor, found.resource_id)
    host = lock_host(found.pk) if found else _create(actor, resource, inputs, site)
    if host is None or host.resource_id or host.cluster_id:
        raise Conflict("Its host changed while it was being looked up.", code="operation_open")
    earlier = current.seen.get("host", {"bmc": host.bmc_identity})
    same_machine = earlier["bmc"] == host.bmc_identity
    earlier = earlier if same_machine else {}
    host.resource = link
    if host.state == HostState.NEW and not host.ironic_id:
        runs = resource.external or resource.known_state in RUNNING_STATES or earlier.get("ran") or _last_ran(host)
        host.marked_running, host.protected = (
            host.marked_running or bool(runs),
            host.protected or bool(earlier.get("protected")),
        )
    save_host(actor, host, "owned")
    # Whether its status speaks of this machine. What was asked for an earlier host says nothing of this one.
    vouched = same_machine and (not found or resource.known_node == str(host.node_uuid) or bool(earlier.get("ran")))
    link.seen = {"vouched": vouched, IRONIC_LABEL: resource.labels.get(IRONIC_LABEL, "")}
    link.seen |= {
        key: current.seen[key]
        for key in ("online", "generation", "rolled back")
        if same_machine and key in current.seen
    }
    link.deployed, link.intents = None, {}
    link.save(update_fields=["seen", "deployed", "intents"])
    return host


def _last_ran(host: Host) -> bool:
    """Whether the machine ran a system when its last record was removed."""
    former = FormerHost.objects.filter(macs__contains=[host.boot_mac or ""]).order_by("-removed_at").first()
    return bool(former and former.ran_a_system)


def _was_moved(old: Resource, link: Resource, resource: BareMetalHost) -> bool:
    """The old management cluster may be gone before we see its resource go."""
    same_name = (old.namespace, old.name) == (link.namespace, link.name)
    return same_name and not old.in_charge and bool(resource.known_node)


def _require_new_host(link: Resource, resource: BareMetalHost, site: Site | None) -> None:
    if site is None:
        raise Conflict(f"Give it the label {SITE_LABEL}, or give {link.management_cluster} a default site.")
    if resource.known_state in BUSY_STATES and RETRY not in resource.annotations:
        raise Conflict(
            f"Its status says {resource.known_state}, and no Ironic has its node, so what is on its disks is not "
            f"known. To erase it and start afresh, annotate it with {RETRY}."
        )
    if resource.known_node and "host" not in link.seen:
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
