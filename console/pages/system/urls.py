from django.urls import path

from console.pages.system import audit, erasures, restore, webhooks, workers

urlpatterns = [
    path("worker-status/", workers.WorkerStatus.as_view(), name="worker-status"),
    # Forms that add a record are under add/, because any word under its list may be a name.
    path("add/webhook/", webhooks.AddWebhook.as_view(), name="webhook-new"),
    path("webhooks/", webhooks.WebhookList.as_view(), name="webhooks"),
    path("webhooks/<str:name>/edit/", webhooks.EditWebhook.as_view(), name="webhook-edit"),
    path("webhooks/<str:name>/test/", webhooks.SendTest.as_view(), name="webhook-test"),
    path("webhooks/<str:name>/retry/", webhooks.RetryFailed.as_view(), name="webhook-retry"),
    path("webhooks/<str:name>/delete/", webhooks.DeleteWebhook.as_view(), name="webhook-delete"),
    path("erasures/", erasures.ErasureList.as_view(), name="erasures"),
    path("erasures/<uuid:id>/", erasures.ErasureDetail.as_view(), name="erasure"),
    path("audit/", audit.AuditLog.as_view(), name="audit"),
    path("restore/", restore.RestoreReport.as_view(), name="restore"),
    path("restore/accept/", restore.AcceptRestore.as_view(), name="restore-accept"),
    path("restore/moves/", restore.AcceptMoves.as_view(), name="restore-moves"),
]
