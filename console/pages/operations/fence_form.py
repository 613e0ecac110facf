"""This form confirms that the Ironic of a failover has stopped."""

from typing import Any

from django import forms

from console.pages.common.forms import ConfirmationForm
from inventory.models import Ironic


class FenceForm(ConfirmationForm):
    """While the Ironic still answers, this form is valid only with its override ticked."""

    override = forms.BooleanField(
        label="It answers, and I confirm the fence all the same",
        help_text="Do so only if its conductors are stopped, or cannot reach any BMC. The audit log records this.",
        required=False,
        # The tick survives the dialog's polling.
        widget=forms.CheckboxInput({"hx-preserve": "true"}),
    )

    def __init__(self, data: Any, ironic: Ironic) -> None:
        super().__init__(data)
        self.ironic, self.answers = ironic, ironic.answers

    def clean_override(self) -> bool:
        if self.answers and not self.cleaned_data["override"]:
            raise forms.ValidationError(f"{self.ironic} still answers. Stop it first, or tick this to override.")
        return self.answers
