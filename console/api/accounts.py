from django.contrib.auth.models import User
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from console import filters
from console.api.base import Editable, Removable
from inventory.models import Token
from inventory.schemas.accounts import IssuedTokenSchema, TokenSchema, UserSchema
from inventory.services import accounts


class Users(Editable, Removable):
    """People and programs, with their roles. Only an admin of all sites sees other users."""

    queryset = User.objects.none()
    serializer_class = UserSchema
    order = ("username",)
    lookup_field = "username"
    visible = accounts.visible_users
    find = accounts.get_user
    add = accounts.create_user
    edit = accounts.edit_user
    remove = accounts.delete_user


class Tokens(Removable):
    """API tokens. A token acts with its user's roles until it expires or is deleted."""

    queryset = Token.objects.none()
    serializer_class = TokenSchema
    filterset_class = filters.TokenFilters
    order = ("-created_at", "-id")
    lookup_field = "id"
    lookup_value_converter = "uuid"
    visible = accounts.visible_tokens
    find = accounts.get_token
    remove = accounts.delete_token

    @extend_schema(responses={201: IssuedTokenSchema})
    def create(self, request: Request) -> Response:
        """Make a token. Its secret is in this answer and nowhere else."""
        asking = request.auth if isinstance(request.auth, Token) else None
        token, secret = accounts.create_token(self.actor, self.body, by=asking)
        location = self.reverse_action("detail", [token.pk])
        return Response(TokenSchema(token).data | {"token": secret}, 201, headers={"Location": location})
