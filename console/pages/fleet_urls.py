from django.urls import path

from console.pages import ironic_dialogs, ironics, overview, sites

urlpatterns = [
    path("", overview.Overview.as_view(), name="overview"),
    path("search/", overview.Search.as_view(), name="search"),
    # Not under sites/ or ironics/, where any word may be a name.
    path("add/site/", sites.AddSite.as_view(), name="site-add"),
    path("add/ironic/", ironic_dialogs.AddIronic.as_view(), name="ironic-add"),
    path("sites/", sites.SiteList.as_view(), name="sites"),
    path("sites/<str:name>/", sites.SiteDetail.as_view(), name="site"),
    path("sites/<str:name>/edit/", sites.EditSite.as_view(), name="site-edit"),
    path("sites/<str:name>/delete/", sites.DeleteSite.as_view(), name="site-delete"),
    path("ironics/", ironics.IronicList.as_view(), name="ironics"),
    path("ironics/<str:name>/", ironics.IronicDetail.as_view(), name="ironic"),
    path("ironics/<str:name>/edit/", ironic_dialogs.EditIronic.as_view(), name="ironic-edit"),
    path("ironics/<str:name>/delete/", ironic_dialogs.DeleteIronic.as_view(), name="ironic-delete"),
    path("ironics/<str:name>/regroup/", ironic_dialogs.Regroup.as_view(), name="ironic-regroup"),
    path("ironics/<str:name>/drain/", ironic_dialogs.Move.as_view(kind="drain"), name="ironic-drain"),
    path("ironics/<str:name>/failover/", ironic_dialogs.Move.as_view(kind="failover"), name="ironic-failover"),
    path("ironics/<str:name>/recover/", ironic_dialogs.Recover.as_view(), name="ironic-recover"),
]
