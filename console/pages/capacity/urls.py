from django.urls import path

from console.pages.capacity import allocations, usage

urlpatterns = [
    path("capacity/", usage.FleetCapacity.as_view(), name="capacity"),
    path("add/allocation/", allocations.AllocationEditor.as_view(), name="allocation-add"),
    path("allocations/", allocations.AllocationList.as_view(), name="allocations"),
    path("allocations/<str:name>/", allocations.AllocationDetail.as_view(), name="allocation"),
    path("allocations/<str:name>/edit/", allocations.AllocationEditor.as_view(), name="allocation-edit"),
    path("allocations/<str:name>/delete/", allocations.DeleteAllocation.as_view(), name="allocation-delete"),
]
