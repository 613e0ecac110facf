from django.contrib.auth.models import User
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from inventory.services import accounts

CHALLENGE = 'Bearer realm="Ironyard"'


def user_with_header(authorization: str) -> User | None:
    """The owner of the token in an `Authorization` header."""
    scheme, _, secret = authorization.strip().partition(" ")
    return accounts.user_with_token(secret.strip()) if scheme.lower() == "bearer" else None


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, None] | None:
        authorization = request.headers.get("Authorization", "")
        # A proxy in front may add a header of another scheme to a browser's requests.
        if not authorization.lower().startswith("bearer"):
            return None
        if user := user_with_header(authorization):
            return user, None
        raise AuthenticationFailed("This token is unknown or was revoked. Make another, or ask an administrator.")

    def authenticate_header(self, request: Request) -> str:
        return CHALLENGE
