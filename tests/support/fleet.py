"""Ironyard's worker inside the test process, on the real Temporal, PostgreSQL and lab."""

import asyncio
import threading
import uuid

import pytest
from temporalio.client import Client

from inventory.models import Host, Ironic, Operation, Site
from inventory.policy.access import SYSTEM
from inventory.services import images, sites
from inventory.services.hosts import host_records
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests
from inventory.services.operations.cancel import cancel_operation
from inventory.services.operations.confirm import confirm_operation
from tests.support.seeding import seed
from tests.support.waiting import wait_for
from workflows import worker


class WorkerThread:
    def __init__(self, timings):
        self._timings, self._thread = timings, None

    def start(self):
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as loop:
            loop.run(worker.work(self._stop, self._timings))

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop.set)
            self._thread.join(60)


class Fleet:
    """Acts through the services, as the API does. Tests take the truth from `log` and `node`."""

    def __init__(self, lab, machines, temporal, timings):
        self.lab, self.machines, self.log = lab, machines, machines.log
        self.worker = WorkerThread(timings)
        self._temporal = temporal
        self._machine_of = {}

    def site(self, name):
        return Site.objects.filter(name=name).first() or sites.create_site(SYSTEM, {"name": name})

    def ironic(self, name="ams-1", *, status="up", **fields):
        """Register one of the lab's Ironics, once, and wait until it has that status."""
        if not Ironic.objects.filter(name=name).exists():
            real = self.lab.ironics[name]
            known = {key: getattr(real, key) for key in ("url", "auth", "username", "password", "ca_certificate")}
            data = {"name": name, "site": self.site(real.site).name, "poll_seconds": 1, **known}
            data |= {"keystone_url": real.keystone_url, "driver_info": real.driver_info}
            ironic_records.create_ironic(SYSTEM, data | fields)
        return self.wait_for_status(name, status)

    def wait_for_status(self, name, *statuses):
        found = Ironic.objects.filter(name=name, status__in=statuses)
        return wait_for(lambda: found.exists() and found.first(), f"{name} to be {statuses}")

    def image(self, name="debian-12", **fields):
        real = self.lab.images[name]
        data = {"name": name, "url": real.url, "checksum": real.checksum, "format": real.format} | fields
        return (images.visible_images(SYSTEM).filter(name=name).first() or images.create_image(SYSTEM, data)).name

    def host(self, site="ams", *, ipmi=False, **fields):
        machine = self.machines.take(site if self.machines.has_left(site, ipmi=ipmi) else "fra", ipmi=ipmi)
        data = {"name": machine.name, "site": self.site(site).name, "bmc_address": machine.bmc_address}
        data |= {key: getattr(machine, key) for key in ("bmc_username", "bmc_password", "boot_mac")}
        fields = {key: value(machine) if callable(value) else value for key, value in fields.items()}
        host = host_records.create_host(SYSTEM, data | fields)
        self._machine_of[host.pk] = machine
        return host

    def hosts_in(self, state, count, site="ams", *, media=None, ironic=None, ipmi=False, **fields):
        """Provisioned ones run a system that something else installed, with `media` inserted if given."""
        if not Ironic.objects.filter(site__name=site).exists():
            self.ironic(f"{site}-1")
        self.image()
        made = [self.host(site, ipmi=ipmi, **fields) for _ in range(count)]
        for host in made if state == "provisioned" else ():
            self.machine(host).install(media=media)
        if state != "new":
            owners = Ironic.objects.filter(name=ironic) if ironic else Ironic.objects.filter(site__name=site)
            owner = owners.order_by("-accepts_hosts", "pk").first()
            # With another BMC address, Ironic may also write boot files, which a copy of its rows would lack.
            ordinary = not (ipmi or {"name", "bmc_address"} & fields.keys() or any(map(callable, fields.values())))
            seed(made, owner, state, self.lab.ironics[owner.name], repr((media, fields)) if ordinary else None)
        return [self.fresh(host) for host in made]

    def running(self, count, *, protected=True, **fields):
        return self.hosts_in("provisioned", count, protected=protected, **fields)

    def host_in(self, state, site="ams", **fields):
        return self.hosts_in(state, 1, site, **fields)[0]

    def machine(self, host):
        return self._machine_of[host.pk]

    def fresh(self, host):
        return Host.objects.get(pk=host.pk)

    def edit(self, host, **fields):
        return host_records.edit_host(SYSTEM, host.pk, fields)

    def request(self, kind, subject, **params):
        target = {"ironic": subject.name} if isinstance(subject, Ironic) else {"host": str(subject.pk)}
        return operation_requests.request_operation(SYSTEM, {"kind": kind, "params": params, **target})

    def run(self, kind, subject, *, ends="succeeded", **params):
        return self.finish(self.request(kind, subject, **params), ends)

    def finish(self, operation, ends="succeeded", timeout=120):
        __tracebackhide__ = True
        ended = Operation.objects.filter(pk=operation.pk).exclude(state__in=["queued", "running"])
        try:
            operation = wait_for(lambda: ended.exists() and ended.first(), f"{operation} to end", timeout, hurry=False)
            assert ends in (None, operation.state), f"{operation} is {operation.state}"
        except AssertionError as error:
            operation.refresh_from_db()
            error.add_note(f"{operation.note} {operation.error_code} {operation.error_detail}")
            error.add_note(str(list(operation.steps.values_list("name", "state", "attempts", "detail", "error"))))
            raise
        return operation

    def cancel(self, operation):
        return cancel_operation(SYSTEM, operation.pk)

    def confirm(self, operation):
        return confirm_operation(SYSTEM, operation.pk)

    def pair(self, **fields):
        """ams-1, and ams-2 as its standby."""
        standby = self.ironic("ams-2", accepts_hosts=False)
        self.ironic("ams-1")
        return ironic_records.edit_ironic(SYSTEM, "ams-1", {"standby": "ams-2", **fields}), standby

    def node(self, host, ironic=None):
        """As the real Ironic shows it, or None."""
        host = Host.objects.filter(pk=host.pk).first() or host
        reply = self.lab.ironics[ironic or host.ironic.name].request("GET", f"nodes/{host.node_uuid}")
        assert reply.status_code in (200, 404), reply.text
        return reply.json() if reply.ok else None

    def nodes(self, ironic="ams-1"):
        return self.lab.ironics[ironic].request("GET", "nodes?detail=true").json()["nodes"]

    def temporal(self, use):
        """Call `use(client)` and await its result."""

        async def call():
            return await use(await Client.connect(self._temporal.address))

        return asyncio.run(call())


@pytest.fixture
def fleet(transactional_db, settings, lab, machines, temporal, timings):
    temporal.start()
    settings.TEMPORAL_ADDRESS = temporal.address
    # No test's worker may pick up what an earlier test left unfinished.
    settings.TEMPORAL_TASK_QUEUE = f"test-{uuid.uuid4()}"
    running = Fleet(lab, machines, temporal, timings)
    running.worker.start()
    yield running
    for name, status in lab.status()["ironics"].items():
        if status["status"] == "frozen":
            lab.ironics[name].thaw()
    running.worker.stop()
