from django.urls import path
from django.views.generic import RedirectView

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="hosts"), name="overview"),
    path("sites/", RedirectView.as_view(pattern_name="hosts"), name="sites"),
    path("sites/<str:name>/", RedirectView.as_view(url="/hosts/"), name="site"),
    path("ironics/", RedirectView.as_view(pattern_name="hosts"), name="ironics"),
    path("ironics/<str:name>/", RedirectView.as_view(url="/hosts/"), name="ironic"),
]
