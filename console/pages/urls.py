from django.urls import include, path

from console import converters
from console.pages.hosts.host_pages import HostByName

urlpatterns = [
    path("", include("console.pages.fleet.urls")),
    path("", include("console.pages.discovery.urls")),
    path("", include("console.pages.clusters.urls")),
    path("", include("console.pages.capacity.urls")),
    path("", include("console.pages.rollouts.urls")),
    path("", include("console.pages.metal3.urls")),
    path("", include("console.pages.system.urls")),
    path("", include("console.pages.imports.urls")),
    path("", include("console.pages.netbox.urls")),
    path("", include("console.pages.hosts.urls")),
    path("", include("console.pages.networks.urls")),
    path("", include("console.pages.accounts.urls")),
    # These come last, because they take any word after a host's address as a kind of operation.
    path("", include("console.pages.operations.urls")),
    path(f"hosts/<{converters.HOST}:name>/", HostByName.as_view(), name="host-by-name"),
]
