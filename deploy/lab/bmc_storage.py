"""These Redfish routes serve a machine's one RAID controller, with its drives and volumes."""

from typing import Any

import flask

from deploy.lab import storage
from deploy.lab.bmc_request import addressed, collection, json_body, link, refuse
from deploy.lab.errors import LabError
from deploy.lab.machine import Volume

CONTROLLER_ID = "RAID.1"
STORAGE = "/redfish/v1/Systems/<identity>/Storage"
CONTROLLER = f"{STORAGE}/{CONTROLLER_ID}"
RAID_TYPES = {level: f"RAID{level.replace('+', '')}" for level in storage.FEWEST_DRIVES}
PROTOCOLS = {"sas": "SAS", "nvme": "NVMe"}

routes = flask.Blueprint("storage", __name__)


@routes.get(STORAGE)
def controllers(identity: str) -> Any:
    return collection(STORAGE.replace("<identity>", identity), "Storage", [CONTROLLER_ID])


@routes.get(CONTROLLER)
def controller(identity: str) -> Any:
    machine = addressed()
    raid_types = [] if machine.hardware.plan.virtual else list(RAID_TYPES.values())
    return link(_path()) | {
        "Id": CONTROLLER_ID,
        "Name": "Local storage",
        "StorageControllers": [{"MemberId": "0", "Name": "Lab RAID controller", "SupportedRAIDTypes": raid_types}],
        "Drives": [link(_path("Drives", name)) for name in storage.working_drives(machine)],
        "Volumes": link(_path("Volumes")),
    }


@routes.get(f"{CONTROLLER}/Drives/<name>")
def drive(identity: str, name: str) -> Any:
    disk = storage.working_drives(addressed()).get(name) or refuse(404, "ResourceNotFound", "There is no such drive.")
    return link(_path("Drives", name)) | {
        "Id": name,
        "Name": name,
        "CapacityBytes": disk["size"],
        "Manufacturer": disk["vendor"],
        "Model": disk["model"],
        "SerialNumber": disk["serial"],
        "MediaType": "HDD" if disk["rotational"] else "SSD",
        "Protocol": PROTOCOLS.get(disk["tran"], "SATA"),
        "Status": {"State": "Enabled", "Health": "OK"},
        "Links": {"Volumes": [link(_path("Volumes", each.id)) for each in _volumes() if name in each.drives]},
    }


@routes.get(f"{CONTROLLER}/Volumes")
def volumes(identity: str) -> Any:
    return collection(_path("Volumes"), "Volume", [each.id for each in _volumes()])


@routes.post(f"{CONTROLLER}/Volumes")
def create(identity: str) -> Any:
    machine, body = addressed(), json_body()
    level = next((level for level, kind in RAID_TYPES.items() if kind == body.get("RAIDType")), None)
    if not level or machine.hardware.plan.virtual:
        refuse(400, "PropertyValueNotInList", "RAIDType must be one of the controller's SupportedRAIDTypes.")
    members = [each["@odata.id"].rpartition("/")[2] for each in body.get("Links", {}).get("Drives", [])]
    _fail_if_told()
    with machine.change():
        try:
            volume = storage.create_volume(machine, level, members, body.get("CapacityBytes"), body.get("Name", ""))
        except LabError as error:
            refuse(400, "PropertyValueIncorrect", str(error))
        storage.record_change(machine, "create", volume)
    return "", 201, {"Location": _path("Volumes", volume.id)}


@routes.get(f"{CONTROLLER}/Volumes/<volume_id>")
def read(identity: str, volume_id: str) -> Any:
    volume = _find(volume_id)
    return link(_path("Volumes", volume.id)) | {
        "Id": volume.id,
        "Name": volume.name,
        "RAIDType": RAID_TYPES[volume.level],
        "CapacityBytes": volume.size_bytes,
        "Links": {"Drives": [link(_path("Drives", name)) for name in volume.drives]},
    }


@routes.delete(f"{CONTROLLER}/Volumes/<volume_id>")
def delete(identity: str, volume_id: str) -> Any:
    machine = addressed()
    _fail_if_told()
    with machine.change():
        volume = _find(volume_id)
        storage.delete_volume(machine, volume)
        storage.record_change(machine, "delete", volume)
    return "", 204


def _fail_if_told() -> None:
    # The status is not a 5xx, after which sushy would try again.
    with addressed().change():
        failed = addressed().take_failure("volume")
    if failed:
        refuse(400, "GeneralError", "The controller could not change the volume (a fault set in the lab).")


def _path(*below: str) -> str:
    return "/".join([CONTROLLER.replace("<identity>", addressed().hardware.uuid), *below])


def _volumes() -> list[Volume]:
    return [each for each in addressed().state.volumes if not each.software]


def _find(volume_id: str) -> Volume:
    found = [each for each in _volumes() if each.id == volume_id]
    return found[0] if found else refuse(404, "ResourceNotFound", "There is no such volume.")
