"""Serializers for users, their grants and API tokens."""

from datetime import datetime

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.validators import ASCIIUsernameValidator
from django.core.exceptions import ValidationError
from django.utils import timezone
from rest_framework import serializers

from inventory.models import Role, Site
from inventory.serializers.base import ByName, SecretField, StrictSerializer


class GrantSerializer(StrictSerializer):
    role = serializers.ChoiceField(Role.choices)
    site = ByName(Site, allow_null=True, help_text="Null means all sites.")

    def validate(self, attrs: dict) -> dict:
        # An edit makes every field optional, and a grant with no site would cover all of them.
        if missing := {"role", "site"} - set(attrs):
            raise serializers.ValidationError(dict.fromkeys(missing, "This field is required."))
        return attrs


class UserSerializer(StrictSerializer):
    username = serializers.CharField(max_length=150, validators=[ASCIIUsernameValidator()])
    password = SecretField(help_text="Without one, the user signs in by link.")
    grants = GrantSerializer(many=True, required=False)
    is_superuser = serializers.BooleanField(read_only=True, help_text="An admin of all sites, whatever the grants.")

    def validate_password(self, password: str) -> str:
        if password and hasattr(self.instance, "identity"):
            # It would outlive their account at the provider.
            raise serializers.ValidationError("This user signs in by single sign-on, and can have no password here.")
        return password

    def validate_username(self, username: str) -> str:
        if not username.strip(".") and username != getattr(self.instance, "username", None):
            raise serializers.ValidationError("A name of dots alone cannot be part of an address. Choose another.")
        return username

    def validate(self, attrs: dict) -> dict:
        try:
            if attrs.get("password"):
                validate_password(attrs["password"], User(username=self.current(attrs, "username")))
        except ValidationError as error:
            raise serializers.ValidationError({"password": error.messages}) from None
        return attrs


class TokenSerializer(StrictSerializer):
    id = serializers.UUIDField(read_only=True)
    user = serializers.SlugRelatedField(
        slug_field="username",
        queryset=User.objects.all(),
        required=False,
        error_messages={"does_not_exist": "There is no user named {value}."},
        help_text="By default, whoever asks.",
    )
    name = serializers.CharField(max_length=100)
    expires_at = serializers.DateTimeField(
        required=False, allow_null=True, help_text="By default never, or as late as the user or the asking token may."
    )
    # The framework takes declared fields off the class, so this does not hide its own `read_only`.
    read_only = serializers.BooleanField(required=False, help_text="It changes nothing.")  # type: ignore[assignment]
    created_at = serializers.DateTimeField(read_only=True)
    last_used_at = serializers.DateTimeField(read_only=True, allow_null=True, help_text="To within a minute.")

    def validate_expires_at(self, expires_at: datetime | None) -> datetime | None:
        if expires_at and expires_at <= timezone.now():
            raise serializers.ValidationError("This is in the past. Give a later time.")
        return expires_at


class IssuedTokenSerializer(TokenSerializer):
    token = serializers.CharField(read_only=True, help_text="Shown only this once.")
