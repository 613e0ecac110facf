"""The ways in for whoever runs the installation. Call these once Django is set up."""

from django.conf import settings

from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.errors import SetupError


def administrator_token(data: DataDir) -> str:
    """The same token on every start, unless it was revoked. The database holds only its hash."""
    from inventory.services import accounts

    previous = data.token.read_text(errors="replace").strip() if data.token.exists() else None
    token = accounts.installation_token(previous)
    if token != previous:
        write_private(data.token, f"{token}\n")
    return token


def sign_in_url(username: str | None = None) -> str:
    from inventory.access import SYSTEM
    from inventory.errors import IronyardError
    from inventory.services import accounts

    try:
        code = accounts.issue_sign_in_code(SYSTEM, username or accounts.ensure_administrator().username)
    except IronyardError as error:
        raise SetupError(str(error)) from error
    return f"{settings.PUBLIC_URL}/sign-in/{code}/"
