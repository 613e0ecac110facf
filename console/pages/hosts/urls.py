from django.urls import path

from console.pages.hosts import board_swap, credentials, hardware, host_editor, host_pages, logs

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
    path("hosts/", host_pages.HostList.as_view(), name="hosts"),
    path("hosts/<uuid:id>/", host_pages.HostDetail.as_view(), name="host"),
]
