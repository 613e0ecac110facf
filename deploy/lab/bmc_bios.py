"""These Redfish routes serve a machine's BIOS settings and their registry."""

from typing import Any

import flask

from deploy.lab import bios
from deploy.lab.bmc_request import addressed, collection, json_body, link, refuse
from deploy.lab.errors import LabError

BIOS = "/redfish/v1/Systems/<identity>/Bios"
RESET = "/Actions/Bios.ResetBios"
REGISTRIES = "/redfish/v1/Registries"
REGISTRY_ID = "BiosAttributeRegistry.v1_0_0"

routes = flask.Blueprint("bios", __name__)


@routes.get(BIOS)
def current(identity: str) -> Any:
    path = BIOS.replace("<identity>", identity)
    return _settings(path, addressed().state.bios) | {
        "@Redfish.Settings": {"SettingsObject": link(f"{path}/Settings"), "SupportedApplyTimes": ["OnReset"]},
        "Actions": {"#Bios.ResetBios": {"target": path + RESET}},
    }


@routes.get(f"{BIOS}/Settings")
def pending(identity: str) -> Any:
    return _settings(flask.request.path, addressed().state.pending_bios)


@routes.patch(f"{BIOS}/Settings")
def change(identity: str) -> Any:
    settings = json_body().get("Attributes")
    if not isinstance(settings, dict):
        refuse(400, "PropertyMissing", "The request needs an object named Attributes.")
    try:
        bios.check_settings(settings)
    except LabError as error:
        refuse(400, "PropertyValueNotInList", str(error))
    with addressed().change() as state:
        state.pending_bios = state.pending_bios | settings
    return "", 204


@routes.post(BIOS + RESET)
def reset(identity: str) -> Any:
    addressed().update(pending_bios=dict(bios.FACTORY_SETTINGS))
    return "", 204


@routes.get(REGISTRIES)
def registries() -> Any:
    return collection(REGISTRIES, "MessageRegistryFile", [REGISTRY_ID])


@routes.get(f"{REGISTRIES}/{REGISTRY_ID}")
def registry_file() -> Any:
    return {
        "Id": REGISTRY_ID,
        "Name": "BIOS attribute registry file",
        "Registry": REGISTRY_ID,
        "Languages": ["en"],
        "Location": [{"Language": "en", "Uri": f"{REGISTRIES}/{REGISTRY_ID}/en"}],
    }


@routes.get(f"{REGISTRIES}/{REGISTRY_ID}/en")
def registry() -> Any:
    entries = [
        {"AttributeName": name, "ReadOnly": False, "ResetRequired": True} | entry
        for name, entry in bios.REGISTRY.items()
    ]
    return {
        "@odata.type": "#AttributeRegistry.v1_3_0.AttributeRegistry",
        "Id": REGISTRY_ID,
        "Name": "BIOS attribute registry",
        "Language": "en",
        "OwningEntity": "Ironyard",
        "RegistryVersion": "1.0.0",
        "RegistryEntries": {"Attributes": entries},
    }


def _settings(path: str, attributes: dict[str, Any]) -> dict[str, Any]:
    name = path.rstrip("/").rpartition("/")[2]
    return link(path) | {"Id": name, "Name": name, "AttributeRegistry": REGISTRY_ID, "Attributes": attributes}
