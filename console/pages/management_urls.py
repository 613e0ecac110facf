from django.urls import path

from console.pages import management, management_editor

urlpatterns = [
    # Not under management-clusters/, where any word may be a name.
    path("add/management-cluster/", management_editor.ManagementEditor.as_view(), name="management-new"),
    path("management-clusters/", management.ManagementList.as_view(), name="management-clusters"),
    path("management-clusters/<str:name>/", management.ManagementDetail.as_view(), name="management"),
    path("management-clusters/<str:name>/edit/", management_editor.ManagementEditor.as_view(), name="management-edit"),
    path(
        "management-clusters/<str:name>/delete/", management_editor.DeleteManagement.as_view(), name="management-delete"
    ),
]
