"""The calls to a BMC by which a fence is checked beforehand, and by which an old account is revoked."""

from collections.abc import Callable
from contextlib import suppress

from inventory.models import Host
from inventory.services.failover.fence_accounts import is_made_by_a_fence, node_account, obstacle_in_records
from workflows.bmc.client import ADMINISTRATOR, Account, BmcClient
from workflows.bmc.errors import BmcError, BmcRefused, LoginRefused

MAY_LOCK_OUT = (
    "The BMC locks an account after {threshold} failed logins. So while the old Ironic runs, it can lock out anyone "
    "who uses {username}."
)


class CannotFence(BmcError):
    """The fence cannot be applied, and trying again would not help."""


def cause_of(error: BmcError, host: Host) -> str:
    """Return the error's text without the host's name, so that hosts can be grouped by it."""
    return str(error).replace(f"The BMC of {host}", "Its BMC")


def require_no_obstacle(host: Host) -> None:
    if obstacle := obstacle_in_records(host):
        raise CannotFence(obstacle)


def check_fence(host: Host, timeout: float) -> list[str]:
    """Raise a BmcError if the host cannot be fenced, and otherwise return the side effects. This only reads."""
    old_names = dict.fromkeys((host.bmc_username, node_account(host)))
    with BmcClient(host, timeout=timeout) as client:
        accounts = client.accounts()
        by_name = {account.username: account for account in accounts}
        for name in old_names:
            if name not in by_name and (name == host.bmc_username or not is_made_by_a_fence(name)):
                raise CannotFence(f"Its BMC does not list {name}, which may be a directory's account.")
        if (role := by_name[host.bmc_username].role) not in (ADMINISTRATOR, ""):
            raise CannotFence(
                f"Its account has the role {role}, and only an {ADMINISTRATOR} can manage accounts and see every "
                "session."
            )
        client.check_login()
        client.sessions()
        threshold = client.policy().lockout_threshold
    # Only a BMC with a fixed set of accounts shows that it is full. Its first slot is empty, and reserved.
    if not accounts[0].username and all(account.username for account in accounts[1:]):
        lockout = MAY_LOCK_OUT.format(threshold=threshold, username=host.bmc_username) if threshold else ""
        return [f"The BMC is full, so the fence changes the password of {host.bmc_username}. {lockout}".strip()]
    others = [account for account in accounts if account.username not in old_names]
    disabled = [name for name in old_names if not is_made_by_a_fence(name) and by_name[name].enabled]
    warnings = [f"The fence disables the BMC account {name}, for anyone else who uses it too." for name in disabled]
    if not has_administrator(others):
        warnings.append("After the fence, people have no administrator account on the BMC. Add one for them.")
    return warnings


def has_administrator(accounts: list[Account]) -> bool:
    """Return whether people can administer the BMC with one of these accounts."""
    usable = (each for each in accounts if each.username and each.enabled and not is_made_by_a_fence(each.username))
    return any(account.role == ADMINISTRATOR for account in usable)


def signs_in(host: Host, username: str, password: str, timeout: float) -> bool:
    """Try the credentials once, which costs a failed login if they are wrong."""
    try:
        with BmcClient(host, username, password, timeout=timeout) as client:
            client.check_login()
    except LoginRefused:
        return False
    return True


def revoke(client: BmcClient, host: Host, account: Account, may_send: Callable[[], bool], timeout: float) -> bool:
    """Make sure that nobody can sign in with the account's password, and return whether the account is disabled.

    Some BMCs do not let their first account be disabled. It then gets the host's new password, if `may_send` agrees.
    """
    if not account.enabled:
        return True
    with suppress(BmcRefused):
        client.set_enabled(account, False)
    if not (after := client.account(account.username)) or not after.enabled:
        return True
    if may_send():
        with suppress(BmcError):
            client.set_password(after, host.bmc_password)
    if not signs_in(host, account.username, host.bmc_password, timeout):
        raise CannotFence(f"Its BMC would neither disable {account.username} nor change its password.")
    return False
