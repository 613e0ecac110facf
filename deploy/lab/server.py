"""The lab process: puts the parts together, runs them, and stops them."""

import fcntl
import logging
import os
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

import flask
from werkzeug.serving import make_server

from deploy.lab import loopback
from deploy.lab.agent import run_agents
from deploy.lab.agent_api import agent_routes
from deploy.lab.bmc import bmc_application
from deploy.lab.certificates import ensure_certificates
from deploy.lab.control import control_routes
from deploy.lab.errors import LabError
from deploy.lab.files import file_routes
from deploy.lab.hardware import Hardware
from deploy.lab.ironic_process import START_SECONDS, STOP_SECONDS, IronicProcess
from deploy.lab.journal import Journal
from deploy.lab.keystone import keystone_routes
from deploy.lab.machine import Machine
from deploy.lab.manifest import Manifest
from deploy.lab.network_boot import find_boot_offer
from deploy.lab.plan import LabPlan


def run_lab(directory: Path, plan: LabPlan, until_stdin_closes: bool, on_ready: Callable[[], None]) -> None:
    """Run until SIGTERM, SIGHUP or Ctrl-C."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(name)s: %(message)s")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    loopback.confine_process()
    stopping = _stop_requests(until_stdin_closes)
    # A lab whose parent was killed a moment ago may still be stopping.
    with _sole_use_of(directory, patience=STOP_SECONDS + 4 if until_stdin_closes else 0):
        manifest = Manifest.prepare(directory, plan)
        ensure_certificates(manifest.certificates)
        ironics = {name: IronicProcess(manifest, name) for name in manifest.ironics}
        ready = threading.Event()
        try:
            for ironic in ironics.values():
                ironic.launch()
            _serve_machines(manifest, ironics, ready)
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
def _sole_use_of(directory: Path, patience: float) -> Iterator[None]:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (directory / "lab.lock").open("w")
    except OSError as error:
        raise LabError(f"The lab cannot use {directory}: {error.strerror}.") from error
    deadline = time.monotonic() + patience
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


def _serve_machines(manifest: Manifest, ironics: dict[str, IronicProcess], ready: threading.Event) -> None:
    journal = Journal(manifest.directory)
    machines = {
        name: Machine(Hardware(plan), journal, manifest.pace, partial(find_boot_offer, manifest))
        for name, plan in manifest.machines.items()
    }

    bmcs = bmc_application(machines.values(), manifest.directory / "bmc")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(manifest.certificates / "bmc.crt", manifest.certificates / "bmc.key")
    for host in [loopback.IPV4, loopback.IPV6] if manifest.ipv6 else [loopback.IPV4]:
        _serve(bmcs, host, manifest.ports["bmc"])
        _serve(bmcs, host, manifest.ports["bmc-tls"], tls)

    services = flask.Flask(__name__)
    services.register_blueprint(file_routes(manifest))
    services.register_blueprint(agent_routes(machines))
    services.register_blueprint(keystone_routes(manifest))
    services.register_blueprint(control_routes(manifest, ironics, machines, ready))
    _serve(services, loopback.IPV4, manifest.ports["services"])

    for machine in machines.values():
        threading.Thread(target=run_agents, args=(machine, ironics, manifest.services_url), daemon=True).start()


def _serve(app: flask.Flask, host: str, port: int, tls: ssl.SSLContext | None = None) -> None:
    with loopback.listen(host, port) as listener:
        server = make_server(host, port, app, threaded=True, ssl_context=tls, fd=listener.fileno())
    threading.Thread(target=server.serve_forever, daemon=True).start()
