"""A resource's status, as Cluster API Provider Metal3 and people read it."""

from datetime import datetime
from typing import Any

from django.utils import timezone

from inventory.metal3.conditions import conditions_of
from inventory.metal3.context import ReconcileOutcome
from inventory.metal3.hardware_details import mapping, without_empty
from inventory.metal3.prior_status import known_status
from inventory.metal3.resource import BUSY_STATES, RUNNING_STATES, BareMetalHost, Inputs, same_deployment
from inventory.models import Host, HostState, Operation
from inventory.policy.actions import ACTIONS, kinds_where
from inventory.services.hosts.host_records import BMC_FAILED

Json = dict[str, Any]

_ERROR_TYPES = {
    "inspecting": "inspection error",
    "preparing": "preparation error",
    "provisioning": "provisioning error",
    "deprovisioning": "provisioning error",
    "provisioned": "provisioned registration error",
    "externally provisioned": "provisioned registration error",
}


def format_time(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def status_of(
    resource: BareMetalHost,
    inputs: Inputs,
    outcome: ReconcileOutcome,
    hardware: Json | None,
    earlier: Json | None = None,
) -> Json:
    """Build the resource's status, without `lastUpdated`.

    Fields that Ironyard does not manage stay as they are in `earlier`, which is by default the present status.
    """
    host, problem = outcome.host, outcome.problem
    # The record of the RAID may have come from an annotation, so a status that is built without that leaves it out.
    raid = outcome.link.seen.applied_raid if earlier is None else None
    earlier = resource.whole_status if earlier is None else earlier
    error_type = "power management error" if outcome.power_problem else _ERROR_TYPES.get(outcome.state)
    error_type = "servicing error" if outcome.servicing_problem else error_type
    status = without_empty(
        earlier
        | {
            "lastUpdated": None,
            "operationalStatus": _operational(outcome),
            "errorType": problem and (error_type or "registration error"),
            "errorCount": int(bool(problem)),
            "provisioningFailCount": int(bool(problem) and outcome.state == "provisioning"),
            "poweredOn": host.power == "on" if host and host.power else earlier.get("poweredOn") is True,
            "hardware": hardware,
            "conditions": conditions_of(resource, outcome, earlier, format_time(timezone.now())),
            "operationHistory": _history(host, earlier),
            **_credentials(resource, inputs, host),
        }
    )
    provisioning = _provisioning(resource, outcome, mapping(earlier.get("provisioning")))
    if raid:
        provisioning["raid"] = raid
    elif raid is not None:
        provisioning.pop("raid", None)
    return status | {"errorMessage": problem, "provisioning": provisioning}


def _operational(outcome: ReconcileOutcome) -> str:
    operation = outcome.host.operation if outcome.host else None
    if outcome.detached or outcome.problem:
        return "detached" if outcome.detached else "error"
    if operation and operation.note and not operation.started_at:
        return "delayed"
    if outcome.servicing:
        return "servicing"
    return "discovered" if outcome.state == "unmanaged" else "OK"


def _provisioning(resource: BareMetalHost, outcome: ReconcileOutcome, earlier: Json) -> Json:
    host, link, known = outcome.host, outcome.link, known_status(outcome.link, resource)
    found = {key: value for key, value in earlier.items() if key != "customDeploy" and value is not None}
    found |= {"state": outcome.state, "ID": _node(resource, outcome), "image": {"url": ""}}
    # The status says how the system was deployed, whatever the spec has come to say since.
    still_runs = outcome.state in RUNNING_STATES and resource.known.state in RUNNING_STATES
    if outcome.state in ("provisioned", "deprovisioning"):
        unchanged = still_runs and same_deployment(link.deployed, known.deployment)
        found |= (known.deployment if unchanged else link.deployed or known.deployment) or {}
    elif outcome.state == known.state and not link.seen.first_sync_done:
        found |= known.deployment or {}
    if host and host.boot_mode and not (still_runs and "bootMode" in found and resource.spec.get("bootMode")):
        found["bootMode"] = host.boot_mode
    if hints := resource.spec.get("rootDeviceHints"):
        found["rootDeviceHints"] = hints
    elif host and resource.has_bmc and not host.root_device:
        found["rootDeviceHints"] = resource.default_root_device
    return found


def _node(resource: BareMetalHost, outcome: ReconcileOutcome) -> str:
    host, seen, known = outcome.host, outcome.link.seen, known_status(outcome.link, resource)
    ours = str(host.node_uuid) if host and host.node_uuid else ""
    if seen.first_sync_done:
        return ours or ("" if outcome.detached else known.node)
    # Until the first sync, the status must go on saying what it said. An ID would vouch for the running system.
    would_vouch = known.state in (*RUNNING_STATES, *BUSY_STATES) and not seen.status_trusted
    return known.node or ("" if would_vouch else ours)


def _credentials(resource: BareMetalHost, inputs: Inputs, host: Host | None) -> Json:
    if not inputs.credentials or not host or host.bmc_password != inputs.credentials[1]:
        return {}
    secret = {"name": resource.bmc["credentialsName"], "namespace": resource.namespace}
    tried = {"credentials": secret, "credentialsVersion": inputs.credentials_version}
    verified = host.managed and host.state not in (HostState.NEW, HostState.DISCOVERED)
    works = verified and not host.bmc_edited and host.error_code != BMC_FAILED
    return {"triedCredentials": tried} | ({"goodCredentials": tried} if works else {})


def _history(host: Host | None, earlier: Json) -> Json:
    """Build `operationHistory`. An entry stands until Ironyard repeats it, and an adoption is no new registration."""
    history = dict(mapping(earlier.get("operationHistory")))
    if host is None:
        return history
    kinds = kinds_where(lambda action: action.metal3_history)
    begun = Operation.objects.filter(host=host, kind__in=kinds).exclude(started_at=None)
    latest = begun.order_by("kind", "-started_at").distinct("kind").values_list("kind", "started_at", "finished_at")
    for kind, start, end in latest:
        before = mapping(history.get(name := ACTIONS[kind].metal3_history))
        registered = ACTIONS[kind].adopts and before.get("end")
        if start and not registered and format_time(start) >= str(before.get("start") or ""):
            history[name] = without_empty({"start": format_time(start), "end": end and format_time(end)})
    return history
