"""The demo fills an Ironyard with the lab's fleet, through its REST API alone."""

import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import requests

from deploy.lab.client import Lab
from deploy.lab.demo_fleet import (
    DemoHost,
    demo_allocation,
    demo_cluster,
    demo_hosts,
    demo_images,
    demo_ironics,
    demo_networks,
    demo_profiles,
    demo_rollout,
    demo_rules,
    demo_sites,
)
from deploy.lab.demo_vms import virtual_hosts
from deploy.lab.errors import LabError
from deploy.lab.loopback import direct_session

HOSTS_AT_ONCE = 4
GUESTS_AT_ONCE = 2
POLL_SECONDS = 0.5
OUTAGE_SECONDS = 60
OPEN_STATES = ("queued", "running", "waiting")
IN_THE_INBOX = 4
AILING_MACHINE = "fra-r2-03"
FOREIGN_NODES = ("qa-bench-1", "qa-bench-2")


class Stopped(Exception):
    pass


class Refused(LabError):
    def __init__(self, reply: requests.Response) -> None:
        request = reply.request
        super().__init__(f"{request.method} {request.path_url} answered {reply.status_code}: {reply.text[:500]}")
        self.status = reply.status_code


class Api:
    def __init__(self, url: str, token: str, stop: threading.Event) -> None:
        self._base = f"{url.rstrip('/')}/api/v1/"
        self._headers = {"Authorization": f"Bearer {token}"}
        self._stop = stop

    def pause(self, seconds: float = POLL_SECONDS) -> None:
        if self._stop.wait(seconds):
            raise Stopped

    def call(self, method: str, path: str, body: Any = None, key: str | None = None) -> Any:
        """Call the API, and retry for long enough to outlast a restart of the web process."""
        self.pause(0)
        headers = self._headers | ({"Idempotency-Key": key} if key else {})
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                with direct_session() as session:
                    reply = session.request(method, self._base + path, json=body, headers=headers, timeout=30)
            except requests.RequestException as error:
                if time.monotonic() > deadline:
                    raise LabError(f"Ironyard does not answer at {self._base}.") from error
            else:
                if reply.ok:
                    return reply.json()
                if reply.status_code != 503 or time.monotonic() > deadline:
                    raise Refused(reply)
            self.pause()

    def listing(self, collection: str, query: str = "") -> list[dict[str, Any]]:
        return self.call("GET", f"{collection}/?limit=1000&{query}")["results"]


class Progress:
    """This file records what the demo has done, since Ironyard cannot tell a removed record from one never created."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._facts: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}

    def get(self, key: str) -> Any:
        return self._facts.get(key)

    def set(self, key: str, value: Any = True) -> None:
        with self._lock:
            self._facts[key] = value
            draft = self._path.with_suffix(".new")
            draft.write_text(json.dumps(self._facts, indent=2))
            draft.replace(self._path)


def populate(lab: Lab, url: str, token: str, stop: threading.Event) -> None:
    """Create the demo's fleet, until it is complete or `stop` is set. A second call does only what is left."""
    api, progress = Api(url, token, stop), Progress(lab.directory / "demo.json")
    guests = virtual_hosts(lab)
    hosts = demo_hosts(lab) + guests
    with suppress(Stopped):
        _create_once(api, progress, "sites", demo_sites(lab))
        _create_once(api, progress, "ironics", demo_ironics(lab))
        _create_once(api, progress, "images", demo_images(lab))
        _create_once(api, progress, "profiles", demo_profiles(lab))
        _create_once(api, progress, "networks", demo_networks(lab))
        _create_once(api, progress, "hosts", [host.record for host in hosts])
        _create_once(api, progress, "discovery-rules", demo_rules(lab))
        _create_foreign_nodes(lab, progress)
        _stage_machines(lab, progress)
        if unfinished := [host for host in hosts if not progress.get(f"finished/{host.name}")]:
            _wait_for_first_contact(api)
        # A guest takes minutes, and must not hold up the simulated machines.
        with ThreadPoolExecutor(HOSTS_AT_ONCE) as pool, ThreadPoolExecutor(GUESTS_AT_ONCE) as slow_pool:
            drives = [
                (host, (slow_pool if host in guests else pool).submit(_drive, api, progress, host))
                for host in unfinished
            ]
            wait([drive for host, drive in drives if host.for_cluster])
            _form_cluster(api, progress, demo_cluster(lab))
            wait([drive for host, drive in drives if host.for_rollout])
            start_rollout(api, progress, [host for host in hosts if host.for_rollout])
        for _, drive in drives:
            drive.result()
        _allocate(api, progress)


def _allocate(api: Api, progress: Progress) -> None:
    if progress.get("allocation"):
        return
    try:
        api.call("POST", "allocations/", demo_allocation())
    except Refused as refusal:
        # A visitor has taken its hosts or its name.
        if refusal.status not in (400, 409):
            raise
    progress.set("allocation")


def _form_cluster(api: Api, progress: Progress, cluster: dict[str, Any]) -> None:
    if progress.get("cluster"):
        return
    try:
        api.call("POST", "clusters/", cluster, key="demo-cluster")
        api.call("POST", "operations/", {"kind": "provision_cluster", "cluster": cluster["name"]}, key="demo-cluster")
    except Refused as refusal:
        # A visitor has taken its hosts, its name or its image.
        if refusal.status not in (400, 409):
            raise
    progress.set("cluster")


