from django.urls import include, path

from console import probes, problems

urlpatterns = [
    path("healthz", probes.health),
    path("readyz", probes.readiness),
    path("", include("console.api.urls")),
    path("", include("console.pages.urls")),
]

handler400 = problems.bad_request
handler403 = problems.forbidden
handler404 = problems.not_found
handler500 = problems.server_error
