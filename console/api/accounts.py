from django.contrib.auth.models import User
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Editable, Removable
from inventory.models import Token
from inventory.serializers.accounts import IssuedTokenSerializer, TokenSerializer, UserSerializer
from inventory.services.accounts import user_accounts


class Users(Editable, Removable):
    """A user is a person or a program, with roles. Only an admin of all sites sees other users."""

    queryset = User.objects.none()
    serializer_class = UserSerializer
    order = ("username",)
    lookup_field = "username"
    visible = user_accounts.visible_users
    find = user_accounts.get_user
    add = user_accounts.create_user
    edit = user_accounts.edit_user
    remove = user_accounts.delete_user


class Tokens(Removable):
    """An API token acts with its user's roles until it expires or is deleted."""

    queryset = Token.objects.none()
    serializer_class = TokenSerializer
    filterset_class = filters.TokenFilters
    order = ("-created_at", "-id")
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = user_accounts.visible_tokens
    find = user_accounts.get_token
    remove = user_accounts.delete_token

    @extend_schema(responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        """Create a token. Its secret is in this response and nowhere else."""
        asking = request.auth if isinstance(request.auth, Token) else None
        token, secret = user_accounts.create_token(self.actor, self.body, by=asking)
        location = self.reverse_action("detail", [token.pk])
        return Response(TokenSerializer(token).data | {"token": secret}, 201, headers={"Location": location})
