"""A Redfish client for the accounts and sessions of one BMC. It follows the service's links, and retries nothing."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Self

from inventory.models import Host
from workflows.bmc.errors import BmcRefused, LoginRefused, Unsupported
from workflows.bmc.resources import NOT_OFFERED, ROOT, link_of, path_of, text_of
from workflows.bmc.transport import Json, Transport

TIMEOUT = 30
MAX_MEMBERS = 2000
ADMINISTRATOR = "Administrator"


class Account(NamedTuple):
    path: str
    # It is empty for an unused slot.
    username: str
    # It is empty if the BMC states none.
    role: str
    enabled: bool
    locked: bool


class Session(NamedTuple):
    path: str
    # It is empty if the BMC does not say whose the session is.
    username: str


class Policy(NamedTuple):
    """The BMC's rules for passwords. Zero means that it states none."""

    min_length: int
    max_length: int
    lockout_threshold: int
    # After this long, it has lifted a lockout and forgotten failed logins.
    lockout_seconds: int


class BmcClient:
    """Signs in with the host's stored credentials, unless others are given."""

    def __init__(
        self, host: Host, username: str | None = None, password: str | None = None, *, timeout: float = TIMEOUT
    ) -> None:
        self.username = host.bmc_username if username is None else username
        self._transport = Transport(host, self.username, host.bmc_password if password is None else password, timeout)
        self.name = self._transport.name
        # It runs before each request that changes an account, and stops it by raising.
        self.before_write: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._transport.close()

    @cached_property
    def _root(self) -> Json:
        return self._transport.get(f"{self._transport.bmc.gateway_path}{ROOT}/", anonymous=True).body

    def _service(self, name: str, words: str) -> Json:
        try:
            service = self._transport.get(link).body if (link := link_of(self._root, name)) else None
        except BmcRefused as error:
            if error.status not in NOT_OFFERED:
                raise
            service = None
        if service is None or service.get("ServiceEnabled") is False:
            raise Unsupported(f"{self.name} has no Redfish {words} service.")
        return service

    @cached_property
    def _account_service(self) -> Json:
        return self._service("AccountService", "account")

    @property
    def _accounts_link(self) -> str:
        if not (link := link_of(self._account_service, "Accounts")):
            raise Unsupported(f"{self.name} lists no accounts in its Redfish account service.")
        return link

    def _members(self, link: str) -> Iterator[tuple[str, Json | None]]:
        """Yield the members of every page. One that is listed but not found has no body."""
        paths: list[str] = []
        pages: list[str] = []
        while link:
            if link in pages or len(paths) + len(pages) > MAX_MEMBERS:
                raise BmcRefused(f"{self.name} gives a listing that does not end.")
            pages.append(link)
            page = self._transport.get(link).body
            members = page.get("Members", [] if page.get("Members@odata.count") == 0 else None)
            if not isinstance(members, list) or not all(map(path_of, members)):
                raise BmcRefused(f"{self.name} gives a listing that is not Redfish.")
            paths += map(path_of, members)
            link = text_of(page, "Members@odata.nextLink")
        for path in paths:
            try:
                yield path, self._transport.get(path).body
            except BmcRefused as error:
                if error.status != 404:
                    raise
                yield path, None

    def check_login(self) -> None:
        """Raise LoginRefused unless the credentials can read the host's system, as its Ironic will."""
        system = self._transport.bmc.system_path or link_of(self._root, "Systems") or f"{ROOT}/Systems"
        try:
            self._transport.get(system)
        except BmcRefused as error:
            if error.status != 403:
                raise
            # It may have counted as a failed login, so it must not be retried like a passing fault.
            raise LoginRefused(f"The login of {self.username} was refused. {error}") from None

    def policy(self) -> Policy:
        def number(key: str) -> int:
            value = self._account_service.get(key)
            return min(value, 2**31 - 1) if isinstance(value, int) and value > 0 else 0

        lockout = max(number("AccountLockoutDuration"), number("AccountLockoutCounterResetAfter"))
        shortest, longest = number("MinPasswordLength"), number("MaxPasswordLength")
        return Policy(shortest, longest, number("AccountLockoutThreshold"), lockout)

    def _accounts(self) -> Iterator[Account]:
        for path, body in self._members(self._accounts_link):
            if body is not None:
                enabled, locked = body.get("Enabled") is not False, body.get("Locked") is True
                yield Account(path, text_of(body, "UserName"), text_of(body, "RoleId"), enabled, locked)

    def accounts(self) -> list[Account]:
        """Return the accounts that this one may see, with any unused slots."""
        return list(self._accounts())

    def account(self, username: str) -> Account | None:
        return next((account for account in self._accounts() if account.username == username), None)

    def edit_account(self, account: Account, values: Json) -> None:
        body, etag = self._transport.get(account.path)
        if text_of(body, "UserName") != account.username:
            raise BmcRefused(f"{self.name} has given {account.path} to another user meanwhile.")
        self.before_write()
        self._transport.write("PATCH", account.path, values, etag)

    def set_password(self, account: Account, password: str) -> None:
        self.edit_account(account, {"Password": password})

    def set_enabled(self, account: Account, enabled: bool) -> None:
        self.edit_account(account, {"Enabled": enabled})

    def create_account(self, username: str, password: str, role: str) -> None:
        """Create an account. A BMC with a fixed set of them, as an iDRAC has, gets it in an unused slot."""
        values = {"UserName": username, "Password": password, "RoleId": role, "Enabled": True}
        link = self._accounts_link
        self.before_write()
        try:
            return self._transport.write("POST", link, values)
        except BmcRefused as error:
            if error.status not in NOT_OFFERED:
                raise
        # The first slot is reserved for anonymous access.
        if not (slots := [account for account in self.accounts()[1:] if not account.username]):
            raise BmcRefused(f"{self.name} has no room for another account.")
        self.edit_account(slots[0], values)

    def delete_account(self, account: Account) -> None:
        etag = self._transport.get(account.path).etag
        self.before_write()
        try:
            self._transport.write("DELETE", account.path, etag=etag)
        except BmcRefused as error:
            if error.status not in (405, 501):
                raise
            self.edit_account(account, {"UserName": "", "Enabled": False})

    def sessions(self) -> list[Session]:
        link = link_of(self._root.get("Links"), "Sessions")
        if not (link := link or link_of(self._service("SessionService", "session"), "Sessions")):
            raise Unsupported(f"{self.name} lists no sessions in its Redfish session service.")
        return [Session(path, text_of(body, "UserName")) for path, body in self._members(link)]

    def sessions_of(self, username: str) -> list[Session]:
        """Return the sessions that are this user's, or may be."""
        return [each for each in self.sessions() if each.username.lower() in ("", username.lower())]

    def end_sessions(self, username: str) -> int:
        """Delete the user's sessions, list them again to see that those are gone, and return how many there were."""
        found = self.sessions_of(username)
        for session in found:
            with suppress(BmcRefused):
                self._transport.write("DELETE", session.path)
        if left := set(found) & set(self.sessions_of(username) if found else ()):
            raise BmcRefused(f"{self.name} would not end {len(left)} of the sessions of {username}.")
        return len(found)
