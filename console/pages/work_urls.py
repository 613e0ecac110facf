"""The addresses of host records, bulk actions, batches, images, the audit log and access."""

from django.urls import path

from console.pages import access, audit, batches, bulk, credentials, host_editor, images, imports, restore

urlpatterns = [
    path("hosts/new/", host_editor.HostEditor.as_view(), name="host-new"),
    path("hosts/import/", imports.Upload.as_view(), name="import-new"),
    path("hosts/import/<slug:key>/", imports.Review.as_view(), name="import"),
    path("hosts/bulk/credentials/", credentials.BulkCredentials.as_view(), name="bulk-credentials"),
    path("hosts/bulk/<slug:kind>/", bulk.BulkAction.as_view(), name="bulk-action"),
    path("hosts/<uuid:id>/edit/", host_editor.HostEditor.as_view(), name="host-edit"),
    path("hosts/<uuid:id>/protection/", host_editor.Protection.as_view(), name="host-protection"),
    path("batches/", batches.BatchList.as_view(), name="batches"),
    path("batches/<uuid:id>/", batches.BatchDetail.as_view(), name="batch"),
    path("batches/<uuid:id>/retry/", batches.RetryBatch.as_view(), name="batch-retry"),
    path("batches/<uuid:id>/<slug:verb>/", batches.SteerBatch.as_view(), name="batch-steer"),
    path("images/", images.ImageList.as_view(), name="images"),
    path("images/new/", images.ImageEditor.as_view(), name="image-new"),
    path("images/<str:name>/edit/", images.ImageEditor.as_view(), name="image-edit"),
    path("images/<str:name>/delete/", images.DeleteImage.as_view(), name="image-delete"),
    path("audit/", audit.AuditLog.as_view(), name="audit"),
    path("restore/", restore.RestoreReport.as_view(), name="restore"),
    path("restore/accept/", restore.AcceptRestore.as_view(), name="restore-accept"),
    path("access/", access.Access.as_view(), name="access"),
    path("access/tokens/new/", access.CreateToken.as_view(), name="token-new"),
    path("access/tokens/<uuid:id>/revoke/", access.RevokeToken.as_view(), name="token-revoke"),
    path("access/users/new/", access.UserEditor.as_view(), name="user-new"),
    path("access/users/<str:username>/edit/", access.UserEditor.as_view(), name="user-edit"),
    path("access/users/<str:username>/delete/", access.DeleteUser.as_view(), name="user-delete"),
]
