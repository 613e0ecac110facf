"""These are the ways in which a call to a BMC can fail. No text holds a password."""


class BmcError(Exception):
    code = "bmc_refused"
    # Whether a write may have taken effect all the same.
    may_have_acted = False


class BmcUnreachable(BmcError):
    """The BMC gave no usable answer."""

    code = "bmc_unreachable"

    def __init__(self, message: str, *, may_have_acted: bool = False) -> None:
        super().__init__(message)
        self.may_have_acted = may_have_acted


class NoLink(BmcUnreachable):
    """The link to the site is down, so nothing was sent, and nothing is known of the BMC."""


class LoginRefused(BmcError):
    """The credentials are wrong, or their account is locked or disabled. It counts as one failed login."""

    code = "bmc_login_refused"


class BmcRefused(BmcError):
    """The BMC took the credentials, and did not do what was asked."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unsupported(BmcError):
    """The BMC does not offer the service."""

    code = "bmc_unsupported"
