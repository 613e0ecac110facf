"""These pages show the report after a restore, and accept it."""

from functools import cached_property
from typing import Any

from django import forms
from django.urls import reverse

from console.pages.common.base import Page
from console.pages.common.forms import ConfirmationForm
from console.pages.common.records import RecordDialog, why_not
from inventory.base.errors import Conflict
from inventory.models import Ironic, Restore, Role
from inventory.serializers.restores import DEAD_PASSWORDS, MOST_MOVES
from inventory.services.backup.restore_moves import accept_moves
from inventory.services.backup.restore_report import Remedy, ReportRow, report_rows
from inventory.services.backup.restores import accept_restore, visible_restores

WORD = "resume"
_NOTHING_TO_ACCEPT = "Ironyard is not paused, so there is nothing to accept."


def _silent(restore: Restore) -> list[Ironic]:
    return list(Ironic.objects.filter(pk__in=restore.uncompared).select_related("site").order_by("name"))


class RestoreReport(Page):
    template = "console/restore/report.html"
    section = "restore"

    def content(self) -> dict[str, Any]:
        restore = visible_restores(self.actor).first()
        if restore is None:
            return {"cannot_read": why_not(self.actor, Role.VIEWER)}
        rows = report_rows(restore)
        return {
            "restore": restore,
            "silent": _silent(restore),
            "dead_passwords": DEAD_PASSWORDS,
            "rows": rows[:MOST_MOVES],
            "row_count": len(rows),
            "move_count": sum(row.action == Remedy.ACCEPT_MOVE for row in rows[:MOST_MOVES]),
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
        remedies = [row.action for row in report_rows(self.restore) if row.action != Remedy.NONE]
        counts = {"open_count": len(remedies), "move_count": remedies.count(Remedy.ACCEPT_MOVE)}
        return frame | counts | {"silent": _silent(self.restore), "dead_passwords": DEAD_PASSWORDS}

    def submit(self, form: AcceptanceForm) -> str:
        self.actor.require(Role.ADMIN)
        if self.restore is None:
            raise Conflict(_NOTHING_TO_ACCEPT, code="wrong_state")
        despite_silence = form.cleaned_data["despite_silence"]
        if _silent(self.restore) and not despite_silence:
            raise Conflict("Some Ironics have not been compared. Wait, or tick the box.", code="report_incomplete")
        accept_restore(self.actor, self.restore.pk, {"despite_silence": despite_silence})
        return reverse("restore")


class AcceptMoves(RecordDialog):
    """This dialog accepts where one host's node is now, or does so for all the hosts that the report shows."""

    template = "console/restore/moves.html"
    section = "restore"

    @cached_property
    def restore(self) -> Restore | None:
        return visible_restores(self.actor).first()

    @cached_property
    def moves(self) -> list[ReportRow]:
        chosen = (self.request.POST or self.request.GET).get("hosts", "").split()
        rows = [row for row in report_rows(self.restore) if row.action == Remedy.ACCEPT_MOVE] if self.restore else []
        return [row for row in rows if not chosen or str(row.host.pk) in chosen][:MOST_MOVES]

    def content(self) -> dict[str, Any]:
        obstacle = why_not(self.actor, Role.ADMIN) or (None if self.moves else "No move is left to accept.")
        return {"obstacle": obstacle, "back": reverse("restore"), "moves": self.moves}

    def submit(self, form: ConfirmationForm) -> str:
        self.actor.require(Role.ADMIN)
        # The second click of a double click finds nothing left to accept.
        if self.restore and self.moves:
            accept_moves(self.actor, self.restore.pk, {"hosts": self.request.POST.get("hosts", "").split()})
        return reverse("restore")
