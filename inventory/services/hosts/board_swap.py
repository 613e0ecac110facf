"""Records that a host has a new board: another BMC, serial number and MACs, around the same disks.

It is an edit, so it touches no machine, and the observer passes it on to the node.
"""

from typing import Any
from uuid import UUID

from django.db import transaction

from inventory.base.errors import Conflict, InvalidInput, IronyardError
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.machine.identity import own_macs
from inventory.models import Host, HostArchive, LogSource, Role
from inventory.nodes.network_interfaces import vifs_of
from inventory.nodes.node_fields import macs_of
from inventory.nodes.replaced_macs import Replaced, successors
from inventory.policy.access import Actor
from inventory.serializers.base import validate
from inventory.serializers.board_swap import BoardSwapSerializer
from inventory.services.hosts import host_records as records
from inventory.services.hosts.hardware import holder_of_machine
from inventory.services.hosts.readings import forget_board
from inventory.services.hosts.snapshots import snapshot_of, store_snapshot

Json = dict[str, Any]

_OF_THE_BOARD = ("serial", "system_uuid", "bmc_ip", "firmware_version")


def known_macs(host: Host) -> list[str]:
    """Return the host's MACs with the boot MAC first, in the order in which new ones take their places."""
    return own_macs([host.boot_mac, *host.macs, *macs_of(snapshot_of(host).get("ports", []))])


def swap_refusal(actor: Actor, host: Host) -> IronyardError | None:
    if lacking := actor.lacks(Role.OPERATOR, host.site):
        return lacking
    if not host.managed:
        return Conflict(f"Ironyard does not manage the node of {host}. Adopt or enroll it first.", code="not_managed")
    if host.operation:
        return Conflict(
            f"{host} is busy with {host.operation.kind} operation {host.operation.pk}. Wait for it, or cancel it.",
            code="operation_open",
        )
    if host.resource and host.resource.in_charge:
        return Conflict(
            f"{host.resource} would put the old values back. Pause it, record the swap here, give it and its Secret "
            "the new values, and resume it.",
            code="owned_by_resource",
        )
    return None


@transaction.atomic
def swap_board(actor: Actor, host_id: UUID | str, data: Any) -> Host:
    records.require_for_host(actor, Role.OPERATOR, host_id)
    hold_until_commit(Lock.HOSTS)
    hold_until_commit(Lock.PROFILES, shared=True)
    before = records.get_host(actor, host_id, lock=True)
    if refused := swap_refusal(actor, before):
        raise refused
    values, old_macs = validate(BoardSwapSerializer, data), known_macs(before)
    macs = values.pop("macs", old_macs)
    replaced = successors(old_macs, macs)
    _refuse_macs_of_others(actor, before, [mac for mac in macs if mac not in old_macs])
    _refuse_loss_of_ports_in_use(before, replaced)

    host = records.edit_host(actor, host_id, values)
    if not records.machine_replaced(before, host):
        # The old board may turn up in the inbox, and the edit has not seen to it that it is recognised.
        records.as_former(actor, before).save()
    host.macs, host.serial = macs, None
    host.interfaces = [
        each | {"mac": new} if (new := replaced.get(each.get("mac", ""))) else each for each in host.interfaces
    ]
    _forget_hardware(host, replaced)
    forget_board(host)
    host.logs.filter(source=LogSource.BMC).delete()
    if host.node_uuid:
        # The node may have yet to follow an earlier swap.
        earlier = {old: replaced.get(new, new) for old, new in host.replaced_macs.items()}
        host.replaced_macs = {old: new for old, new in (earlier | replaced).items() if old not in macs}
        if snapshot := snapshot_of(host):
            store_snapshot(host, snapshot)
        host.generation, host.bmc_edited = host.generation + 1, not host.agent_only
    if host.error_code == records.EDIT_REFUSED:
        host.error_code = host.error_detail = ""
    host.twin = holder_of_machine(host)
    changes = {"macs": {"before": old_macs, "after": macs}, "serial": {"before": before.serial, "after": None}}
    records.save_host(actor, host, "board_swapped", changes)
    _part_from_twins(actor, host)
    notify(Channel.OPERATIONS)
    return host


def _refuse_macs_of_others(actor: Actor, host: Host, macs: list[str]) -> None:
    holders = {mac: records.holder_of_mac(mac, besides=host) for mac in macs}
    if causes := [f"{mac}: {records.held_by(actor, holder)}" for mac, holder in holders.items() if holder]:
        raise InvalidInput({"macs": causes}, code="duplicate")


def _refuse_loss_of_ports_in_use(host: Host, replaced: Replaced) -> None:
    for port in snapshot_of(host).get("ports", []):
        is_lost = port["address"] in replaced and not replaced[port["address"]]
        if is_lost and (port.get("portgroup_uuid") or vifs_of({"ports": [port]})):
            cause = f"The port {port['address']} is in a bond or has a VIF. List its MAC, or the one that replaces it."
            raise InvalidInput({"macs": [cause]})


def _forget_hardware(host: Host, replaced: Replaced) -> None:
    """Drop what was known of the old board. The next inspection still reports a lost disk, processor or DIMM."""

    def swapped(hardware: Json) -> Json:
        nics = [
            nic | {"mac": replaced[nic["mac"]], "ipv6": None} if nic["mac"] in replaced else nic
            for nic in hardware["nics"]
        ]
        return hardware | dict.fromkeys(_OF_THE_BOARD) | {"nics": [nic for nic in nics if nic["mac"] in host.macs]}

    host.hardware = host.hardware and swapped(host.hardware)
    host.hardware_changes = [change for change in host.hardware_changes if change["part"] != "nic"]
    if archive := HostArchive.objects.only("baselines", "latest_hardware").filter(host=host).first():
        archive.baselines = {reporter: swapped(each) for reporter, each in archive.baselines.items()}
        archive.latest_hardware = {reporter: swapped(each) for reporter, each in archive.latest_hardware.items()}
        archive.save(update_fields=["baselines", "latest_hardware"])


def _part_from_twins(actor: Actor, host: Host) -> None:
    """Free the hosts that were taken for this one because they have its old board."""
    for other in records.lock_hosts(list(Host.objects.filter(twin=host).values_list("pk", flat=True))):
        if (twin := holder_of_machine(other)) != host:
            other.twin = twin
            records.save_host(actor, other)
