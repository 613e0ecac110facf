"""The step that fences one host of a failover at its BMC.

It first gives the host credentials that the old Ironic never had. Only then does it revoke the old ones, so the stored
credentials work after a crash at any point. Nothing is undone: an old password would let the old Ironic resume.
"""

import time
from collections import Counter
from contextlib import suppress
from functools import partial

from inventory.models import ChangeState, CredentialChange, Host, Operation
from inventory.nodes.node_fields import is_stamped
from inventory.policy.moves.bmc_fencing import confirmer_of, open_bmc_failovers
from inventory.policy.steps import FENCE_BMC
from inventory.services.failover import fence_accounts
from inventory.services.hosts import bmc_credentials
from inventory.services.operations import progress
from workflows.bmc import fencing
from workflows.bmc.client import BmcClient
from workflows.bmc.credentials import Unsettled, change_credentials, reserve_account
from workflows.bmc.errors import BmcError, BmcRefused, BmcUnreachable, LoginRefused
from workflows.ironic.client import IronicClient, changes
from workflows.ironic.errors import Busy, IronicError
from workflows.ironic.node_settings import bmc_driver_info
from workflows.ironic.stale_copies import OWNER_TIMEOUT
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

# A move holds a slot while it tries, so it gives up soon.
MAX_TRIES = 3
# A request that was lost looks like a refusal, so an account is asked for twice.
MAX_CREATIONS = 2
UNSETTLED_SECONDS = 180
LOCKED_NODE_SECONDS = 20


@runs_step(FENCE_BMC)
def fence_bmc(run: StepRun) -> str:
    failover, old = Operation.objects.get(own_batch__items__operation=run.operation), run.operation.ironic
    if run.step.confirmed_by:
        return f"It was not fenced at its BMC. {run.step.confirmed_by} confirmed that {old} is stopped."
    try:
        return _fence(run, failover)
    except Unsettled as unsettled:
        if _seconds_in(run, "unsettled") < UNSETTLED_SECONDS:
            raise Pending(str(unsettled), seconds=unsettled.seconds) from None
        cause = str(unsettled)
    except BmcError as error:
        cause = fencing.cause_of(error, run.host)
        _counts(run)["errors"] += 1
        if _may_pass(run, error) and _counts(run)["errors"] < MAX_TRIES and not confirmer_of(failover):
            raise Pending(cause, seconds=run.timings.bmc_retry) from None
    person = confirmer_of(failover) or run.require_confirmation(
        f"It could not be fenced at its BMC. {cause} Confirm that every process of {old} is stopped, or cannot reach "
        "this BMC. To try the fence again instead, cancel the failover and retry it."
    )
    return f"It was not fenced at its BMC. {cause} {person} confirmed that {old} is stopped."


def _seconds_in(run: StepRun, wait: str) -> float:
    return time.monotonic() - run.once(wait, time.monotonic)


def _counts(run: StepRun) -> Counter[str]:
    """Return what the present attempt has counted so far."""
    return run.once("counts", Counter[str])


def _has_credentials(host: Host, username: str, password: str) -> bool:
    stored = Host.objects.filter(pk=host.pk).first() or host
    return (stored.bmc_username, stored.bmc_password) == (username, password)


def _may_pass(run: StepRun, error: BmcError) -> bool:
    """Return whether to try again. A wrong password is not sent twice, since that could lock the account."""
    if isinstance(error, LoginRefused):
        return not _has_credentials(run.host, run.host.bmc_username, run.host.bmc_password)
    return isinstance(error, BmcUnreachable | BmcRefused)


def _fence(run: StepRun, failover: Operation) -> str:
    host = run.host
    fencing.require_no_obstacle(host)
    if not (change := fence_accounts.change_made_by(failover, host)):
        _replace_credentials(run)
        # The next poll reads the host with its new credentials.
        raise Pending(seconds=0)
    with BmcClient(host, timeout=run.timings.bmc_timeout) as client:
        client.before_write = run.require_current
        return " ".join(_revoke_old_access(run, client, change))


def _replace_credentials(run: StepRun) -> None:
    """Give the host a new account, or a new password if its BMC refuses one."""
    host, timings = run.host, run.timings
    is_full = _counts(run)["refused accounts"] >= MAX_CREATIONS
    username = host.bmc_username if is_full else fence_accounts.new_account_name(run.operation)
    # This comes before any login, so that no other host of the account tries a password that is being changed.
    change = reserve_account(host, run.id, username, timings)
    if change.state == ChangeState.APPLIED and not _has_credentials(host, change.username, change.password):
        raise fencing.CannotFence("Its BMC credentials were changed by someone else during the fence.")
    if change.state == ChangeState.PENDING and not change.in_flight_until:
        try:
            fencing.check_fence(host, timings.bmc_timeout)
        except BmcError:
            bmc_credentials.reject_change(change, keep=False)
            raise
    try:
        change_credentials(host, run.id, timings, username=change.username, before_send=run.require_current)
    except BmcRefused as refusal:
        if change.username == change.old_username:
            raise fencing.CannotFence(f"Its BMC took neither a new account nor a new password. {refusal}") from None
        fence_accounts.drop_refused_account(change)
        _counts(run)["refused accounts"] += 1


