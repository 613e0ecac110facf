from django.urls import path

from console.pages.rollouts import controls, rollout_pages, starting

urlpatterns = [
    path("rollouts/", rollout_pages.RolloutList.as_view(), name="rollouts"),
    path("rollouts/new/", starting.ChooseRollout.as_view(), name="rollout-new"),
    path("rollouts/new/<slug:kind>/", starting.StartRollout.as_view(), name="rollout-start"),
    path("rollouts/<uuid:id>/", rollout_pages.RolloutDetail.as_view(), name="rollout"),
    path("rollouts/<uuid:id>/retry/", controls.RetryFailed.as_view(), name="rollout-retry"),
    path("rollouts/<uuid:id>/skip/<uuid:host>/", controls.SkipHost.as_view(), name="rollout-skip"),
    path("rollouts/<uuid:id>/<slug:verb>/", controls.ControlRollout.as_view(), name="rollout-control"),
]
