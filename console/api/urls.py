from typing import Any

from django.http import HttpResponse, HttpResponsePermanentRedirect
from django.urls import include, path, re_path, resolve
from django.views.generic import TemplateView
from drf_spectacular.renderers import OpenApiJsonRenderer, OpenApiJsonRenderer2, OpenApiYamlRenderer2
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request
from rest_framework.routers import DefaultRouter
from rest_framework.views import APIView

from console.api import (
    accounts,
    batches,
    capacity,
    clusters,
    discovery,
    erasures,
    events,
    fleet,
    imports,
    install_configs,
    management,
    netbox,
    networks,
    operations,
    profiles,
    restores,
    rollouts,
    saved_views,
    webhooks,
)
from console.problems import Problem


class NoSuchRoute(APIView):
    schema = None

    def get(self, request: Request) -> HttpResponse:
        if self._lacks_slash():
            return HttpResponsePermanentRedirect(request.get_full_path(force_append_slash=True))
        return self.http_method_not_allowed(request)

    def http_method_not_allowed(self, request: Any, *args: Any, **options: Any) -> Any:
        if self._lacks_slash():
            detail = f"Routes end in a slash. Send this to {request.path}/. Nothing was changed."
            return Problem(404, "missing_slash", detail).as_json()
        detail = "There is no such route. /api/v1/ lists them; operations, batches, rollouts and tokens go by UUID."
        return Problem(404, "not_found", detail).as_json()

    def _lacks_slash(self) -> bool:
        return resolve(f"{self.request.path_info}/").url_name != "no-such-route"


class _Router(DefaultRouter):
    # An object's own route comes after its actions, or `hosts/NAME/logs/` would be read as `hosts/SITE/NAME/`.
    routes = sorted(DefaultRouter.routes, key=lambda route: route.name == "{basename}-detail")


router = _Router(use_regex_path=False)
router.include_format_suffixes = False
for prefix, collection in {
    "sites": fleet.Sites,
    "ironics": fleet.Ironics,
    "conductors": fleet.Conductors,
    "drift": fleet.Drifts,
    "images": fleet.Images,
    "profiles": profiles.Profiles,
    "compliance": profiles.FleetCompliance,
    "networks": networks.Networks,
    "hosts": fleet.Hosts,
    "discovery-rules": discovery.DiscoveryRules,
    "ignored-machines": discovery.IgnoredMachines,
    "former-hosts": discovery.FormerHosts,
    "imports": imports.Imports,
    "netbox-sources": netbox.NetBoxSources,
    "netbox-syncs": netbox.NetBoxSyncs,
    "exports": imports.Exports,
    "clusters": clusters.Clusters,
    "placements": clusters.Placements,
    "allocations": capacity.Allocations,
    "capacity": capacity.FleetCapacity,
    "install-configs": install_configs.InstallConfigs,
    "management-clusters": management.ManagementClusters,
    "bare-metal-hosts": management.BareMetalHosts,
    "operations": operations.Operations,
    "batches": batches.Batches,
    "rollouts": rollouts.Rollouts,
    "erasures": erasures.Erasures,
    "restores": restores.Restores,
    "events": events.Events,
    "users": accounts.Users,
    "saved-views": saved_views.SavedViews,
    "tokens": accounts.Tokens,
    "webhooks": webhooks.Webhooks,
}.items():
    router.register(prefix, collection, basename=f"api-{prefix}")

_JSON_FIRST = [OpenApiJsonRenderer2, OpenApiJsonRenderer, OpenApiYamlRenderer2]

urlpatterns = [
    path("api/v1/schema/", SpectacularAPIView.as_view(renderer_classes=_JSON_FIRST), name="api-schema"),
    path("api/v1/docs/", TemplateView.as_view(template_name="console/api_docs.html"), name="api-docs"),
    path("api/v1/", include(router.urls)),
    re_path(r"^api/", NoSuchRoute.as_view(), name="no-such-route"),
]
