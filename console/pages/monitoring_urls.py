from django.urls import path

from console.pages import webhooks, workers

urlpatterns = [
    path("worker-status/", workers.WorkerStatus.as_view(), name="worker-status"),
    # Not under webhooks/, where any word may be a name.
    path("add/webhook/", webhooks.AddWebhook.as_view(), name="webhook-new"),
    path("webhooks/", webhooks.WebhookList.as_view(), name="webhooks"),
    path("webhooks/<str:name>/edit/", webhooks.EditWebhook.as_view(), name="webhook-edit"),
    path("webhooks/<str:name>/test/", webhooks.SendTest.as_view(), name="webhook-test"),
    path("webhooks/<str:name>/retry/", webhooks.RetryFailed.as_view(), name="webhook-retry"),
    path("webhooks/<str:name>/delete/", webhooks.DeleteWebhook.as_view(), name="webhook-delete"),
]
