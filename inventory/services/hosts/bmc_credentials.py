"""Records each change of a BMC's credentials, and gives the outcome to every host of that account.

An account has at most one pending change. `workflows.bmc.credentials` sends it, and finds out whether it holds.
"""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from inventory.base.encryption import MASK
from inventory.base.locks import Channel, Lock, hold_until_commit, notify
from inventory.machine.bmc import parse_bmc
from inventory.models import OPEN_STATES, ChangeState, CredentialChange, Host
from inventory.policy.access import SYSTEM
from inventory.policy.address_spaces import hosts_sharing_bmc, share_a_bmc
from inventory.services.hosts.host_records import lock_hosts, save_host

# Each account keeps this many earlier applied changes, and as many rejected ones.
KEPT_CHANGES = 10


def hosts_of_account(host: Host) -> list[Host]:
    """Return the host, followed by the others that sign in to its BMC with its user name."""
    return [host, *(other for other in hosts_sharing_bmc(host) if other.bmc_username == host.bmc_username)]


def changes_of_bmc(host: Host, **filters: Any) -> list[CredentialChange]:
    """Return the changes of the host's BMC, the newest first."""
    if not host.bmc_address:
        return []
    near = CredentialChange.objects.filter(bmc_host=parse_bmc(host.bmc_address).host, site__isnull=False, **filters)
    return [each for each in near.select_related("site").order_by("-pk") if share_a_bmc(host, each.as_host())]


def pending_change(host: Host) -> CredentialChange | None:
    return next(iter(changes_of_bmc(host, state=ChangeState.PENDING, old_username=host.bmc_username)), None)


def own_change(host: Host, operation_id: UUID | str) -> CredentialChange | None:
    return CredentialChange.objects.filter(operation__pk=operation_id, host_id=host.pk).select_related("site").first()


def password_in_doubt(host: Host) -> bool:
    """Return whether a pending change may have made the host's stored password a wrong one."""
    change = pending_change(host)
    return bool(change and change.username == host.bmc_username and change.old_password == host.bmc_password)


def password_is_settled(host: Host) -> bool:
    """Return whether no change puts the password in doubt, and none has ended since this reading of the host."""
    return not password_in_doubt(host) and Host.objects.filter(pk=host.pk, generation=host.generation).exists()


def was_replaced(host: Host, username: str, password: str) -> bool:
    """Return whether the host's credentials are the work of Ironyard, which has made these others invalid."""
    if not host.bmc_rotated_at or (username, password) == (host.bmc_username, host.bmc_password):
        return False
    applied = changes_of_bmc(host, state=ChangeState.APPLIED, old_username=username)
    return any(change.old_password == password for change in applied)


def abandoned_changes() -> QuerySet[CredentialChange]:
    """Return the pending changes that no open operation looks after."""
    pending = CredentialChange.objects.filter(state=ChangeState.PENDING, site__isnull=False)
    return pending.exclude(operation__state__in=OPEN_STATES).select_related("site")


def _lock_account(host: Host) -> list[Host]:
    """Serialise the changes of the host's BMC, and return the stored hosts of its account, locked."""
    hold_until_commit(Lock.BMC, parse_bmc(host.bmc_address or "").host)
    locked = lock_hosts([each.pk for each in hosts_of_account(host)])
    return [each for each in locked if each.bmc_username == host.bmc_username and share_a_bmc(host, each)]


@transaction.atomic
def begin_change(
    host: Host, operation_id: UUID | str, username: str, check: Callable[[list[Host]], None] | None = None
) -> CredentialChange | None:
    """Reserve the host's account for a change. Return None if it has a pending one, or the host has changed.

    `check` gets the locked hosts of the account, and stops the change by raising.
    """
    hosts = _lock_account(host)
    if not (fresh := next((each for each in hosts if each == host), None)) or fresh.bmc_password != host.bmc_password:
        return None
    if pending_change(host) or own_change(host, operation_id):
        return None
    if check:
        check(hosts)
    return CredentialChange.objects.create(
        site=host.site,
        operation_id=operation_id,
        host_id=host.pk,
        host_name=host.name,
        bmc_address=host.bmc_address or "",
        bmc_host=parse_bmc(host.bmc_address or "").host,
        bmc_verify_tls=host.bmc_verify_tls,
        old_username=host.bmc_username,
        old_password_sealed=host.bmc_password_sealed,
        username=username,
    )


def update_change(change: CredentialChange, **fields: Any) -> bool:
    """Write these fields unless someone else has moved the change on since it was read, and say whether they were."""
    seen = {field: getattr(change, field) for field in ("in_flight_until", "next_check_at", "checked_at")}
    if not CredentialChange.objects.filter(pk=change.pk, state=ChangeState.PENDING, **seen).update(**fields):
        return False
    for field, value in fields.items():
        setattr(change, field, value)
    return True


@transaction.atomic
def apply_change(change: CredentialChange, *, only_its_host: bool = False) -> None:
    """Give the candidate, which the BMC has just accepted, to every host of the account."""
    hosts = [each for each in _lock_account(change.as_host()) if each.pk == change.host_id or not only_its_host]
    if CredentialChange.objects.filter(pk=change.pk, state=ChangeState.PENDING).update(state=ChangeState.APPLIED):
        _give_to(hosts, change)
    change.refresh_from_db()
    _prune(change)


@transaction.atomic
def reject_change(change: CredentialChange, *, keep: bool = True) -> None:
    """Record that the candidate does not hold. Without `keep`, the operation may begin another change."""
    hosts = _lock_account(change.as_host())
    if not update_change(change, state=ChangeState.REJECTED):
        return
    for host in hosts:
        # Updating its node lifts any maintenance that the change put it in.
        host.generation += 1
        save_host(SYSTEM, host)
    if keep:
        _prune(change)
    else:
        CredentialChange.objects.filter(pk=change.pk).delete()
    notify(Channel.OPERATIONS)


def _prune(change: CredentialChange) -> None:
    """Delete the account's oldest changes. Checks of a stored password go first, since they changed nothing."""
    alike = changes_of_bmc(change.as_host(), state=change.state, username=change.username, pk__lt=change.pk)
    alike.sort(key=lambda each: each.password == each.old_password)
    CredentialChange.objects.filter(pk__in=[each.pk for each in alike[KEPT_CHANGES:]]).delete()


def _give_to(hosts: list[Host], change: CredentialChange) -> None:
    for host in hosts:
        if (host.bmc_username, host.bmc_password) == (change.username, change.password):
            # Its node may have others, or an error from the time when the BMC refused these.
            host.generation, host.bmc_edited = host.generation + 1, not host.agent_only
            save_host(SYSTEM, host)
            continue
        changes = {"bmc_password": {"before": MASK, "after": MASK}}
        if host.bmc_username != change.username:
            changes["bmc_username"] = {"before": host.bmc_username, "after": change.username}
        host.bmc_username, host.bmc_password, host.bmc_rotated_at = change.username, change.password, timezone.now()
        host.secret_outdated = bool(host.resource and host.resource.secret_name)
        host.generation += 1
        host.bmc_edited = not host.agent_only
        save_host(SYSTEM, host, "credentials_changed", changes)
    notify(Channel.OPERATIONS)
