"""These Redfish routes serve a machine's chassis, network adapter and memory modules."""

from typing import Any

import flask

from deploy.lab.bmc_request import addressed, collection, link, refuse
from deploy.lab.firmware import NIC
from deploy.lab.hardware import DIMM_GIB, MANUFACTURER

CHASSIS = "/redfish/v1/Chassis"
ADAPTERS = f"{CHASSIS}/<identity>/NetworkAdapters"
MEMORY = "/redfish/v1/Systems/<identity>/Memory"

routes = flask.Blueprint("parts", __name__)


@routes.get(CHASSIS)
def all_chassis() -> Any:
    return collection(CHASSIS, "Chassis", list(flask.g.systems))


@routes.get(f"{CHASSIS}/<identity>")
def chassis(identity: str) -> Any:
    return link(flask.request.path) | {
        "Id": identity,
        "Name": addressed().name,
        "ChassisType": "RackMount",
        "Manufacturer": MANUFACTURER,
        "NetworkAdapters": link(ADAPTERS.replace("<identity>", identity)),
        "Links": {"ComputerSystems": [link(f"/redfish/v1/Systems/{identity}")]},
    }


@routes.get(ADAPTERS)
def adapters(identity: str) -> Any:
    return collection(ADAPTERS.replace("<identity>", addressed().hardware.uuid), "NetworkAdapter", [NIC])


@routes.get(f"{ADAPTERS}/{NIC}")
def adapter(identity: str) -> Any:
    """Describe the adapter without a serial number, by which Ironic would name it differently on each machine."""
    return link(flask.request.path) | {
        "Id": NIC,
        "Name": "Network adapter",
        "Manufacturer": "Intel",
        "Model": "E810-XXV",
        "Controllers": [{"FirmwarePackageVersion": addressed().state.firmware[f"nic:{NIC}"]}],
    }


@routes.get(MEMORY)
def modules(identity: str) -> Any:
    return collection(MEMORY.replace("<identity>", identity), "Memory", list(_module_sizes()))


@routes.get(f"{MEMORY}/<name>")
def module(identity: str, name: str) -> Any:
    size = _module_sizes().get(name) or refuse(404, "ResourceNotFound", "There is no such memory module.")
    return link(flask.request.path) | {"Id": name, "Name": name, "CapacityMiB": size * 1024, "MemoryDeviceType": "DDR4"}


def _module_sizes() -> dict[str, int]:
    total = addressed().hardware.memory_gib(addressed().state.lost)
    return {f"DIMM{slot}": min(DIMM_GIB, total) for slot in range(max(total // DIMM_GIB, 1))}
