"""Changes a BMC's credentials so that no crash can lose them.

The candidate is committed first, and sent at most once. Only a login shows whether it holds, whatever the BMC answered.
"""

from collections.abc import Callable
from datetime import datetime, timedelta
from uuid import UUID

from django.utils import timezone

from inventory.base.encryption import seal
from inventory.machine.passwords import generate_password
from inventory.models import ChangeState, CredentialChange, Host
from inventory.services.hosts import bmc_credentials as records
from workflows.bmc.client import ADMINISTRATOR, Account, BmcClient, Policy
from workflows.bmc.errors import BmcError, BmcRefused, BmcUnreachable, LoginRefused, NoLink, Unsupported
from workflows.runtime.timings import Timings

# Ironyard stops trying after this many refused logins in a row.
MAX_FAILED_LOGINS = 8


class Unsettled(Exception):
    """It is not known yet which credentials hold. The caller asks again after `seconds`."""

    def __init__(self, detail: str, seconds: float) -> None:
        super().__init__(detail)
        self.seconds = seconds


class NeitherHolds(BmcError):
    """The BMC refuses both the old credentials and the candidate, and Ironyard has stopped trying."""

    code = "outcome_unknown"


def change_credentials(
    host: Host,
    operation_id: UUID | str,
    timings: Timings,
    *,
    username: str | None = None,
    password: str | None = None,
    check: Callable[[list[Host]], None] | None = None,
    before_send: Callable[[], None] | None = None,
) -> CredentialChange:
    """Return the change once every host of the account has the new credentials. Call this on each poll of a step.

    With `username`, that account is created or enabled, and the old one is left alone. `check` sees the locked hosts of
    the account first, and `before_send` runs just before the request. Both stop it by raising.
    """
    change = reserve_account(host, operation_id, username or host.bmc_username, timings, check)
    if change.state == ChangeState.PENDING and not change.in_flight_until:
        try:
            _send(change, password, timings, before_send)
        except BmcError as error:
            # While the link is down, the account stays reserved for the next poll.
            if change.in_flight_until or not isinstance(error, NoLink):
                records.reject_change(change, keep=False)
            raise
    settle(change, timings)
    if change.state == ChangeState.REJECTED:
        cause = change.cause or "The worker stopped while sending the change, which did not take effect."
        raise BmcRefused(f"{cause} The old credentials of {host} still work.")
    return change


def reserve_account(
    host: Host,
    operation_id: UUID | str,
    username: str,
    timings: Timings,
    check: Callable[[list[Host]], None] | None = None,
) -> CredentialChange:
    """Return the operation's change of the host's account. While that is pending, no other begins."""
    if change := records.own_change(host, operation_id):
        return change
    settle_earlier_change(host, timings)
    if change := records.begin_change(host, operation_id, username, check):
        return change
    raise Unsettled("Another change of this account came first.", timings.step_poll)


def settle_earlier_change(host: Host, timings: Timings) -> None:
    """Return if the host's account has no pending change. Otherwise move that on, and have the caller read again."""
    if not (change := records.pending_change(host)):
        return
    if not records.abandoned_changes().filter(pk=change.pk).exists():
        raise Unsettled(f"Waiting for the change that {change.host_name} is making to this account.", timings.bmc_retry)
    if change.old_password != host.bmc_password:
        # Someone has typed a password since, which takes the old one's place.
        typed = {"old_password_sealed": host.bmc_password_sealed, "tries_old": True}
        records.update_change(change, **typed, failed_logins=0, next_check_at=timezone.now())
    settle(change, timings)
    raise Unsettled("An earlier change of this account is settled.", 0)


def _own_account(client: BmcClient) -> Account:
    if not (account := client.account(client.username)):
        raise Unsupported(f"{client.name} does not list {client.username}, which may be a directory's account.")
    return account


def _fitting(password: str, policy: Policy, bmc: str) -> str:
    if len(password) < policy.min_length:
        raise BmcRefused(f"{bmc} needs a password of at least {policy.min_length} characters.")
    if policy.max_length and len(password) > policy.max_length:
        raise BmcRefused(f"{bmc} takes a password of at most {policy.max_length} characters.")
    return password


def _after(seconds: float) -> datetime:
    return timezone.now() + timedelta(seconds=seconds)


