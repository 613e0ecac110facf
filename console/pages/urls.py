from django.urls import include, path

from console.pages import dialogs, hosts, operations, sign_in, single_sign_on

urlpatterns = [
    path("", include("console.pages.fleet_urls")),
    path("", include("console.pages.discovery_urls")),
    path("", include("console.pages.cluster_urls")),
    path("", include("console.pages.management_urls")),
    path("", include("console.pages.monitoring_urls")),
    path("", include("console.pages.work_urls")),
    path("hosts/", hosts.HostList.as_view(), name="hosts"),
    path("hosts/<uuid:id>/", hosts.HostDetail.as_view(), name="host"),
    path("hosts/<uuid:id>/<slug:kind>/", dialogs.AskForAction.as_view(), name="host-action"),
    path("operations/", operations.OperationList.as_view(), name="operations"),
    path("operations/<uuid:id>/", operations.OperationDetail.as_view(), name="operation"),
    path("operations/<uuid:id>/cancel/", dialogs.Cancel.as_view(), name="operation-cancel"),
    path("operations/<uuid:id>/confirm/", dialogs.Confirm.as_view(), name="operation-confirm"),
    path("operations/<uuid:id>/retry/", dialogs.Retry.as_view(), name="operation-retry"),
    path("sign-in/", sign_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/<str:code>/", sign_in.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", sign_in.sign_out, name="sign-out"),
    path("sso/", single_sign_on.start, name="sso"),
    path("sso/callback/", single_sign_on.finish, name="sso-callback"),
    path("password/", sign_in.SetPassword.as_view(), name="password"),
]
