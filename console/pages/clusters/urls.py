from django.urls import path

from console.pages.clusters import (
    cluster_adoption,
    cluster_dialogs,
    cluster_editor,
    cluster_kubernetes,
    cluster_pages,
    cluster_templates,
    cluster_update,
    install_configs,
)
from inventory.policy.actions import CLUSTER_VERBS

urlpatterns = [
    # Forms that add a record are under add/, because any word under its list may be a name.
    path("add/cluster/", cluster_editor.NewCluster.as_view(), name="cluster-new"),
    path("add/cluster/install-config/", install_configs.FromInstallConfig.as_view(), name="cluster-install-config"),
    path("hosts/bulk/cluster/", cluster_adoption.AdoptAsCluster.as_view(), name="bulk-cluster"),
    path("clusters/", cluster_pages.ClusterList.as_view(), name="clusters"),
    path("clusters/<str:name>/", cluster_pages.ClusterDetail.as_view(), name="cluster"),
    path("clusters/<str:name>/edit/", cluster_editor.EditCluster.as_view(), name="cluster-edit"),
    path("clusters/<str:name>/kubeconfig/", cluster_kubernetes.EditKubernetes.as_view(), name="cluster-kubeconfig"),
    path("clusters/<str:name>/templates/", cluster_templates.ClusterTemplates.as_view(), name="cluster-templates"),
    path("clusters/<str:name>/update/", cluster_update.UpdateCluster.as_view(), name="cluster-update"),
    *(
        path(f"clusters/<str:name>/{verb}/", cluster_dialogs.dialog_of(kind).as_view(kind=kind), name=f"cluster-{verb}")
        for kind, verb in CLUSTER_VERBS.items()
    ),
]
