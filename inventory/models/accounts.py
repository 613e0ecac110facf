"""Users' grants, API tokens, single sign-on identities and sign-in records."""

import uuid

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone

from inventory.models.sites import Site


class Role(models.TextChoices):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


class Grant(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="grants")
    role = models.CharField(max_length=20, choices=Role)
    # No site means all sites.
    site = models.ForeignKey(Site, models.CASCADE, null=True, related_name="+")

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.role} for {self.site or 'all sites'}"


class Token(models.Model):
    """An API token. Only its digest is stored."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    read_only = models.BooleanField(default=False)
    last_used_at = models.DateTimeField(null=True)
    idempotency_key = models.TextField(blank=True, default="", db_default="")

    def __str__(self) -> str:
        return self.name

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class SignInCode(models.Model):
    """The secret of a one-time sign-in link. Only its digest is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in code for {self.user}"


class Identity(models.Model):
    """A user's identity at an OpenID Connect provider. Names and addresses change hands, so neither is part of it."""

    user = models.OneToOneField(User, models.CASCADE, related_name="identity")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["issuer", "subject"], name="one_user_an_identity")]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class SignInAttempt(models.Model):
    """One attempt to sign in, which counts against a rate limit."""

    # A keyed hash of what is limited, since what was typed as a name may be a password.
    key = models.CharField(max_length=64, db_index=True)
    time = models.DateTimeField(default=timezone.now, db_index=True)

    def __str__(self) -> str:
        return f"sign-in attempt at {self.time}"
