"""Readings of hosts, and the firmware resources of a BareMetalHost on a real API server."""

from inventory.models import Ironic
from inventory.services.hosts.readings import Found, store_reading
from tests.support.builders.records import DRIVERS

KINDS = {
    "hostfirmwaresettings": "HostFirmwareSettings",
    "hostfirmwarecomponents": "HostFirmwareComponents",
    "hostupdatepolicies": "HostUpdatePolicy",
}
REGISTRY = {
    "LogicalProc": {"attribute_type": "Enumeration", "allowable_values": ["Enabled", "Disabled"], "read_only": False},
    "Delay": {"attribute_type": "Integer", "lower_bound": 60, "upper_bound": 600, "reset_required": True},
    "Model": {"attribute_type": "String", "read_only": True, "min_length": None},
}
BIOS = {"LogicalProc": "Enabled", "Delay": "60", "Model": "R1"}


def read(host, raid=None, version="1.0", **settings):
    """Store a reading, and have the host's Ironic offer what changing it needs."""
    interfaces = {"bios": ["redfish"], "firmware": ["redfish"], "raid": ["redfish", "agent"]}
    Ironic.objects.update(api_version="1.109", drivers={"redfish": DRIVERS["redfish"] | interfaces})
    versions = {"current_version": version, "initial_version": "1.0", "last_version_flashed": None}
    return store_reading(host, Found({"bios": versions, "bmc": versions}, BIOS | settings, REGISTRY, raid))


def update(component, version):
    return {"component": component, "url": f"http://127.0.0.1/{component}-{version}"}


def path(kube, plural, name=""):
    return f"/apis/metal3.io/v1alpha1/namespaces/{kube.namespace}/{plural}/{name}".rstrip("/")


def create(kube, plural, name, spec):
    document = {"apiVersion": "metal3.io/v1alpha1", "kind": KINDS[plural], "metadata": {"name": name}, "spec": spec}
    return kube.create(path(kube, plural), document)


def conditions(document):
    return {each["type"]: each["status"] for each in document["status"]["conditions"]}
