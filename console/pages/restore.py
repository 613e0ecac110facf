"""The report after a restore, and accepting it."""

from functools import cached_property
from typing import Any

from django import forms
from django.urls import reverse

from console.pages.base import Page
from console.pages.forms import ConfirmationForm
from console.pages.records import RecordDialog, why_not
from inventory.errors import Conflict
from inventory.models import Host, Ironic, Restore, Role
from inventory.schemas.restores import differences_of
from inventory.services.restores import accept_restore, visible_restores

WORD = "resume"
MOST_SHOWN = 500
_NOTHING_TO_ACCEPT = "Ironyard is not paused, so there is nothing to accept."
_ADVICE = {
    "redeployed": "Nothing, if it was provisioned at the time of the backup too. Otherwise adopt it as it is.",
    "protected": "Nothing.",
    "unverified": "Find out what the machine runs. Lift the protection only if it may be erased.",
    "unknown": "Adopt it, taking it over, and set its BMC password.",
    "changed": "Adopt it as it is. Until then, whatever erases it is refused.",
    "missing": "Forget the host if it was given up. If its node was lost, recover the Ironic.",
    "moved": "It was moved. Forget this host and keep its node. Then adopt the watched host, taking it over, and set "
    "its BMC password.",
    "maybe_moved": "It may have been moved to an Ironic that has not answered. Recover nothing until that does.",
    "left_silent": "It was probably moved or failed over here. Delete no node, and keep the silent Ironic stopped: it "
    "could power the machine off. Forget this host and keep its node, then adopt the watched host, taking it over.",
    "enrolled_since": "It was enrolled after the backup, and may be running. Delete no node. Forget this record, then "
    "adopt the watched host, taking it over, and set its BMC password.",
    "duplicate": "Find out which node is in use, and delete the other in its Ironic.",
    "name_clash": "Rename the host or the other node.",
    "discovered": "Nothing, if the host runs nothing. Otherwise find out why its machine booted the agent.",
}


def _silent(restore: Restore) -> list[Ironic]:
    return list(Ironic.objects.filter(pk__in=restore.uncompared).select_related("site").order_by("name"))


def _advised(differences: list[dict[str, Any]], silent: list[Ironic]) -> list[dict[str, Any]]:
    """The first of them, with what to do. A finding outlives its host, and then has no page to lead to."""
    missing, doubled = (
        {each["host"] for each in differences if each["kind"] == kind} for kind in ("missing", "duplicate")
    )
    moved, shown = missing & doubled, differences[:MOST_SHOWN]
    hosts = set(map(str, Host.objects.filter(pk__in=[each["host"] for each in shown]).values_list("pk", flat=True)))
    ironics = set(Ironic.objects.values_list("name", flat=True))
    unheard = set(Host.objects.filter(pk__in=doubled, ironic__in=silent).values_list("pk", flat=True))
    cases = dict.fromkeys(missing if silent else (), "maybe_moved") | dict.fromkeys(unheard, "left_silent")
    nodeless = Host.objects.filter(pk__in=doubled, ironic=None).values_list("pk", flat=True)
    cases |= dict.fromkeys(nodeless, "enrolled_since") | dict.fromkeys(moved, "moved")
    return [
        each
        | {"advice": _ADVICE.get(cases.get(each["host"], each["kind"]), "See the host's page.")}
        | {"has_host": str(each["host"]) in hosts, "has_ironic": each["ironic"] in ironics}
        for each in shown
    ]


class RestoreReport(Page):
    template = "console/restore/report.html"
    section = "restore"

    def content(self) -> dict[str, Any]:
        restore = visible_restores(self.actor).first()
        if restore is None:
            return {"cannot_read": why_not(self.actor, Role.VIEWER)}
        differences = differences_of(restore)
        return {
            "restore": restore,
            "silent": _silent(restore),
            "differences": _advised(differences, _silent(restore)),
            "difference_count": len(differences),
            "cannot_accept": why_not(self.actor, Role.ADMIN),
        }


class AcceptanceForm(ConfirmationForm):
    despite_silence = forms.BooleanField(label="Accept without waiting for them", required=False)


class AcceptRestore(RecordDialog):
    template = "console/restore/accept.html"
    section = "restore"

    @cached_property
    def restore(self) -> Restore | None:
        return visible_restores(self.actor).filter(accepted_at=None).first()

    def form(self, data: Any) -> AcceptanceForm:
        return AcceptanceForm(data, name_to_type=WORD)

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.ADMIN) or (None if self.restore else _NOTHING_TO_ACCEPT)
        frame = {"obstacle": obstacle, "back": reverse("restore")}
        if self.restore is None:
            return frame
        return frame | {"silent": _silent(self.restore), "difference_count": len(differences_of(self.restore))}

    def submit(self, form: AcceptanceForm) -> str:
        self.actor.require(Role.ADMIN)
        if self.restore is None:
            raise Conflict(_NOTHING_TO_ACCEPT, code="wrong_state")
        despite_silence = form.cleaned_data["despite_silence"]
        if _silent(self.restore) and not despite_silence:
            raise Conflict("Some Ironics have not been compared. Wait, or tick the box.", code="report_incomplete")
        accept_restore(self.actor, self.restore.pk, {"despite_silence": despite_silence})
        return reverse("restore")
