from django.urls import path

from console.pages.metal3 import acknowledge, management, management_editor

urlpatterns = [
    # Forms that add a record are under add/, because any word under its list may be a name.
    path("add/management-cluster/", management_editor.ManagementEditor.as_view(), name="management-new"),
    path("management-clusters/", management.ManagementList.as_view(), name="management-clusters"),
    path("management-clusters/<str:name>/", management.ManagementDetail.as_view(), name="management"),
    path("management-clusters/<str:name>/edit/", management_editor.ManagementEditor.as_view(), name="management-edit"),
    path(
        "management-clusters/<str:name>/delete/", management_editor.DeleteManagement.as_view(), name="management-delete"
    ),
    path(
        "management-clusters/<str:name>/acknowledge/",
        acknowledge.AcknowledgeManagement.as_view(),
        name="management-acknowledge",
    ),
    path(
        "bare-metal-hosts/<int:id>/acknowledge/", acknowledge.AcknowledgeResource.as_view(), name="resource-acknowledge"
    ),
]
