"""The ways in and out, and setting one's password."""

import hashlib
from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView
from django.core.cache import cache
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from console.pages.base import Page
from console.pages.forms import Form
from inventory.errors import InvalidInput
from inventory.services import accounts

MAX_WRONG_PASSWORDS = 10
PAUSE_MINUTES = 5


@login_not_required
@require_GET  # so that a link checker's HEAD does not use the link up
def sign_in_by_link(request: HttpRequest, code: str) -> HttpResponse:
    if user := accounts.redeem_sign_in_code(code):
        auth.login(request, user)
        return redirect("overview")
    return render(request, "console/account/used_link.html", status=410)


class _SignInForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "The user name or the password is wrong."}

    def clean(self) -> dict[str, Any]:
        # Counted by each web process for itself, which is enough to make guessing slow.
        guesser = (self.request and self.request.META.get("REMOTE_ADDR"), self.cleaned_data.get("username"))
        key = f"wrong-passwords-{hashlib.sha256(ascii(guesser).encode()).hexdigest()}"
        if (wrong := cache.get(key, 0)) >= MAX_WRONG_PASSWORDS:
            raise forms.ValidationError(
                f"There were too many wrong passwords. Wait {PAUSE_MINUTES} minutes, or use a sign-in link."
            )
        cache.set(key, wrong + 1, PAUSE_MINUTES * 60)
        values = super().clean()
        if self.get_user():
            cache.delete(key)
        return values


class SignIn(LoginView):
    template_name = "console/account/sign_in.html"
    form_class = _SignInForm


def _new_password(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, strip=False, widget=widget)


class _PasswordForm(Form):
    password = _new_password("New password", "At least 10 characters, and not a common password.")
    repeated = _new_password("New password again")

    def clean_repeated(self) -> str:
        if self.cleaned_data["repeated"] != self.data.get("password"):
            raise forms.ValidationError("The two passwords differ. Type them again.")
        return self.cleaned_data["repeated"]


class SetPassword(Page):
    template = "console/account/password.html"
    section = "password"

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self.show(form=_PasswordForm())

    def post(self, request: HttpRequest) -> HttpResponse:
        form = _PasswordForm(request.POST)
        if not form.is_valid():
            return self.show(400, form=form)
        try:
            user = accounts.edit_user(self.actor, self.actor.name, {"password": form.cleaned_data["password"]})
        except InvalidInput as refusal:
            form.show_refusal(refusal)
            return self.show(400, form=form)
        request.user = user
        auth.update_session_auth_hash(request, user)
        messages.success(request, "Your password is set, and you are signed out everywhere else.")
        return redirect("password")
