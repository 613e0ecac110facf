from django.urls import path

from console.pages.hosts import board_swap, credentials, hardware, host_editor, host_list, host_pages, logs, saved_views

urlpatterns = [
    path("hosts/<uuid:id>/accept-hardware/", hardware.AcceptHardware.as_view(), name="host-accept-hardware"),
    path("hosts/<uuid:id>/logs/", logs.Logs.as_view(), name="host-logs"),
    path("hosts/<uuid:id>/read-logs/", logs.ReadLogs.as_view(), name="host-read-logs"),
    path("hosts/<uuid:id>/swap-board/", board_swap.BoardSwap.as_view(), name="host-swap-board"),
    path("hosts/new/", host_editor.HostEditor.as_view(), name="host-new"),
    path("hosts/bulk/credentials/", credentials.BulkCredentials.as_view(), name="bulk-credentials"),
    path("hosts/<uuid:id>/edit/", host_editor.HostEditor.as_view(), name="host-edit"),
    path("hosts/<uuid:id>/protection/", host_editor.Protection.as_view(), name="host-protection"),
    path("hosts/<uuid:id>/bios/", host_pages.BiosSettings.as_view(), name="host-bios"),
    path("hosts/", host_list.HostList.as_view(), name="hosts"),
    path("host-list/completions/", host_list.SelectorCompletions.as_view(), name="selector-completions"),
    path("host-list/selection/", host_list.KeepSelection.as_view(), name="keep-selection"),
    path("host-list/views/new/", saved_views.SaveView.as_view(), name="view-save"),
    path("host-list/views/<uuid:id>/delete/", saved_views.DeleteView.as_view(), name="view-delete"),
    path("hosts/<uuid:id>/", host_pages.HostDetail.as_view(), name="host"),
]
