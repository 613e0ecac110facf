"""The lab's process puts the parts together, runs them, and stops them."""

import fcntl
import logging
import os
import resource
import signal
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from wsgiref.types import WSGIApplication

import flask
from werkzeug.serving import make_server

from deploy.lab import loopback, oldest_release
from deploy.lab.agent import run_agents
from deploy.lab.agent_api import agent_routes
from deploy.lab.bmc import bmc_application, bmc_of
from deploy.lab.certificates import ensure_certificates
from deploy.lab.control import control_routes
from deploy.lab.delays import Delays
from deploy.lab.errors import LabError
from deploy.lab.files import file_routes
from deploy.lab.flashing import resume_flashes
from deploy.lab.hardware import Hardware
from deploy.lab.ipmi_bmc import serve_ipmi
from deploy.lab.ironic_process import START_SECONDS, STOP_SECONDS, IronicProcess
from deploy.lab.journal import Journal
from deploy.lab.keystone import keystone_routes
from deploy.lab.links import Links
from deploy.lab.machine import Machine
from deploy.lab.manifest import Manifest
from deploy.lab.mariadb_programs import require_mariadb
from deploy.lab.network_boot import find_boot_offer
from deploy.lab.plan import LabPlan
from deploy.lab.split_ironic import ironic_process
from deploy.lab.vm.machine import VirtualMachine
from deploy.lab.vm.preparation import prepare_guests
from deploy.lab.vm.switch import Switch


def run_lab(directory: Path, plan: LabPlan, until_stdin_closes: bool, on_ready: Callable[[], None]) -> None:
    """Run until SIGTERM, SIGHUP or Ctrl-C."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    # This comes first: a build may need a proxy, and a lab must gain no guests that it cannot run.
    prepare_guests(directory, plan)
    oldest_release.prepare(directory, plan.ironics)
    if any(ironic.conductors for ironic in plan.ironics):
        require_mariadb()
    loopback.confine_process()
    # Each BMC listens on up to four sockets.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    stopping = _stop_requests(until_stdin_closes)
    # A lab whose parent was killed a moment ago may still be stopping.
    with _sole_use_of(directory, timeout=STOP_SECONDS + 4 if until_stdin_closes else 0):
        manifest = Manifest.prepare(directory, plan)
        ensure_certificates(manifest.certificates)
        ironics = {name: ironic_process(manifest, name) for name in manifest.ironics}
        ready = threading.Event()
        try:
            for ironic in ironics.values():
                ironic.launch()
            serve_machines(manifest, ironics, ready, plan.delays)
            deadline = time.monotonic() + START_SECONDS
            while not stopping.wait(0.1):
                if ready.is_set():
                    continue
                if late := [name for name, ironic in list(ironics.items()) if not ironic.poll_ready()]:
                    if time.monotonic() > deadline:
                        raise LabError(f"{', '.join(late)} did not answer within {START_SECONDS} s.")
                else:
                    ready.set()
                    on_ready()
        finally:
            with ThreadPoolExecutor(len(ironics) or 1) as pool:
                list(pool.map(IronicProcess.retire, list(ironics.values())))


def _stop_requests(until_stdin_closes: bool) -> threading.Event:
    stopping = threading.Event()

    def stop_at_end_of_input() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # From a thread, because the handler may interrupt the main thread while that holds the event's lock.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
    if until_stdin_closes:
        threading.Thread(target=stop_at_end_of_input, daemon=True).start()
    return stopping


@contextmanager
def _sole_use_of(directory: Path, timeout: float) -> Iterator[None]:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lab.lock").open("w")
    except OSError as error:
        raise LabError(f"The lab cannot use {directory}: {error.strerror}.") from error
    deadline = time.monotonic() + timeout
    with lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise LabError(f"A lab is already running in {directory}.") from None
                time.sleep(0.1)
        yield


def serve_machines(
    manifest: Manifest, ironics: dict[str, IronicProcess], ready: threading.Event, delays: Delays
) -> None:
    """Serve the machines, their BMCs and the lab's services until the process ends. Call this once in a process."""
    journal, switch = Journal(manifest.directory), Switch()
    machines = {
        name: VirtualMachine(manifest, name, journal, switch)
        if plan.virtual
        else Machine(Hardware(plan), journal, manifest.pace, partial(find_boot_offer, manifest))
        for name, plan in manifest.machines.items()
    }

    serve_ipmi(machines, manifest.ipmi_ports, delays)
    _serve_redfish(manifest, {name: each for name, each in machines.items() if not each.hardware.plan.ipmi}, delays)

    links = Links(delays)
    for site, port in manifest.link_ports.items():
        links.serve(site, port)

    services = flask.Flask(__name__)
    services.register_blueprint(file_routes(manifest))
    services.register_blueprint(agent_routes(manifest, machines))
    services.register_blueprint(keystone_routes(manifest))
    services.register_blueprint(control_routes(manifest, ironics, machines, links, ready))
    _serve(services, loopback.IPV4, manifest.ports["services"])

    for machine in machines.values():
        resume_flashes(machine)
        if isinstance(machine, VirtualMachine):
            machine.resume()
        else:
            threading.Thread(target=run_agents, args=(machine, ironics, manifest.services_url), daemon=True).start()


def _serve_redfish(manifest: Manifest, machines: dict[str, Machine], delays: Delays) -> None:
    app = bmc_application(machines, manifest.directory / "bmc")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(manifest.certificates / "bmc.crt", manifest.certificates / "bmc.key")
    for listener, port in manifest.ports.items():
        kind, _, machine = listener.partition("/")
        if kind in ("bmc", "bmc-tls"):
            for host in [loopback.IPV4, loopback.IPV6] if manifest.ipv6 else [loopback.IPV4]:
                _serve(bmc_of(machine or None, app, delays), host, port, tls if kind == "bmc-tls" else None)


def _serve(app: WSGIApplication, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
    with loopback.listen(host, port) as listener:
        server = make_server(host, port, app, threaded=True, ssl_context=tls, fd=listener.fileno())
    # Nothing shuts a server down, so it need not wake up to check.
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 3600}, daemon=True).start()