def _revoke_old_access(run: StepRun, client: BmcClient, change: CredentialChange) -> list[str]:
    """Shut the old Ironic out, and return a sentence for each thing that was verified."""
    host, timeout, in_place = run.host, run.timings.bmc_timeout, change.username == change.old_username
    is_own = change.host_id == host.pk
    held = sorted({change.old_username, fence_accounts.node_account(host)})
    leftovers = fence_accounts.leftover_accounts(host)
    accounts = client.accounts()
    old = [each for each in accounts if each.username in {*held, *leftovers} - {host.bmc_username}]
    behind = _update_other_nodes(run) if is_own or any(account.enabled for account in old) else 0

    facts = [
        f"The BMC took no new account, so the password of {change.username} was changed."
        if in_place
        else f"The host signs in with the new account {change.username}."
    ]
    still_enabled = {host.bmc_username}
    for account in old:
        name = account.username
        if not fencing.revoke(client, host, account, partial(_first_time, run, name), timeout):
            still_enabled.add(name)
            facts.append(f"The BMC would not disable {name}, which now has the password of {host.bmc_username}.")
        elif name in held:
            facts.append(f"{name} is disabled.")

    threshold = client.policy().lockout_threshold
    if threshold and change.old_username in still_enabled:
        lockout = fencing.MAY_LOCK_OUT.format(threshold=threshold, username=change.old_username)
        facts.append(f"The old password was not tried. {lockout}")
    elif fencing.signs_in(host, change.old_username, change.old_password, timeout):
        raise fencing.CannotFence(f"Its BMC still accepts the old password of {change.old_username}.")
    else:
        facts.append("The old credentials are refused.")

    # Until the old credentials are refused, the old Ironic would open a new session.
    ended = sum(map(client.end_sessions, sorted({*held, *(account.username for account in old)})))
    facts.append(f"No old session is left ({ended} ended).")

    for account in old:
        if fence_accounts.is_made_by_a_fence(account.username):
            with suppress(BmcError):
                client.delete_account(account)
                facts.append(f"{account.username} was deleted.")
    if not fencing.has_administrator([each for each in accounts if each.username not in held]):
        facts.append("People have no administrator account left on it. To sign in, rotate the host's password.")
    if behind:
        facts.append(f"Nodes of other hosts of this account that get it only when their Ironic allows: {behind}.")
    return facts


def _first_time(run: StepRun, username: str) -> bool:
    """Record the intent to change the account's password, and return False if an earlier attempt did."""
    return bool(progress.commit_intent(run.id, run.name, f"password of {username}", None, erases=False))


def _update_other_nodes(run: StepRun) -> int:
    """Give the new credentials to the account's nodes on healthy Ironics, and return how many did not take them.

    The observer would do so only after the old account is gone, and not while such a host is at work.
    """
    others = [each for each in bmc_credentials.hosts_of_account(run.host)[1:] if each.managed and each.node_uuid]
    fenced, behind = set(open_bmc_failovers().values_list("ironic", flat=True)) if others else set(), 0
    for other in others:
        if other.ironic is None or other.ironic_id in fenced:
            continue
        if other.ironic.stale:
            behind += 1
            continue
        client = IronicClient(other.ironic, timeout=OWNER_TIMEOUT, before_write=partial(_require_unchanged, other))
        try:
            if (node := client.find_node(str(other.node_uuid))) and is_stamped(node, other.pk, other.epoch):
                info = bmc_driver_info(other, node)
                wanted = {f"driver_info/{key}": info[key] for key in info if key.endswith(("_username", "_password"))}
                client.patch_node(node, changes(node, wanted))
        except IronicError as error:
            if isinstance(error, Busy) and _seconds_in(run, "locked node") < LOCKED_NODE_SECONDS:
                raise
            behind += 1
    return behind


def _require_unchanged(host: Host) -> None:
    """Have the step read again, so that it never writes older credentials over newer ones."""
    if not Host.objects.filter(pk=host.pk, epoch=host.epoch, generation=host.generation).exists():
        raise Pending()
