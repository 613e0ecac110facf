"""The steps that rotate a BMC's password, or verify one that someone typed. None touches the machine."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.utils import timezone

from inventory.base.encryption import seal
from inventory.base.errors import OperationFailed
from inventory.models import Batch, ChangeState, CredentialChange, Host
from inventory.policy.address_spaces import bmc_call_refusal
from inventory.policy.bmc_accounts import verification_refusal
from inventory.services.hosts import bmc_credentials as records
from inventory.services.operations import progress
from workflows.bmc.client import BmcClient
from workflows.bmc.credentials import NeitherHolds, Unsettled, change_credentials, reserve_account, settle
from workflows.bmc.errors import BmcError, BmcUnreachable, LoginRefused, NoLink, Unsupported
from workflows.steps.bmc_nodes import (
    account_hosts,
    hold_nodes,
    is_at_other_work,
    is_being_fenced,
    push_to_nodes,
    require_writable_secrets,
)
from workflows.steps.registry import runs_step
from workflows.steps.step_run import Pending, StepRun

MAX_UNANSWERED = 3
MAX_IPMI_PASSWORD = 20


@contextmanager
def _calling_bmc(run: StepRun, outcome: str) -> Iterator[None]:
    """Turn the BMC's errors into waits and failures. `outcome` says where a failure leaves things."""
    try:
        yield
    except Unsettled as wait:
        raise Pending(str(wait), seconds=wait.seconds) from None
    except NoLink as error:
        raise Pending(str(error), seconds=run.timings.bmc_retry) from None
    except BmcError as error:
        if isinstance(error, BmcUnreachable) and progress.count_failure(run.id, run.name) < MAX_UNANSWERED:
            raise Pending(str(error), seconds=run.timings.bmc_retry) from None
        detail = str(error) if isinstance(error, NeitherHolds) else f"{error} {outcome}"
        raise OperationFailed(detail, code=error.code) from None


def _require_changeable(run: StepRun, hosts: list[Host]) -> None:
    """Refuse what would leave a user of the account with a dead password."""
    if refused := bmc_call_refusal(run.host):
        raise OperationFailed(refused.detail, code=refused.code)
    for host in hosts:
        if host.watched:
            raise OperationFailed(
                f"{host} signs in to the same account, and is someone else's node, which would lose its BMC. "
                "Adopt it, or give it another account.",
                code="not_managed",
            )
        if host.bmc and host.bmc.is_ipmi:
            if len(run.secret_params.get("password", "")) > MAX_IPMI_PASSWORD:
                detail = f"{host} uses the account by IPMI, which takes at most {MAX_IPMI_PASSWORD} characters."
                raise OperationFailed(detail, code="bmc_refused")
        elif host.bmc and (refused := verification_refusal(host)):
            raise OperationFailed(refused.detail, code=refused.code)
    require_writable_secrets(hosts)


def _wait_until_idle(run: StepRun, hosts: list[Host]) -> None:
    if busy := next((host for host in hosts if is_at_other_work(host) or is_being_fenced(host)), None):
        raise Pending(f"{busy} shares the account, and is busy with other work.", seconds=run.timings.bmc_retry)


def _changes_since_request(run: StepRun, state: ChangeState) -> list[CredentialChange]:
    """Return what operations of this kind have done to the BMC since this one, or its batch, was asked for."""
    batch = Batch.objects.filter(items__operation=run.operation).only("created_at").first()
    since = (batch or run.operation).created_at
    return records.changes_of_bmc(run.host, state=state, operation__kind=run.operation.kind, created_at__gte=since)


@runs_step("change_bmc_password")
def change_bmc_password(run: StepRun) -> str:
    host, wanted = run.host, run.secret_params.get("password")
    with _calling_bmc(run, "The password is unchanged."):
        if not records.own_change(host, run.id) and not records.pending_change(host):
            for change in _changes_since_request(run, ChangeState.APPLIED):
                if change.username == host.bmc_username and wanted in (None, change.password):
                    return f"{change.host_name} shares the account, and has just changed its password."
            if wanted == host.bmc_password:
                _check_login(run, host.bmc_username, host.bmc_password)
                return "The BMC has this password already."
        if not records.own_change(host, run.id):
            _require_changeable(run, account_hosts(run))
        change_credentials(
            host,
            run.id,
            run.timings,
            password=wanted,
            check=lambda hosts: _wait_until_idle(run, hosts),
            before_send=lambda: _before_send(run),
        )
    return "The BMC takes the new password."


def _before_send(run: StepRun) -> None:
    hold_nodes(run, account_hosts(run))
    run.require_current()


def _check_login(run: StepRun, username: str, password: str) -> None:
    with BmcClient(run.host, username, password, timeout=run.timings.bmc_timeout) as client:
        client.check_login()


@runs_step("end_bmc_sessions")
def end_bmc_sessions(run: StepRun) -> str:
    """End them even if another operation changed the password, since that one may have failed to."""
    with _calling_bmc(run, "Old sessions may still be open."):
        return _end_sessions(run)


