"""Reads a machine's hardware from its BMC, with GETs alone, in the form of Ironic's inventory."""

from typing import Any

from workflows.bmc.client import ROOT, BmcClient
from workflows.bmc.errors import BmcRefused, Unsupported
from workflows.bmc.transport import Json


class HardwareReader(BmcClient):
    def read(self) -> tuple[Json, bool]:
        """Return the inventory, and whether the machine is on. What the BMC does not offer is left empty."""
        system = self._system()
        processors = [each for each in self._parts(system, "Processors") if each.get("ProcessorType") in (None, "CPU")]
        threads = [_number(each.get("TotalThreads")) for each in processors]
        modules = [_number(each.get("CapacityMiB")) for each in self._parts(system, "Memory")]
        summary = _object(system.get("ProcessorSummary"))
        memory = _number(_object(system.get("MemorySummary")).get("TotalSystemMemoryGiB")) * 1024
        inventory = {
            "system_vendor": {
                "manufacturer": system.get("Manufacturer"),
                "product_name": system.get("Model"),
                "serial_number": system.get("SerialNumber"),
                "system_uuid": system.get("UUID"),
                "firmware": {"version": system.get("BiosVersion")},
            },
            "cpu": {
                "model_name": processors[0].get("Model") if processors else summary.get("Model"),
                "count": sum(threads) if threads and all(threads) else summary.get("LogicalProcessorCount"),
            },
            "memory": {"physical_mb": memory or sum(modules)},
            "disks": [_disk(drive) for drive in self._drives(system)],
            "interfaces": [_nic(nic) for nic in self._parts(system, "EthernetInterfaces")],
        }
        return {"inventory": inventory}, system.get("PowerState") == "On"

    def _system(self) -> Json:
        if path := self._transport.bmc.system_path:
            return self._transport.get(path).body
        systems = self._parts({"Systems": self._root.get("Systems") or {"@odata.id": f"{ROOT}/Systems"}}, "Systems")
        if len(systems) != 1:
            raise Unsupported(f"{self.name} has {len(systems)} systems. Add the system's path to its address.")
        return systems[0]

    def _parts(self, owner: Json, collection: str) -> list[Json]:
        """Return the parts that are fitted. A listing that cannot be read whole is an error, and never a loss."""
        link = _object(owner.get(collection)).get("@odata.id")
        try:
            members = list(self._members(link)) if isinstance(link, str) else []
        except BmcRefused as error:
            if error.status not in (404, 405, 501):
                raise
            return []
        if missing := [path for path, body in members if body is None]:
            raise BmcRefused(f"{self.name} lists {missing[0][:200]}, and then does not find it.")
        return [body for _, body in members if body and _is_fitted(body)]

    def _drives(self, system: Json) -> list[Json]:
        links = (each for storage in self._parts(system, "Storage") for each in _objects(storage.get("Drives")))
        paths = dict.fromkeys(link["@odata.id"] for link in links if isinstance(link.get("@odata.id"), str))
        drives = [self._transport.get(path).body for path in paths] or [
            device for each in self._parts(system, "SimpleStorage") for device in _objects(each.get("Devices"))
        ]
        return list(filter(_is_fitted, drives))


def _disk(drive: Json) -> Json:
    keys = {"name": "Name", "size": "CapacityBytes", "model": "Model", "vendor": "Manufacturer"}
    return {
        ours: drive.get(key) for ours, key in (keys | {"serial": "SerialNumber", "media_type": "MediaType"}).items()
    }


def _nic(nic: Json) -> Json:
    # Bonding changes the address in use.
    mac = nic.get("PermanentMACAddress") or nic.get("MACAddress")
    return {"name": nic.get("Id"), "mac_address": mac, "speed_mbps": nic.get("SpeedMbps")}


def _is_fitted(part: Json) -> bool:
    return _object(part.get("Status")).get("State") != "Absent"


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _number(value: Any) -> float:
    return value if isinstance(value, int | float) else 0
