from django.urls import path

from console.pages.discovery import inbox, rules

urlpatterns = [
    path("inbox/", inbox.Inbox.as_view(), name="inbox"),
    path("inbox/count/", inbox.InboxCount.as_view(), name="inbox-count"),
    path("inbox/ignore/", inbox.Ignore.as_view(), name="bulk-ignore"),
    path("inbox/ignored/", inbox.IgnoredList.as_view(), name="ignored"),
    path("inbox/ignored/<uuid:id>/let-in/", inbox.LetBackIn.as_view(), name="ignored-let-in"),
    path("inbox/rules/", rules.RuleList.as_view(), name="rules"),
    path("inbox/rules/new/", rules.RuleEditor.as_view(), name="rule-new"),
    path("inbox/rules/<str:name>/edit/", rules.RuleEditor.as_view(), name="rule-edit"),
    path("inbox/rules/<str:name>/delete/", rules.DeleteRule.as_view(), name="rule-delete"),
    path("hosts/<uuid:id>/rename/", inbox.Rename.as_view(), name="host-rename"),
]
