"""Creates hosts for the machines that an Ironic has discovered. Nothing is written to their nodes."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import Q
from django.utils.dateparse import parse_datetime

from inventory import events
from inventory.base.connections import isolated
from inventory.machine.hardware import normal_hardware
from inventory.machine.identity import macs_in, own_macs, reported_bmc_ip, same_machine
from inventory.machine.names import discovered_name, own_hostname
from inventory.models import DriftKind, FormerHost, Host, HostState, Ironic
from inventory.nodes import node_secrets
from inventory.nodes.boot_modes import boot_settings_of
from inventory.nodes.node_fields import bmc_identity_of, macs_of, maintenance_fields, observed_fields, settings_of
from inventory.policy.access import SYSTEM
from inventory.policy.duplicate_bmcs import hosts_at
from inventory.services.discovery.apply_rules import apply_rules
from inventory.services.discovery.watched_hosts import DriftFinding, WholeNode, lock_for_new_hosts
from inventory.services.hosts.duplicates import nearby
from inventory.services.hosts.hardware import holder_of_machine, store_inventory
from inventory.services.hosts.host_records import holder_of_mac, lock_host, save_host
from inventory.services.ironics.url_changes import still_there


def take_in(ironic: Ironic, discovered: list[tuple[WholeNode, dict[str, Any]]]) -> dict[str, DriftFinding]:
    """Create a host for each node, given with its inventory.

    Return the drift of those that are hosts already, by node.
    """
    findings = {}
    for whole, report in discovered:
        # Whatever boots on the network writes its own inventory, so one may hold anything.
        with isolated(f"Discovered node {whole.node['uuid']}"):
            if finding := _take_in(ironic, whole, report):
                findings[whole.node["uuid"]] = finding
    return findings


@transaction.atomic
def _take_in(ironic: Ironic, whole: WholeNode, report: dict[str, Any]) -> DriftFinding | None:
    may_list = lock_for_new_hosts(ironic)
    if not still_there(ironic).filter(site=ironic.site_id).exists():
        return None
    listed = Host.objects.filter(node_uuid=whole.node["uuid"]).first()
    if listed and not (may_list and _give_way(ironic, listed.pk)):
        return None
    host = _sketch(ironic, whole, report)
    if holder := holder_of_machine(host) or _holder_of_bmc(host):
        return DriftFinding(DriftKind.DISCOVERED, holder.pk, _describe_discovery(ironic, host, holder))
    if not may_list or _is_ignored(host):
        return None
    if host.boot_mac and holder_of_mac(host.boot_mac):
        host.boot_mac = None
    if host.bmc_identity and Host.objects.filter(site=host.site, bmc_identity=host.bmc_identity).exists():
        host.bmc_address, host.bmc_identity, host.agent_only = None, None, True
    host.name = _name(host)
    apply_rules(host, _created_at(whole))
    store_inventory(host, report, whole.node["properties"])
    host.macs = own_macs([*host.macs, *([] if host.macs else macs_of(whole.ports))])
    save_host(SYSTEM, host, "discovered")
    return None


def _give_way(ironic: Ironic, host_id: UUID) -> bool:
    """Delete the watched host of a node that was listed before its inventory was stored, and return whether it went."""
    host = lock_host(host_id)
    if not host or not host.watched or host.ironic != ironic or host.operation_id or host.generation:
        return False
    events.record(SYSTEM, "deleted", host)
    host.delete()
    return True


def _sketch(ironic: Ironic, whole: WholeNode, report: dict[str, Any]) -> Host:
    node, hardware = whole.node, normal_hardware(report, whole.node["properties"])
    # The Ironic's own inspection rules may have given the node a BMC.
    has_password = node_secrets.has_password(node)
    return Host(
        site=ironic.site,
        ironic=ironic,
        node_uuid=UUID(node["uuid"]),
        epoch=1,
        managed=False,
        state=HostState.DISCOVERED,
        routing_reason=f"{ironic} discovered the machine.",
        hardware=hardware,
        serial=hardware["serial"],
        macs=macs_in(hardware) or macs_of(whole.ports),
        boot_mac=next((nic["mac"] for nic in hardware["nics"] if nic["boot"]), None),
        bmc_identity=bmc_identity_of(node),
        node_has_password=has_password,
        agent_only=not has_password,
        **settings_of(node),
        **boot_settings_of(node | {"boot_mode": hardware["boot_mode"] or node.get("boot_mode")}),
        **observed_fields(node),
        **maintenance_fields(node),
    )


def _holder_of_bmc(host: Host) -> Host | None:
    """Find a host of the same machine by its BMC's address.

    That is a host with the same serial number, whose NIC was swapped; or one that was entered without a MAC, unless
    that address serves several.
    """
    if not (bmc_ip := reported_bmc_ip(host.hardware)):
        return None
    there = hosts_at(bmc_ip)
    if host.serial and (holder := there.filter(nearby(host), serial=host.serial).first()):
        return holder
    holders = there.filter(site=host.site)[:2]
    return holders[0] if len(holders) == 1 and not (holders[0].boot_mac or holders[0].macs) else None


def _is_ignored(host: Host) -> bool:
    ignored, signs = FormerHost.objects.filter(ignored=True), Q(node_uuid=host.node_uuid)
    if host.serial and (bmc_ip := reported_bmc_ip(host.hardware)):
        signs |= Q(nearby(host), serial=host.serial, bmc_host=bmc_ip)
    sharing_a_mac = ignored.filter(macs__overlap=host.macs)
    return ignored.filter(signs).exists() or any(same_machine(host, each) for each in sharing_a_mac)


def _describe_discovery(ironic: Ironic, seen: Host, holder: Host) -> str:
    found = f"{ironic} has discovered the machine of {holder}, as node {seen.node_uuid}."
    if holder.ironic_id is None and holder.site_id == ironic.site_id and not holder.marked_running:
        return f"{found} Enrolling the host claims that node."
    if holder.running:
        return f"{found} So it has booted the agent, and may not be running its own system. Check it."
    return f"{found} That node is not used, and can be deleted there."


def _name(host: Host) -> str:
    assert host.hardware
    nics = sorted(host.hardware["nics"], key=lambda nic: not nic["boot"])
    addresses = [nic[family] for family in ("ipv4", "ipv6") for nic in nics if nic["mac"] in host.macs]
    facts = {
        "site": host.site.name,
        "hostname": own_hostname(host.hardware["hostname"]),
        "ip": next((each for each in addresses if each), None),
        "serial": host.serial,
        "boot_mac": host.boot_mac,
        "mac": min(host.macs, default=None),
        "node_uuid": str(host.node_uuid),
    }
    # A node's name is unique in its Ironic, which may hold hosts of other sites too.
    neighbours = Host.objects.filter(Q(site=host.site) | Q(ironic=host.ironic))
    return discovered_name(host.site.name_template, facts, lambda name: neighbours.filter(name=name).exists())


def _created_at(whole: WholeNode) -> datetime | None:
    created_at = parse_datetime(whole.node.get("created_at") or "")
    return created_at if created_at and created_at.tzinfo else None
