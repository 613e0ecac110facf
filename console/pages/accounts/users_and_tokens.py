"""These pages manage API tokens and, for an admin of all sites, users and their roles."""

from datetime import timedelta
from functools import cached_property
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.models import User
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.utils import timezone

from console.pages.accounts.sign_in import ask_for_present_password
from console.pages.common.base import Page
from console.pages.common.dialog import Dialog
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, Line, Password
from inventory.models import Role, Token
from inventory.services.accounts import user_accounts
from inventory.services.sites import visible_sites

# Followed by a site's name, or by nothing for all sites.
_ROLE = "role_"
_TOKEN_DAYS = (1, 7, 30, 90, 365)


class Access(Page):
    template = "console/access/index.html"
    section = "access"

    def content(self) -> dict[str, Any]:
        return {
            "tokens": user_accounts.visible_tokens(self.actor),
            "users": user_accounts.visible_users(self.actor),
            "is_admin": self.actor.may(Role.ADMIN),
        }


class _AccessDialog(Dialog):
    # Everyone manages their own tokens.
    least_role: Role | None = None
    section = "access"

    def content(self) -> dict[str, Any]:
        return {"back": reverse("access")}

    def lead_to(self, news: Any) -> HttpResponse:
        messages.success(self.request, news)
        return self.go_to(reverse("access"))


class TokenForm(ConfirmationForm):
    name = Line("Name", "What will use it.", example="ci", required=True)
    read_only = forms.BooleanField(
        label="Read-only", help_text="It can see what you see, and change nothing.", required=False
    )

    def __init__(self, data: Any, longest: timedelta | None) -> None:
        super().__init__(data)
        offered = [*(days for days in _TOKEN_DAYS if days < longest.days), longest.days] if longest else _TOKEN_DAYS
        choices = [(str(days), f"In {days} day{'s' * (days > 1)}") for days in offered]
        self.fields["days"] = forms.TypedChoiceField(
            label="Expires",
            choices=choices if longest else [*choices, ("", "Never")],
            coerce=int,
            required=False,
            initial=min(90, offered[-1]),
        )


class CreateToken(_AccessDialog):
    template = "console/access/new_token.html"

    def form(self, data: Any) -> TokenForm:
        return TokenForm(data, user_accounts.longest_token_life(user_accounts.get_user(self.actor, self.actor.name)))

    def submit(self, form: TokenForm) -> str:
        given = form.cleaned_data
        expires_at = timezone.now() + timedelta(days=given["days"]) if given["days"] else None
        token = {"name": given["name"], "read_only": given["read_only"], "expires_at": expires_at}
        return user_accounts.create_token(self.actor, token, key=given["key"])[1]

    def lead_to(self, secret: str) -> HttpResponse:
        # In this answer alone: a message would put it in a cookie or in the session.
        shown = "console/access/secret.html"
        template = shown if self._in_dialog else "console/frames/form_page.html"
        return render(self.request, template, self.content() | {"dialog": shown, "secret": secret})


class RevokeToken(_AccessDialog):
    template = "console/access/revoke_token.html"

    @cached_property
    def token(self) -> Token:
        return user_accounts.get_token(self.actor, self.kwargs["id"])

    def content(self) -> dict[str, Any]:
        return super().content() | {"token": self.token}

    def submit(self, form: ConfirmationForm) -> str:
        user_accounts.delete_token(self.actor, self.token.pk)
        return f"The token {self.token} is revoked."


class DeleteUser(_AccessDialog):
    template = "console/access/delete_user.html"

    @cached_property
    def person(self) -> User:
        self.actor.require(Role.ADMIN)
        return user_accounts.get_user(self.actor, self.kwargs["username"])

    def form(self, data: Any) -> ConfirmationForm:
        return ConfirmationForm(data, name_to_type=self.person.username)

    def content(self) -> dict[str, Any]:
        return super().content() | {"person": self.person}

    def submit(self, form: ConfirmationForm) -> str:
        user_accounts.delete_user(self.actor, self.person.username)
        return f"{self.person} is deleted."


class IssueSignInLink(_AccessDialog):
    template = "console/access/sign_in_link.html"
    least_role = Role.ADMIN

    @cached_property
    def person(self) -> User:
        self.actor.require(Role.ADMIN)
        return user_accounts.get_user(self.actor, self.kwargs["username"])

    def content(self) -> dict[str, Any]:
        return super().content() | {"person": self.person}

    def submit(self, form: ConfirmationForm) -> str:
        code = user_accounts.issue_sign_in_code(self.actor, self.person.username)
        return settings.PUBLIC_URL + reverse("sign-in-link", args=[code])

    def lead_to(self, link: str) -> HttpResponse:
        shown = "console/access/issued_link.html"
        template = shown if self._in_dialog else "console/frames/form_page.html"
        return render(self.request, template, self.content() | {"dialog": shown, "link": link})


class UserForm(RecordForm):
    username = Line("User name", required=True)
    password = Password("Password", "Without one, the user signs in by a link, which the Access page issues.")

    @property
    def role_fields(self) -> list[Any]:
        return [field for field in self if field.name.startswith(_ROLE)]


class UserEditor(Editor):
    template = "console/access/user.html"
    section = "access"

    @cached_property
    def person(self) -> User | None:
        self.actor.require(Role.ADMIN)
        return user_accounts.get_user(self.actor, self.kwargs["username"]) if "username" in self.kwargs else None

    @cached_property
    def held(self) -> dict[str, str]:
        """Return the user's highest role in each site, and for all sites, by the name of its form field."""
        grants = sorted(self.person.grants.all() if self.person else [], key=lambda each: Role.values.index(each.role))
        return {_ROLE + (grant.site.name if grant.site else ""): grant.role for grant in grants}

    def form(self, data: Any) -> UserForm:
        form = UserForm(data, self.held | {"username": self.person.username if self.person else ""})
        if self.person and self.person.has_usable_password():
            form.fields["password"].help_text = "One is set. Leave this empty to keep it."
        if self.person and self.person.pk == self.actor.user_id:
            ask_for_present_password(form, self.request, required=bool(data and data.get("password")))
        for site in ["", *(site.name for site in visible_sites(self.actor))]:
            form.add_menu(_ROLE + site, f"Role in {site or 'all sites'}", [("", "None"), *Role.choices])
        return form

    def content(self) -> dict[str, Any]:
        return {"person": self.person, "back": reverse("access")}

    def save(self, form: UserForm) -> str:
        given = form.edits
        given.pop("present", None)
        if edited := {name: given.pop(name) for name in list(given) if name.startswith(_ROLE)}:
            roles = (self.held | edited).items()
            given["grants"] = [{"role": role, "site": name.removeprefix(_ROLE) or None} for name, role in roles if role]
        if self.person:
            person = user_accounts.edit_user(self.actor, self.person.username, given)
            if person.pk == self.actor.user_id:
                update_session_auth_hash(self.request, person)
        else:
            person = user_accounts.create_user(self.actor, given)
        messages.success(self.request, f"{person} is saved.")
        return reverse("access")
