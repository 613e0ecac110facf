"""Through this handle, a test reads and sets up the accounts, sessions and options of one machine's BMC."""

from collections.abc import Callable
from typing import Any

from deploy.lab.bmc_state import Account, BmcState


class LabBmc:
    def __init__(self, machine: str, control: Callable[..., Any]) -> None:
        self._path = f"machines/{machine}/bmc"
        self._control = control

    def configure(self, **options: Any) -> None:
        """Change these fields of the BMC's `BmcOptions`, and leave the others."""
        self._order(options=options)

    def accounts(self) -> dict[str, Account]:
        return {each.username: each for each in self._state().accounts}

    def sessions(self) -> list[str]:
        """Return the user name of each session, oldest first."""
        return [each.username for each in self._state().sessions]

    def put_account(
        self, username: str, password: str | None = None, role: str | None = None, enabled: bool | None = None
    ) -> None:
        """Create the account, or change what is given. Its sessions end only if the BMC does not keep sessions."""
        given = {"password": password, "role": role, "enabled": enabled}
        self._order(account=username, values={name: value for name, value in given.items() if value is not None})

    def spoil(self, fault: str | int, method: str | None = "PATCH", path: str = "", times: int = 1) -> None:
        """Spoil the next requests that have this method, and this text in their path.

        With `lose_reply` the BMC acts and then drops the connection. With `swallow` it drops the connection without
        acting. With an HTTP status it answers so without acting.
        """
        self._order(fault=fault, method=method, path=path, times=times)

    def go_silent(self, seconds: float) -> None:
        """Drop every Redfish connection for this long, as a BMC does while it restarts. With 0, answer again."""
        self._order(silent=seconds)

    def _state(self) -> BmcState:
        return BmcState.from_json(self._control("GET", self._path))

    def _order(self, **order: Any) -> None:
        self._control("POST", self._path, order)
