from django.urls import include, path

from console import probes, problems
from console.api.metrics import Metrics

urlpatterns = [
    path("healthz", probes.health),
    path("readyz", probes.readiness),
    path("metrics", Metrics.as_view()),
    path("", include("console.api.urls")),
    path("", include("console.pages.urls")),
]

handler400 = problems.bad_request
handler403 = problems.forbidden
handler404 = problems.not_found
handler500 = problems.server_error
