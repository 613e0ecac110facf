"""A BMC keeps accounts and sessions, and has options for the ways in which real BMCs differ."""

import secrets
import time
from dataclasses import dataclass, field
from typing import Any, Self

from deploy.lab.manifest import BMC_USERNAME

ADMINISTRATOR, OPERATOR, READ_ONLY = ROLES = ("Administrator", "Operator", "ReadOnly")
# As on an iDRAC, the first slot can hold no account.
RESERVED_SLOT = 1


@dataclass
class BmcOptions:
    # A session outlives a change of its account's password, and the account's disabling or deletion.
    keeps_sessions: bool = True
    # This many failed logins in a row lock an account. With 0, none is ever locked.
    lockout_threshold: int = 0
    lockout_seconds: int = 600
    account_service: bool = True
    session_service: bool = True
    # An account is made by filling an empty slot, as on an iDRAC, and not by POST.
    account_slots: bool = False
    max_accounts: int = 16
    requires_etag: bool = False
    # The BMC accepts no password and no session, and forgets none of them.
    refuses_everyone: bool = False
    min_password_length: int = 8
    max_password_length: int = 32
    # The BMC answers for these machines too, as that of a chassis does.
    also_manages: list[str] = field(default_factory=list)
    flash_seconds: float = 0
    # The BMC is silent for this long after it has flashed its own firmware.
    restart_seconds: float = 0
    event_log: str = "system"  # or "manager", or "none"


@dataclass
class Account:
    slot: int
    username: str
    password: str
    role: str = ADMINISTRATOR
    enabled: bool = True
    failed_logins: int = 0
    locked_until: float = 0

    @property
    def locked(self) -> bool:
        return time.time() < self.locked_until


@dataclass
class Session:
    username: str
    role: str
    id: str = field(default_factory=lambda: secrets.token_hex(5))
    token: str = field(default_factory=lambda: secrets.token_hex(16))


@dataclass
class Fault:
    """A fault spoils the next `times` requests that have this method, and this text in their path."""

    effect: str | int  # "lose_reply", "swallow" or an HTTP status
    method: str | None
    path: str
    times: int


@dataclass
class BmcState:
    accounts: list[Account]
    sessions: list[Session] = field(default_factory=list)
    options: BmcOptions = field(default_factory=BmcOptions)
    faults: list[Fault] = field(default_factory=list)
    silent_until: float = 0

    @classmethod
    def with_password(cls, password: str) -> Self:
        return cls([Account(RESERVED_SLOT + 1, BMC_USERNAME, password)])

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        return cls(
            [Account(**each) for each in saved["accounts"]],
            [Session(**each) for each in saved["sessions"]],
            BmcOptions(**saved["options"]),
            [Fault(**each) for each in saved["faults"]],
            saved.get("silent_until", 0),
        )

    def account(self, username: str | None) -> Account | None:
        return next((each for each in self.accounts if each.username == username), None)

    def empty_slots(self) -> list[int]:
        slots = range(RESERVED_SLOT + 1, RESERVED_SLOT + 1 + self.options.max_accounts)
        return sorted(set(slots) - {each.slot for each in self.accounts})

    def authenticate(self, username: str | None, password: str | None) -> Account | None:
        """Return the account if it may log in with this password. A wrong password counts towards its lockout."""
        account = self.account(username)
        if not account or account.locked or self.options.refuses_everyone:
            return None
        if account.password != password:
            account.failed_logins += 1
            if 0 < self.options.lockout_threshold <= account.failed_logins:
                account.failed_logins, account.locked_until = 0, time.time() + self.options.lockout_seconds
            return None
        if not account.enabled:
            return None
        account.failed_logins = 0
        return account

    def edit(self, account: Account, **values: Any) -> None:
        before = (account.username, account.password)
        for name, value in values.items():
            setattr(account, name, value)
        if not self.options.keeps_sessions and (before != (account.username, account.password) or not account.enabled):
            self.end_sessions(before[0])

    def delete(self, account: Account) -> None:
        self.edit(account, enabled=False)
        self.accounts.remove(account)

    def end_sessions(self, username: str) -> None:
        self.sessions = [each for each in self.sessions if each.username != username]

    def take_fault(self, method: str, path: str) -> Fault | None:
        for fault in self.faults:
            if fault.method in (None, method) and fault.path in path:
                fault.times -= 1
                self.faults = [each for each in self.faults if each.times > 0]
                return fault
        return None
