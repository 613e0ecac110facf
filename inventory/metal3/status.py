"""A resource's status, as Cluster API Provider Metal3 and people read it."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from inventory.metal3.pursuit import Outcome
from inventory.metal3.resource import RUNNING_STATES, BareMetalHost, Inputs
from inventory.models import Host, HostState, Operation
from inventory.services.hosts import BMC_FAILED

Json = dict[str, Any]

_ERROR_TYPES = {
    "inspecting": "inspection error",
    "preparing": "preparation error",
    "provisioning": "provisioning error",
    "deprovisioning": "provisioning error",
    "provisioned": "provisioned registration error",
    "externally provisioned": "provisioned registration error",
}
_HISTORY = {"enroll": "register", "adopt": "register"} | {
    kind: kind for kind in ("inspect", "provision", "deprovision")
}
_AT_REST = ("available", "unmanaged", *RUNNING_STATES)


def moment(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def _said(values: Json) -> Json:
    return {key: value for key, value in values.items() if value not in (None, "", {}, [])}


def status_of(resource: BareMetalHost, inputs: Inputs, outcome: Outcome, hardware: Json | None) -> Json:
    """All of it but `lastUpdated`. `hardware` is what was known before, for a host that has none."""
    host, known, problem = outcome.host, resource.known_status, outcome.problem
    error_type = "power management error" if outcome.power_problem else _ERROR_TYPES.get(outcome.state)
    status = _said(
        {
            "operationalStatus": _operational(outcome),
            "errorType": problem and (error_type or "registration error"),
            "errorCount": int(bool(problem)),
            "provisioningFailCount": int(bool(problem) and outcome.state == "provisioning"),
            "poweredOn": host.power == "on" if host and host.power else known.get("poweredOn") is True,
            "hardware": metal3_hardware(host.hardware) if host and host.hardware else hardware,
            "conditions": _conditions(resource, outcome),
            "operationHistory": _history(host) if host else resource.status.get("operationHistory"),
            # For the way back to a baremetal-operator.
            "hardwareProfile": resource.status.get("hardwareProfile"),
            **_credentials(resource, inputs, host),
        }
    )
    return status | {"errorMessage": problem, "provisioning": _provisioning(resource, outcome)}


def _operational(outcome: Outcome) -> str:
    operation = outcome.host.operation if outcome.host else None
    if outcome.detached or outcome.problem:
        return "detached" if outcome.detached else "error"
    if operation and operation.note and not operation.started_at:
        return "delayed"
    return "discovered" if outcome.state == "unmanaged" else "OK"


def _provisioning(resource: BareMetalHost, outcome: Outcome) -> Json:
    host, deployed = outcome.host, outcome.link.deployed
    # Until the two have met, the status must go on saying what it said.
    ours = host and host.node_uuid and (outcome.link.seen.get("met") or not resource.known_node)
    node = str(host.node_uuid) if host and ours else "" if outcome.detached else resource.known_node
    prepared = {key: (resource.status.get("provisioning") or {}).get(key) for key in ("raid", "firmware")}
    found = _said(prepared) | {"state": outcome.state, "ID": node, "image": {"url": ""}}
    if outcome.state in ("provisioned", "deprovisioning"):
        found |= deployed or resource.known_deployment or {}
    return found | _said({"bootMode": host and host.boot_mode, "rootDeviceHints": resource.spec.get("rootDeviceHints")})


def _credentials(resource: BareMetalHost, inputs: Inputs, host: Host | None) -> Json:
    good = resource.status.get("goodCredentials")
    if not inputs.credentials or not host or host.bmc_password != inputs.credentials[1]:
        return {"goodCredentials": good, "triedCredentials": resource.status.get("triedCredentials")}
    secret = {"name": resource.bmc["credentialsName"], "namespace": resource.namespace}
    tried = {"credentials": secret, "credentialsVersion": inputs.credentials_version}
    verified = host.managed and host.state not in (HostState.NEW, HostState.DISCOVERED)
    works = verified and not host.bmc_edited and host.error_code != BMC_FAILED
    return {"triedCredentials": tried, "goodCredentials": tried if works else good}


def _history(host: Host) -> Json:
    begun = Operation.objects.filter(host=host, kind__in=_HISTORY).exclude(started_at=None)
    latest = begun.order_by("kind", "-started_at").distinct("kind").values_list("kind", "started_at", "finished_at")
    return {
        _HISTORY[kind]: _said({"start": start and moment(start), "end": end and moment(end)})
        for kind, start, end in latest
    }


def _conditions(resource: BareMetalHost, outcome: Outcome) -> list[Json]:
    host, state, problem = outcome.host, outcome.state, outcome.problem
    reason = "Detached" if outcome.detached else state.title().replace(" ", "")
    registered = bool(host and host.managed and host.ironic and host.state not in (HostState.NEW, HostState.DISCOVERED))
    silent = (
        f"Its Ironic, {host.ironic}, does not answer, so this status is the last known." if host and host.stale else ""
    )
    manageable = registered and not silent
    troubles = " ".join(each["detail"] for each in host.health_problems) if host else ""
    healthy = False if troubles else True if host and host.health and not silent else None
    waits_for = host.operation.note if host and host.operation else ""
    facts = [
        ("Manageable", manageable, "IronicUnreachable" if silent else reason, silent),
        ("AvailableForProvisioning", manageable and state == "available" and not problem, reason, problem),
        ("Provisioned", state in RUNNING_STATES, reason, ""),
        ("Ready", registered and state in _AT_REST and not problem, "Error" if problem else reason, problem),
        ("Progressing", state not in _AT_REST and not problem and not outcome.detached, reason, waits_for),
        ("Healthy", healthy, {True: "Healthy", False: "Unhealthy", None: "Unknown"}[healthy], troubles),
        (
            "SpecHonoured",
            not outcome.remarks,
            "NotActedOn" if outcome.remarks else "ActedOn",
            " ".join(outcome.remarks),
        ),
    ]
    earlier = {each.get("type"): each for each in resource.status.get("conditions") or []}
    conditions = []
    for kind, holds, why, message in facts:
        value = "Unknown" if holds is None else str(holds)
        since = earlier[kind].get("lastTransitionTime") if earlier.get(kind, {}).get("status") == value else None
        conditions.append(
            {"type": kind, "status": value, "reason": why, "message": message}
            | {"observedGeneration": resource.metadata.get("generation", 0)}
            | {"lastTransitionTime": since or moment(timezone.now())}
        )
    return conditions


def metal3_hardware(hardware: Json) -> Json:
    cpu = hardware["cpu"]
    vendor = {"manufacturer": hardware["manufacturer"], "productName": hardware["product"]}
    return _said(
        {
            "hostname": hardware["hostname"],
            "ramMebibytes": hardware["memory_mb"],
            "cpu": _said(
                {
                    "arch": cpu["architecture"],
                    "model": cpu["model"],
                    "count": cpu["count"],
                    "clockMegahertz": cpu["mhz"],
                }
            ),
            "firmware": _said({"bios": _said({"version": hardware["firmware_version"]})}),
            "systemVendor": _said(vendor | {"serialNumber": hardware["serial"]}),
            "nics": [listed for nic in hardware["nics"] if nic["mac"] for listed in _nic(nic)],
            "storage": [_disk(disk) for disk in hardware["disks"]],
        }
    )


def _nic(nic: Json) -> list[Json]:
    """Metal3 lists it once for each address."""
    lldp = _said({"switchSystemName": nic["switch"], "portID": nic["switch_port"]})
    speed = nic["speed_mbps"] and nic["speed_mbps"] // 1000
    facts = {"name": nic["name"], "mac": nic["mac"], "pxe": nic["boot"], "speedGbps": speed, "lldp": lldp}
    # Cluster API would publish a link-local address as one of the machine's.
    addresses = [each for each in (nic["ipv4"], nic["ipv6"]) if each and not each.lower().startswith("fe80:")]
    return [_said(facts | {"ip": address}) for address in addresses or [""]]


def _disk(disk: Json) -> Json:
    kind = "NVME" if "nvme" in (disk["name"] or "") else {True: "HDD", False: "SSD"}.get(disk["rotational"])
    facts = {key: disk[key] for key in ("name", "rotational", "vendor", "model", "wwn", "hctl")}
    names = [name for name in (disk["name"], disk["by_path"]) if name]
    return _said(
        facts | {"type": kind, "sizeBytes": disk["size_bytes"], "serialNumber": disk["serial"], "alternateNames": names}
    )
