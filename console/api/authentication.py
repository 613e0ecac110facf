from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request

from inventory.base import context
from inventory.base.errors import Forbidden
from inventory.models import Token
from inventory.services.accounts import user_accounts

CHALLENGE = 'Bearer realm="Ironyard"'
# These take a POST for the sake of its body, and change nothing.
ONLY_READ = ("api-placements-list", "api-clusters-plan")


def token_in(authorization: str) -> Token | None:
    """Return the valid token in an `Authorization` header, if there is one, and record that it was used."""
    scheme, _, secret = authorization.strip().partition(" ")
    token = user_accounts.valid_token(secret.strip()) if scheme.lower() == "bearer" else None
    if token:
        user_accounts.note_use(token)
    return token


def user_with_header(authorization: str) -> User | None:
    """Return the user of the header's token.

    Use it only for reads, since it does not check that the token may write.
    """
    token = token_in(authorization)
    return token.user if token else None


def _only_reads(request: Request) -> bool:
    route = request.resolver_match
    return request.method in SAFE_METHODS or (route is not None and route.url_name in ONLY_READ)


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, Token] | None:
        authorization = request.headers.get("Authorization", "")
        # A proxy in front may add a header of another scheme to a browser's requests.
        if not authorization.lower().startswith("bearer"):
            return None
        if not (token := token_in(authorization)):
            raise AuthenticationFailed(
                "This token is unknown, has expired or was revoked. Make another, or ask an administrator."
            )
        # Here, and not in a permission class, which a view could replace.
        if token.read_only and not _only_reads(request):
            raise Forbidden("This token is read-only. Use one that may write.", code="read_only_token")
        context.token.set((token.pk, token.name))
        return token.user, token

    def authenticate_header(self, request: Request) -> str:
        return CHALLENGE
