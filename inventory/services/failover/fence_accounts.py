"""Works out from the records which BMC accounts the `bmc` fence of a host creates and revokes."""

import re

from django.db.models import F

from inventory.models import ChangeState, CredentialChange, Host, Operation
from inventory.nodes.node_secrets import username_of
from inventory.policy.address_spaces import bmc_call_refusal, hosts_sharing_bmc
from inventory.policy.moves.bmc_fencing import known_obstacle
from inventory.services.hosts.bmc_credentials import changes_of_bmc
from inventory.services.hosts.snapshots import snapshot_of

_MADE_BY_A_FENCE = re.compile(r"iy-[a-z0-9]{1,7}-[0-9a-f]{5}")


def new_account_name(move: Operation) -> str:
    """Name an account after the new owner, in the 16 characters that BMCs allow.

    No name is used twice, so no stale Ironic can lock the account by trying an old password on it.
    """
    owner = re.sub("[^a-z0-9]", "", str(move.target).lower())[-7:]
    return f"iy-{owner}-{move.pk.hex[:5]}"


def is_made_by_a_fence(username: str) -> bool:
    return bool(_MADE_BY_A_FENCE.fullmatch(username))


def node_account(host: Host) -> str:
    """Return the account that the host's node was last seen with. It lacks any edit made during the outage."""
    node = snapshot_of(host).get("node")
    return (username_of(node) if node else "") or host.bmc_username


def obstacle_in_records(host: Host) -> str:
    """Return why the host's BMC must not be called for a fence, or an empty string."""
    if obstacle := known_obstacle(host):
        return obstacle
    if refused := bmc_call_refusal(host):
        return refused.detail
    revoked = {host.bmc_username, node_account(host)}
    for other in hosts_sharing_bmc(host):
        if other.bmc_username in revoked and other.watched:
            return f"A node that Ironyard only watches uses the account {other.bmc_username} too, and would lose it."
        if other.bmc_username in revoked - {host.bmc_username}:
            return f"Its old node has the account {other.bmc_username}, which another host of its BMC still needs."
    return ""


def change_made_by(failover: Operation, host: Host) -> CredentialChange | None:
    """Return the change by which this failover gave the host its present credentials, which its old node never had.

    The move of any host of the same account may have made it.
    """
    changes = changes_of_bmc(host, state=ChangeState.APPLIED, operation__item__batch__parent=failover)
    present = (host.bmc_username, host.bmc_password)
    return next((change for change in changes if (change.username, change.password) == present), None)


def count_lockable_accounts(failover: Operation) -> int:
    """Count the accounts whose password the failover changed in place, on BMCs that lock after failed logins."""
    changes = CredentialChange.objects.filter(operation__item__batch__parent=failover, state=ChangeState.APPLIED)
    return changes.filter(username=F("old_username"), lockout_threshold__gt=0).count()


def leftover_accounts(host: Host) -> set[str]:
    """Return the accounts that earlier fences created on the host's BMC, and that no host uses or is about to."""
    changes = changes_of_bmc(host)
    made = {change.username for change in changes if is_made_by_a_fence(change.username)}
    coming = {change.username for change in changes if change.state == ChangeState.PENDING}
    # The hosts are read last, so that a change which is applied meanwhile shows in one reading or the other.
    return made - coming - {each.bmc_username for each in (host, *hosts_sharing_bmc(host))}


def drop_refused_account(change: CredentialChange) -> None:
    """Forget a new account that the BMC did not take, so that its move can begin another change."""
    CredentialChange.objects.filter(pk=change.pk, state=ChangeState.REJECTED).delete()