def start_rollout(api: Api, progress: Progress, hosts: list[DemoHost]) -> None:
    """Start the demo's rollout once, on those of the hosts that no visitor has touched."""
    if progress.get("rollout"):
        return
    ids = [progress.get(f"hosts/{host.name}") for host in hosts if _is_as_left(api, progress, host)]
    try:
        api.call("POST", "rollouts/", demo_rollout(ids), key="demo-rollout")
    except Refused as refusal:
        # A visitor has taken all of its hosts.
        if refusal.status not in (400, 409):
            raise
    progress.set("rollout")


def _is_as_left(api: Api, progress: Progress, host: DemoHost) -> bool:
    """Return whether the host has had all of the demo's operations, and nothing from a visitor."""
    if progress.get(f"sent/{host.name}") != len(host.operations):
        return False
    try:
        host_id = progress.get(f"hosts/{host.name}")
        return not _visitor_has_touched(api, host, host_id, len(host.operations), protected=host.protect)
    except Refused as refusal:
        if refusal.status != 404:
            raise
        return False


def _create_once(api: Api, progress: Progress, collection: str, records: list[dict[str, Any]]) -> None:
    existing = {record["name"]: record for record in api.listing(collection)}
    for record in records:
        key = f"{collection}/{record['name']}"
        if not progress.get(key):
            created = existing.get(record["name"]) or api.call("POST", f"{collection}/", record)
            progress.set(key, created["id"] if collection == "hosts" else True)


def _create_foreign_nodes(lab: Lab, progress: Progress) -> None:
    """Create nodes as another client of Ironic would, so that Ironyard has some to watch."""
    ironic = [each for each in lab.ironics.values() if not (each.standby_for or each.real_agent)][-1]
    for name in FOREIGN_NODES:
        if progress.get(f"foreign/{name}"):
            continue
        node = {
            "uuid": str(uuid.uuid5(uuid.NAMESPACE_DNS, name)),
            "name": name,
            "driver": "fake-hardware",
            "deploy_interface": "fake",
            "description": "Created in Ironic by another team",
        }
        reply = ironic.request("POST", "nodes", node)
        if not reply.ok and reply.status_code != 409:
            raise Refused(reply)
        ironic.request("PUT", f"nodes/{name}/states/provision", {"target": "manage"})
        progress.set(f"foreign/{name}")


def _stage_machines(lab: Lab, progress: Progress) -> None:
    """Boot a few machines for the inbox, one of them from a disc, and make one unhealthy and one outdated."""
    if progress.get("staged"):
        return
    unknown = [machine for machine in lab.machines.values() if machine.unknown]
    # One of each model first, since a rule gives only the storage servers a credential.
    first_of_model = {machine.hardware.model.name: machine for machine in reversed(unknown)}
    unknown.sort(key=lambda machine: machine not in first_of_model.values())
    for ironic in [each for each in lab.ironics.values() if each.discovery and not each.real_agent][:1]:
        for number, machine in enumerate(unknown[:IN_THE_INBOX]):
            machine.boot_agent(ironic.name, iso=number == 0)
    if AILING_MACHINE in lab.machines:
        lab.machines[AILING_MACHINE].set_health("Warning")
    for machine in (lab.machines[host.name] for host in demo_hosts(lab) if host.outdated):
        machine.set_firmware("bios", "2.1.0")
        machine.set_bios(ProcVirtualization="Disabled")
    progress.set("staged")


def _wait_for_first_contact(api: Api) -> None:
    """Wait until every Ironic has been polled, since routing needs to know their drivers."""
    while any(ironic["status"] == "unknown" for ironic in api.listing("ironics")):
        api.pause()


def _drive(api: Api, progress: Progress, host: DemoHost) -> None:
    host_id = progress.get(f"hosts/{host.name}")
    try:
        if _run_operations(api, progress, host, host_id) and host.protect:
            api.call("PATCH", f"hosts/{host_id}/", {"protected": True})
    except Refused as refusal:
        # A visitor has forgotten the host, or got to it first.
        if refusal.status not in (404, 409):
            raise
    progress.set(f"finished/{host.name}")


def _run_operations(api: Api, progress: Progress, host: DemoHost, host_id: str) -> bool:
    sent = progress.get(f"sent/{host.name}") or 0
    # The last one sent is sent again: its key makes that harmless, and it may never have arrived.
    for number in range(max(sent, 1), len(host.operations) + 1):
        if _visitor_has_touched(api, host, host_id, own_operations=sent):
            return False
        sent = number
        progress.set(f"sent/{host.name}", sent)
        kind, params = host.operations[number - 1]
        request = {"kind": kind, "host": host_id, "params": params}
        operation = api.call("POST", "operations/", request, key=f"demo-{host_id}-{number}-{kind}")
        while operation["state"] in OPEN_STATES:
            api.pause()
            operation = api.call("GET", f"operations/{operation['id']}/")
        if operation["state"] != "succeeded":
            return False
    return True


def _visitor_has_touched(api: Api, host: DemoHost, host_id: str, own_operations: int, protected: bool = False) -> bool:
    current = api.call("GET", f"hosts/{host_id}/")
    # Neither of these is read back as it was sent.
    sent = {key: value for key, value in host.record.items() if key not in ("bmc_password", "interfaces")}
    if current["protected"] != protected or any(current[key] != value for key, value in sent.items()):
        return True
    history = [each for each in api.listing("operations", f"host={host_id}") if each["host"] == host_id]
    return len(history) > own_operations
