from django.urls import path

from console.pages.networks import interfaces_editor, network_pages, release_dialogs

urlpatterns = [
    path("add/network/", network_pages.NetworkEditor.as_view(), name="network-add"),
    path("networks/", network_pages.NetworkList.as_view(), name="networks"),
    path("networks/<str:name>/", network_pages.NetworkDetail.as_view(), name="network"),
    path("networks/<str:name>/edit/", network_pages.NetworkEditor.as_view(), name="network-edit"),
    path("networks/<str:name>/delete/", network_pages.DeleteNetwork.as_view(), name="network-delete"),
    path("networks/<str:name>/release-addresses/", release_dialogs.ReleaseForgotten.as_view(), name="network-release"),
    path("hosts/<uuid:id>/release-addresses/", release_dialogs.ReleaseForHost.as_view(), name="host-release-addresses"),
    path("hosts/<uuid:id>/interfaces/", interfaces_editor.InterfacesEditor.as_view(), name="host-interfaces"),
]
