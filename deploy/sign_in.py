"""These functions give a token or a sign-in link to whoever runs the installation. Call them once Django is set up."""

from django.conf import settings

from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


def administrator_token(data: DataDir) -> str:
    """Return the installation's token, which is the same on every start unless it was revoked.

    The database has only its hash.
    """
    from inventory.services.accounts import user_accounts

    previous = data.token.read_text(errors="replace").strip() if data.token.exists() else None
    token = user_accounts.installation_token(previous)
    if token != previous:
        write_private(data.token, f"{token}\n")
    return token


def first_sign_in_url() -> str:
    """Return a one-time link, or the sign-in page if every admin uses single sign-on."""
    from inventory.services.accounts import user_accounts

    if hasattr(user_accounts.ensure_administrator(), "identity"):
        return f"{settings.PUBLIC_URL}/sign-in/"
    return sign_in_url()


def sign_in_url(username: str | None = None) -> str:
    from inventory.base.errors import IronyardError
    from inventory.policy.access import SYSTEM
    from inventory.services.accounts import user_accounts

    try:
        code = user_accounts.issue_sign_in_code(
            SYSTEM, username or user_accounts.ensure_administrator(local=True).username
        )
    except IronyardError as error:
        raise SetupError(str(error)) from error
    return f"{settings.PUBLIC_URL}/sign-in/{code}/"
