"""This module reads a request to add or edit an Ironic, whose connection may be given as a clouds.yaml entry."""

from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from inventory.formats.clouds_yaml import MAX_CLOUDS_YAML, CloudNotChosen, read_cloud
from inventory.serializers.base import SecretField, UrlField
from inventory.serializers.ironics import IronicSerializer

_SECRET_OF = {
    "http_basic": "password",
    "keystone": "password",
    "application_credential": "application_credential_secret",
}
# These fields say whose secret it is, and which server receives it.
_ACCOUNT_OF = {
    "http_basic": ("auth", "url", "username"),
    "keystone": ("auth", "keystone_url", "keystone_domain", "username"),
    "application_credential": ("auth", "keystone_url", "application_credential_id"),
}


class IronicInputSerializer(IronicSerializer):
    """An Ironic's connection is given field by field, or as an entry of a clouds.yaml. Unknown fields are refused."""

    class Meta:
        ref_name = "Ironic"

    null_as = IronicSerializer.null_as | {"clouds_yaml": "", "cloud": ""}

    url = UrlField(max_length=500, required=False, help_text="A new Ironic needs it, here or in `clouds_yaml`.")
    clouds_yaml = SecretField(
        MAX_CLOUDS_YAML,
        help_text="The text of a clouds.yaml, or of one entry. It fills in the connection's fields, and is not "
        "stored. A field given beside it wins. It may name no file or command.",
    )
    cloud = serializers.CharField(
        write_only=True,
        required=False,
        allow_blank=True,
        max_length=255,
        help_text="The name of the entry, if `clouds_yaml` has several.",
    )

    def run_validation(self, data: Any = None) -> Any:
        self.fields["url"].required = True
        given = {key: value for key, value in data.items() if key not in ("clouds_yaml", "cloud")}
        pasted = {field: value for field, value in self._read_entry(data).items() if field not in given}
        try:
            values = super().run_validation(pasted | given)
            if pasted and self.instance:
                self._require_own_secret(values)
            return values
        except serializers.ValidationError as error:
            if not pasted or not isinstance(error.detail, dict):
                raise
            raise serializers.ValidationError(_blaming_the_entry(error.detail, pasted, given)) from None

    def _require_own_secret(self, values: dict[str, Any]) -> None:
        """Refuse an entry for another account or server if it has no secret, since the stored one would be sent."""
        secret = _SECRET_OF.get(values["auth"])
        if not secret or secret in values:
            return
        if any(self.current(values, field) != getattr(self.instance, field) for field in _ACCOUNT_OF[values["auth"]]):
            raise serializers.ValidationError({secret: ["The stored one is for another account or server."]})

    def _read_entry(self, data: Mapping[str, Any]) -> dict[str, str]:
        text, cloud = (self._own_field(name, data) for name in ("clouds_yaml", "cloud"))
        if not text:
            if cloud:
                raise serializers.ValidationError({"cloud": ["This names an entry of clouds_yaml. Give that too."]})
            return {}
        try:
            return read_cloud(text, cloud, has_url=bool(self.instance or data.get("url")))
        except ValueError as error:
            field = "cloud" if isinstance(error, CloudNotChosen) else "clouds_yaml"
            raise serializers.ValidationError({field: [str(error)]}) from None

    def _own_field(self, name: str, data: Mapping[str, Any]) -> str:
        try:
            return self.fields[name].run_validation("" if data.get(name) is None else data[name])
        except serializers.ValidationError as error:
            raise serializers.ValidationError({name: error.detail}) from None


def _blaming_the_entry(errors: dict[Any, Any], pasted: dict[str, str], given: dict[str, Any]) -> dict[str, Any]:
    """Move to `clouds_yaml` each error in a value that the entry gave, or in a secret that it should have given."""
    secret = _SECRET_OF.get(pasted.get("auth", ""))
    moved = [f"Its {field}: {' '.join(errors.pop(field))}" for field in pasted if field in errors]
    if secret in errors and secret not in given:
        del errors[secret]
        moved.append(f"It has no {secret}. Add it under auth; it may be in your secure.yaml.")
    return errors | ({"clouds_yaml": moved} if moved else {})