def _send(
    change: CredentialChange, wanted: str | None, timings: Timings, before_send: Callable[[], None] | None
) -> None:
    """Send the candidate. A BmcError means that it was certainly not sent."""
    with BmcClient(change.as_host(), timeout=timings.bmc_timeout) as client:
        policy, own = client.policy(), _own_account(client)
        password = _fitting(wanted, policy, client.name) if wanted else generate_password(*policy[:2])
        existing = own if change.username == own.username else client.account(change.username)
        role = own.role or ADMINISTRATOR
        # The same read will verify the candidate, so a wrong system path must show before anything is changed.
        client.check_login()
        if before_send:
            before_send()

        def commit_intent() -> None:
            if not records.update_change(
                change,
                password_sealed=seal(password),
                in_flight_until=_after(timings.bmc_call_in_flight),
                lockout_threshold=policy.lockout_threshold,
                lockout_seconds=policy.lockout_seconds,
            ):
                raise Unsettled("Another attempt is sending the change.", timings.step_poll)

        client.before_write = commit_intent
        try:
            if existing is None:
                client.create_account(change.username, password, role)
            else:
                revived = {} if existing is own else {"Enabled": True, "RoleId": role}
                client.edit_account(existing, {"Password": password} | revived)
        except BmcUnreachable as error:
            if not error.may_have_acted:
                raise
            records.update_change(change, cause=f"The change was sent once, and did not take effect. {error}")
        except BmcError as error:
            if not change.in_flight_until:
                raise
            records.update_change(change, cause=str(error), in_flight_until=timezone.now(), tries_old=True)
        else:
            records.update_change(change, cause=f"{client.name} accepted the change, and did not apply it.")


def settle(change: CredentialChange, timings: Timings) -> None:
    """Return once the change is applied or rejected. One that was never sent is rejected."""
    while change.state == ChangeState.PENDING:
        if not change.in_flight_until:
            records.reject_change(change)
        else:
            _try_login(change, timings)
        if not CredentialChange.objects.filter(pk=change.pk).exists():
            raise Unsettled("Another attempt has given the change up.", 0)
        change.refresh_from_db()


def _try_login(change: CredentialChange, timings: Timings) -> None:
    """Sign in once, with the credentials that are likelier to hold, and record what that shows."""
    began = timezone.now()
    if not change.next_check_at:
        raise NeitherHolds(
            f"The BMC of {change.host_name} refuses both the old password and the new one, and both are kept. Unlock "
            "or reset the account on the BMC, and then verify the host's password."
        )
    # Claiming the check keeps two workers from each spending a failed login on it.
    if change.next_check_at > began or not records.update_change(
        change, checked_at=began, next_check_at=_after(timings.bmc_timeout)
    ):
        raise Unsettled(_waiting_for(change), timings.bmc_retry)
    tried = (change.old_username, change.old_password) if change.tries_old else (change.username, change.password)
    try:
        with BmcClient(change.as_host(), *tried, timeout=timings.bmc_timeout) as client:
            client.check_login()
    except LoginRefused:
        failed = change.failed_logins + 1
        next_check = _next_check(change, failed, timings)
        records.update_change(change, failed_logins=failed, tries_old=not change.tries_old, next_check_at=next_check)
    except BmcError as error:
        records.update_change(change, next_check_at=_after(timings.bmc_retry))
        raise Unsettled(f"It is not known yet which password holds. {error}", timings.bmc_retry) from None
    else:
        _record_login(change, began)


def _record_login(change: CredentialChange, began: datetime) -> None:
    assert change.in_flight_until
    if not change.tries_old:
        records.apply_change(change)
    elif change.in_flight_until <= began:
        records.reject_change(change)
    else:
        # An old account goes on working beside a new one, so only the new one can tell.
        same_account = change.username == change.old_username
        records.update_change(change, failed_logins=0, tries_old=same_account, next_check_at=change.in_flight_until)


def _next_check(change: CredentialChange, failed: int, timings: Timings) -> datetime | None:
    """After one refusal, try the other credentials at once. After that, let the BMC forget each failed login."""
    if failed == 1:
        return timezone.now()
    may_never_forget = change.lockout_threshold and not change.lockout_seconds
    if failed >= MAX_FAILED_LOGINS or (may_never_forget and failed + 1 >= change.lockout_threshold):
        return None
    return _after(change.lockout_seconds + timings.bmc_retry if change.lockout_seconds else timings.bmc_lockout)


def _waiting_for(change: CredentialChange) -> str:
    if change.failed_logins > 1:
        return "The BMC refuses both passwords, so the account may be locked. Waiting for the lockout to end."
    return "The BMC has not shown the change, and may still apply it. Waiting to see which password holds."
