from django.urls import path

from console.pages.accounts import sign_in, single_sign_on, users_and_tokens

urlpatterns = [
    path("access/", users_and_tokens.Access.as_view(), name="access"),
    path("access/tokens/new/", users_and_tokens.CreateToken.as_view(), name="token-new"),
    path("access/tokens/<uuid:id>/revoke/", users_and_tokens.RevokeToken.as_view(), name="token-revoke"),
    path("access/users/new/", users_and_tokens.UserEditor.as_view(), name="user-new"),
    path("access/users/<str:username>/edit/", users_and_tokens.UserEditor.as_view(), name="user-edit"),
    path("access/users/<str:username>/link/", users_and_tokens.IssueSignInLink.as_view(), name="user-link"),
    path("access/users/<str:username>/delete/", users_and_tokens.DeleteUser.as_view(), name="user-delete"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:code>/", sign_in.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("sso/", single_sign_on.start, name="sso"),
    path("sso/callback/", single_sign_on.finish, name="sso-callback"),
    path("password/", sign_in.SetPassword.as_view(), name="password"),
]