def _end_sessions(run: StepRun) -> str:
    host = account_hosts(run)[0]
    if records.password_in_doubt(host):
        raise Unsettled("Waiting for another change of this account.", run.timings.bmc_retry)
    try:
        with BmcClient(host, timeout=run.timings.bmc_timeout) as client:
            return f"Sessions ended: {client.end_sessions(host.bmc_username)}."
    except Unsupported as error:
        return str(error)
    except LoginRefused:
        if records.password_in_doubt(host) or account_hosts(run)[0].bmc_password != host.bmc_password:
            raise Unsettled("The password has changed again.", run.timings.bmc_retry) from None
        raise


@runs_step("push_bmc_password")
def push_bmc_password(run: StepRun) -> str:
    hosts = account_hosts(run)
    nodes = push_to_nodes(run, hosts)
    for host in hosts:
        if host.secret_outdated and host.resource:
            cause = " ".join(host.resource.remarks)
            raise Pending(f"The Secret of {host.resource} has yet to be written. {cause}".strip(), seconds=0.5)
    return f"Hosts of this account: {len(hosts)}. Nodes updated: {nodes}."


@runs_step("settle_bmc_password")
def settle_bmc_password(run: StepRun) -> str:
    """Find out which password holds, and give that to the nodes. A change that took effect is not taken back."""
    if not (change := records.own_change(run.host, run.id)):
        return "Nothing had been sent."
    try:
        settle(change, run.timings)
    except (Unsettled, NeitherHolds) as doubt:
        if change.failed_logins < 2 and change.in_flight_until and timezone.now() < change.in_flight_until:
            raise Pending(str(doubt), seconds=run.timings.bmc_retry) from None
        with suppress(Unsettled, NeitherHolds):
            change.refresh_from_db()
            settle(change, run.timings)
    if change.state == ChangeState.PENDING:
        outcome = "It is not known which password the BMC has. Both are kept, and its nodes stay in maintenance."
    elif change.state == ChangeState.APPLIED:
        outcome = "The new password holds, and is stored."
    else:
        outcome = "The stored password is the old one."
    progress.add_to_error(run.id, outcome)
    if change.state == ChangeState.APPLIED and change.in_flight_until:
        try:
            _end_sessions(run)
        except (BmcError, Unsettled):
            progress.add_to_error(run.id, "Old sessions may still be open.")
    if change.state != ChangeState.PENDING:
        push_to_nodes(run, account_hosts(run))
    return outcome


@runs_step("verify_bmc_password")
def verify_bmc_password(run: StepRun) -> str:
    host, typed = run.host, run.secret_params.get("password")
    username = run.params.get("username") or host.bmc_username
    if not (username and (typed or host.bmc_password)):
        raise OperationFailed(f"{host} lacks a BMC user name or password. Give both.", code="no_credentials")
    with _calling_bmc(run, "The stored credentials are unchanged."):
        if not records.own_change(host, run.id):
            if refused := bmc_call_refusal(host):
                raise OperationFailed(refused.detail, code=refused.code)
            if typed:
                require_writable_secrets(account_hosts(run) if username == host.bmc_username else [host])
            _reopen_doubtful_change(run, username, typed)
        change = reserve_account(host, run.id, username, run.timings)
        if change.state == ChangeState.PENDING:
            _verify(run, change, typed or host.bmc_password)
    if change.state == ChangeState.REJECTED:
        raise OperationFailed(f"{change.cause} The stored credentials are unchanged.", code=LoginRefused.code)
    return f"The BMC takes the password of {username}."


def _reopen_doubtful_change(run: StepRun, username: str, typed: str | None) -> None:
    """Try again at once if the BMC refused both passwords of an earlier change, since a person has seen to it."""
    change = records.pending_change(run.host)
    if not change or change.failed_logins < 2 or not records.abandoned_changes().filter(pk=change.pk).exists():
        return
    if typed:
        _check_login(run, username, typed)
        records.reject_change(change)
    elif change.checked_at and change.checked_at < run.operation.created_at:
        records.update_change(change, failed_logins=0, next_check_at=timezone.now())


def _verify(run: StepRun, change: CredentialChange, password: str) -> None:
    # Each host of a batch would otherwise spend a failed login of the one account on the same wrong password.
    refused = [each for each in _changes_since_request(run, ChangeState.REJECTED) if each.cause]
    cause = next((each.cause for each in refused if (each.username, each.password) == (change.username, password)), "")
    if not cause:
        try:
            _check_login(run, change.username, password)
        except LoginRefused as error:
            cause = str(error)
    run.require_current()
    if not records.update_change(change, password_sealed=seal(password), cause=cause):
        raise Pending()
    if cause:
        records.reject_change(change)
    else:
        records.apply_change(change, only_its_host=change.username != change.old_username)
