from django.urls import path

from console.pages.fleet import drills, images, ironic_dialogs, ironics, overview, profiles, sites

urlpatterns = [
    path("", overview.Overview.as_view(), name="overview"),
    path("search/", overview.Search.as_view(), name="search"),
    # Forms that add a record are under add/, because any word under its list may be a name.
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
    path("ironics/<str:name>/drill/", drills.Drill.as_view(), name="ironic-drill"),
    path("ironics/<str:name>/recover/", ironic_dialogs.Recover.as_view(), name="ironic-recover"),
    path("add/profile/", profiles.ProfileEditor.as_view(), name="profile-add"),
    path("profiles/", profiles.ProfileList.as_view(), name="profiles"),
    path("profiles/<str:name>/", profiles.ProfileDetail.as_view(), name="profile"),
    path("profiles/<str:name>/edit/", profiles.ProfileEditor.as_view(), name="profile-edit"),
    path("profiles/<str:name>/delete/", profiles.DeleteProfile.as_view(), name="profile-delete"),
    path("compliance/", profiles.FleetCompliance.as_view(), name="compliance"),
    path("images/", images.ImageList.as_view(), name="images"),
    path("images/new/", images.ImageEditor.as_view(), name="image-new"),
    path("images/<str:name>/edit/", images.ImageEditor.as_view(), name="image-edit"),
    path("images/<str:name>/delete/", images.DeleteImage.as_view(), name="image-delete"),
]
