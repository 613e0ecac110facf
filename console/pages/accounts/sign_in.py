"""These pages sign people in and out, and let them set their password."""

from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import LoginView
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from console import sessions
from console.pages.common.base import Page
from console.pages.common.forms import Form
from inventory.base.errors import InvalidInput
from inventory.services.accounts import sign_in_limits as limits
from inventory.services.accounts import user_accounts


@login_not_required
@require_GET  # so that a link checker's HEAD does not use the link up
def sign_in_by_link(request: HttpRequest, code: str) -> HttpResponse:
    # A right link works whatever the limits say. It cannot be guessed, and is the way in while someone floods us.
    if user := user_accounts.redeem_sign_in_code(code):
        sessions.begin(request, user, "link")
        return redirect("overview")
    if not sessions.count_failure(request, "link", "wrong_link"):
        return sessions.TOO_MANY.as_page()
    return render(request, "console/account/used_link.html", status=410)


@require_POST
def sign_out(request: HttpRequest) -> HttpResponse:
    sessions.end(request)
    return redirect(settings.LOGIN_URL)


class _SignInForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {"invalid_login": "The user name or the password is wrong."}

    request: HttpRequest

    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        username = self.cleaned_data["username"]
        named = User.objects.filter(username=username).first()
        if not (taken := limits.take(limits.for_password(username, sessions.address_of(self.request)))):
            sessions.record_pause(self.request, "password", named)
            raise forms.ValidationError(
                f"There were too many wrong passwords. Wait {limits.PAUSE_MINUTES} minutes, or use a sign-in link.",
                code="paused",
            )
        try:
            values = super().clean()
        except forms.ValidationError:
            sessions.record_failure(self.request, "password", "wrong_password" if named else "unknown_user", named)
            raise
        limits.give_back(taken)
        return values


class SignIn(LoginView):
    template_name = "console/account/sign_in.html"
    form_class = _SignInForm

    def get_context_data(self, **given: Any) -> dict[str, Any]:
        return super().get_context_data(**given) | {"single_sign_on": bool(settings.OIDC)}

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        sessions.begin(self.request, form.get_user(), "password")
        return HttpResponseRedirect(self.get_success_url())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        if form.has_error(NON_FIELD_ERRORS, "paused"):
            return self.render_to_response(self.get_context_data(form=form), status=429, headers=sessions.RETRY_AFTER)
        return super().form_invalid(form)


def _new_password(label: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": "new-password"})
    return forms.CharField(label=label, help_text=help_text, strip=False, widget=widget)


def ask_for_present_password(form: Form, request: HttpRequest, *, required: bool = True) -> None:
    """Add a field for the user's current password, if they have one. A wrong one counts against the sign-in limits."""
    user = cast(User, request.user)

    def check(password: str) -> None:
        if not (taken := limits.take(limits.for_password(user.username, sessions.address_of(request)))):
            raise forms.ValidationError(f"There were too many wrong passwords. Wait {limits.PAUSE_MINUTES} minutes.")
        if not user.check_password(password):
            raise forms.ValidationError("This is not your password. If you have lost it, ask another admin to set one.")
        limits.give_back(taken)

    if user.has_usable_password():
        widget = forms.PasswordInput({"autocomplete": "current-password"})
        form.fields["present"] = forms.CharField(
            label="Present password", strip=False, required=required, widget=widget, validators=[check]
        )
        form.order_fields(["present"])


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

    def form(self, data: Any) -> _PasswordForm:
        form = _PasswordForm(data)
        ask_for_present_password(form, self.request)
        return form

    def get(self, request: HttpRequest, **_: Any) -> HttpResponse:
        return self.show(form=self.form(None))

    def post(self, request: HttpRequest) -> HttpResponse:
        form = self.form(request.POST)
        if not form.is_valid():
            return self.show(400, form=form)
        try:
            user = user_accounts.edit_user(self.actor, self.actor.name, {"password": form.cleaned_data["password"]})
        except InvalidInput as refusal:
            form.show_refusal(refusal)
            return self.show(400, form=form)
        request.user = user
        auth.update_session_auth_hash(request, user)
        messages.success(request, "Your password is set, and you are signed out everywhere else.")
        return redirect("password")
