from django.urls import path

from console.pages.netbox import source_pages, sync_pages

urlpatterns = [
    path("netbox/", source_pages.SourceList.as_view(), name="netbox"),
    path("netbox/new/", source_pages.SourceEditor.as_view(), name="netbox-new"),
    path("netbox/sources/<str:name>/edit/", source_pages.SourceEditor.as_view(), name="netbox-edit"),
    path("netbox/sources/<str:name>/delete/", source_pages.DeleteSource.as_view(), name="netbox-delete"),
    path("netbox/sources/<str:name>/preview/", sync_pages.PreviewSync.as_view(), name="netbox-preview"),
    path("netbox/syncs/<uuid:id>/", sync_pages.SyncPage.as_view(), name="netbox-sync"),
    path("netbox/syncs/<uuid:id>/apply/", sync_pages.ApplySync.as_view(), name="netbox-apply"),
]
