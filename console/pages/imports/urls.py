from django.urls import path

from console.pages.imports import import_pages

urlpatterns = [
    path("hosts/import/", import_pages.Upload.as_view(), name="import-new"),
    path("hosts/import/<slug:key>/", import_pages.Review.as_view(), name="import"),
]
