from functools import cached_property
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import Func, IntegerField, OuterRef, QuerySet, Subquery
from django.http import HttpResponse
from django.urls import reverse

from console.filters import ImageFilters
from console.pages.common.dialog import Dialog
from console.pages.common.editor import Editor, RecordForm
from console.pages.common.forms import ConfirmationForm, Line
from console.pages.common.listing import ListPage
from inventory.base.errors import InvalidInput, IronyardError
from inventory.events import serialize
from inventory.models import Image, ImageFormat, Role
from inventory.services import images
from inventory.services.hosts.host_records import visible_hosts
from inventory.services.sites import visible_sites

_MIRROR = "mirror_"
_FORMATS = dict(ImageFormat.choices) | {ImageFormat.AUTO.value: f"auto: {ImageFormat.AUTO.label}"}


class ImageList(ListPage):
    template = "console/images/list.html"
    section = "images"
    filter_set = ImageFilters
    order = ("name",)
    grows_at_end = True

    def visible(self) -> QuerySet[Image]:
        running = visible_hosts(self.actor).filter(image_name=OuterRef("name")).order_by()
        count = running.values(count=Func("pk", function="COUNT", output_field=IntegerField()))
        return images.visible_images(self.actor).annotate(host_count=Subquery(count))

    def content(self) -> dict[str, Any]:
        return super().content() | {"cannot_edit": self.actor.lacks(Role.ADMIN)}


class ImageForm(RecordForm):
    name = Line("Name", example="debian-13", required=True)
    format = forms.CharField(label="Format", widget=forms.Select(choices=_FORMATS.items()))
    url = Line(
        "URL",
        "http, https, file or oci. The Ironics and the machines must be able to fetch it.",
        example="https://images.example.com/debian-13.qcow2",
        required=True,
    )
    checksum = Line(
        "Checksum", "A SHA-256, SHA-512 or MD5 digest, or the URL of a checksum file. A live ISO needs none."
    )

    @property
    def mirror_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.startswith(_MIRROR)]

    def show_refusal(self, refusal: IronyardError) -> None:
        if not isinstance(refusal, InvalidInput):
            return super().show_refusal(refusal)
        for path, words in refusal.errors.items():
            name = path.replace("mirrors.", _MIRROR, 1)
            self.add_error(name if name in self.fields else None, forms.ValidationError(words))


class ImageEditor(Editor):
    template = "console/images/edit.html"
    section = "images"

    @cached_property
    def image(self) -> Image | None:
        return images.get_image(self.actor, self.kwargs["name"]) if "name" in self.kwargs else None

    @cached_property
    def stored(self) -> dict[str, Any]:
        return serialize(self.image) if self.image else {"format": ImageFormat.QCOW2, "mirrors": {}}

    def form(self, data: Any) -> ImageForm:
        form = ImageForm(data, self.stored | {_MIRROR + site: url for site, url in self.stored["mirrors"].items()})
        for site in visible_sites(self.actor):
            form.fields[_MIRROR + site.name] = field = Line(f"Mirror in {site}")
            field.show_hidden_initial = True
        return form

    def content(self) -> dict[str, Any]:
        lacking = self.actor.lacks(Role.ADMIN)
        return {"image": self.image, "obstacle": lacking and lacking.detail, "back": reverse("images")}

    def save(self, form: ImageForm) -> str:
        given = form.edits if self.image else dict(form.cleaned_data)
        edited = {name.removeprefix(_MIRROR): given.pop(name) for name in list(given) if name.startswith(_MIRROR)}
        given["mirrors"] = {site: url for site, url in (self.stored["mirrors"] | edited).items() if url}
        if self.image:
            messages.success(self.request, f"{images.edit_image(self.actor, self.image.name, given)} is saved.")
        else:
            messages.success(self.request, f"{images.create_image(self.actor, given)} is added.")
        return reverse("images")


class DeleteImage(Dialog):
    template = "console/images/delete.html"
    section = "images"

    @cached_property
    def image(self) -> Image:
        return images.get_image(self.actor, self.kwargs["name"])

    def content(self) -> dict[str, Any]:
        refused = self.actor.lacks(Role.ADMIN) or images.deletion_refusal(self.image)
        running = visible_hosts(self.actor).filter(image_name=self.image.name).count()
        return {
            "image": self.image,
            "running": running,
            "obstacle": refused and refused.detail,
            "back": reverse("images"),
        }

    def submit(self, form: ConfirmationForm) -> str:
        images.delete_image(self.actor, self.image.name)
        return self.image.name

    def lead_to(self, name: str) -> HttpResponse:
        messages.success(self.request, f"{name} is deleted.")
        return self.go_to(reverse("images"))
