from django.urls import path

from console.pages.operations import batches, bulk, dialogs, operation_pages
from console.pages.operations import planned_forms as planned_forms  # Importing it registers its forms.
from console.pages.operations import rescue_forms as rescue_forms  # Importing it registers its forms.

urlpatterns = [
    path("hosts/bulk/<slug:kind>/", bulk.BulkAction.as_view(), name="bulk-action"),
    path("batches/", batches.BatchList.as_view(), name="batches"),
    path("batches/<uuid:id>/", batches.BatchDetail.as_view(), name="batch"),
    path("batches/<uuid:id>/retry/", batches.RetryBatch.as_view(), name="batch-retry"),
    path("batches/<uuid:id>/<slug:verb>/", batches.ControlBatch.as_view(), name="batch-steer"),
    path("hosts/<uuid:id>/<slug:kind>/", dialogs.AskForAction.as_view(), name="host-action"),
    path("operations/", operation_pages.OperationList.as_view(), name="operations"),
    path("operations/<uuid:id>/", operation_pages.OperationDetail.as_view(), name="operation"),
    path("operations/<uuid:id>/cancel/", dialogs.Cancel.as_view(), name="operation-cancel"),
    path("operations/<uuid:id>/confirm/", dialogs.Confirm.as_view(), name="operation-confirm"),
    path("operations/<uuid:id>/retry/", dialogs.Retry.as_view(), name="operation-retry"),
]
