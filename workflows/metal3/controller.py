"""The controller of one management cluster: it finds out which resources are due, and has threads reconcile them."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django.db import InterfaceError, OperationalError
from django.db.models import Q
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from inventory import events
from inventory.connections import borrowed_connection, release_connection
from inventory.errors import IronyardError
from inventory.locks import Lock
from inventory.metal3.links import offer_discovered
from inventory.models import Event, Ironic, ManagementCluster, ManagementStatus
from inventory.pause import is_paused
from inventory.services.management import record_status
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.kubernetes.keeper import Keeper
from workflows.kubernetes.watching import Follower
from workflows.metal3 import paths, secrets
from workflows.metal3.reconciler import Reconciler
from workflows.metal3.work_queue import WorkQueue

logger = logging.getLogger(__name__)

THREADS = 4
TICK_SECONDS = 0.25
LOOK_AROUND_SECONDS = 5
RESYNC_SECONDS = 600
RETRY_SECONDS = 5
OPERATOR_LEASE = "baremetal-operator"


def controllers() -> Keeper:
    return Keeper(Lock.CONTROLLER, _editions, _run)


def _editions() -> dict[int, object]:
    editions: dict[int, object] = dict(ManagementCluster.objects.values_list("pk", "edition"))
    return {} if editions and is_paused() else editions


def _run(management_id: int, stopping: threading.Event) -> None:
    if not (management := ManagementCluster.objects.select_related("default_site").filter(pk=management_id).first()):
        return
    try:
        kube = Kube(None if management.in_cluster else management.kubeconfig)
    except (KubernetesError, IronyardError) as error:
        record_status(management, ManagementStatus.DOWN, str(error))
        return
    Controller(management, kube).run(stopping)


class Controller:
    def __init__(self, management: ManagementCluster, kube: Kube) -> None:
        self._management, self._kube = management, kube
        self._queue, self._reconciler = WorkQueue(), Reconciler(management, kube)
        self._ending, self._may_work = threading.Event(), threading.Event()
        self._changed_secrets: set[tuple[str, str]] = set()
        selector = f"{secrets.LABEL}={secrets.LABEL_VALUE}"
        namespaces: list[Any] = management.namespaces or [None]
        self._followers = [
            follower
            for namespace in namespaces
            for follower in (
                Follower(kube, paths.metal3("baremetalhosts", namespace), self._resource_changed),
                Follower(kube, paths.core("secrets", namespace), self._secret_changed, labelSelector=selector),
            )
        ]
        self._cursor, self._listings = events.kept_range()[1], 0
        self._silent: set[int] = set()
        self._reported: tuple[ManagementStatus, str] | None = None
        self._operator = ""
        self._last: dict[str, float] = {}

    def run(self, stopping: threading.Event) -> None:
        followers = [threading.Thread(target=each.run, args=[self._ending], daemon=True) for each in self._followers]
        workers = [threading.Thread(target=self._work, daemon=True) for _ in range(THREADS)]
        try:
            for thread in (*followers, *workers):
                thread.start()
            while not stopping.is_set() and all(thread.is_alive() for thread in followers):
                self._tick()
                release_connection()
                stopping.wait(TICK_SECONDS)
        finally:
            self._ending.set()
            self._kube.close()
            for thread in workers:
                thread.join()

    def _resource_changed(self, metadata: Json) -> None:
        self._queue.add((metadata["namespace"], metadata["name"]))

    def _secret_changed(self, metadata: Json) -> None:
        self._changed_secrets.add((metadata["namespace"], metadata["name"]))

    def _is_due(self, chore: str, seconds: float) -> bool:
        if due := time.monotonic() - self._last.get(chore, float("-inf")) >= seconds:
            self._last[chore] = time.monotonic()
        return due

    def _tick(self) -> None:
        listings = sum(follower.listings for follower in self._followers)
        relisted, self._listings = listings != self._listings, listings
        self._look_around(self._is_due("look around", LOOK_AROUND_SECONDS) or relisted)
        # A listing does not name the resources that went while the watch was lost.
        self._add(Q() if self._is_due("resync", RESYNC_SECONDS) or relisted else self._affected())
        self._queue.release_due()

    def _add(self, which: Q | None) -> None:
        for key in (
            self._management.resources.filter(which).values_list("namespace", "name") if which is not None else ()
        ):
            self._queue.add(key)

    def _affected(self) -> Q | None:
        """The resources whose Secret, host, operation or Ironic has changed."""
        signs = []
        secrets_changed = [self._changed_secrets.pop() for _ in range(len(self._changed_secrets))]
        if secrets_changed:
            signs.append(Q(secret_name__in={name for _, name in secrets_changed}))
        silent = {
            ironic.pk
            for ironic in Ironic.objects.only("last_seen", "failing_since", "down_after_seconds", "poll_seconds")
            if ironic.stale
        }
        if silent != self._silent:
            signs.append(Q(host__ironic__in=silent ^ self._silent))
        self._silent, last = silent, events.kept_range()[1]
        if last > self._cursor:
            # An operation's start and end show on its host. Only why it is delayed does not.
            delays = Q(object="operation", data__state="queued") | Q(type="operation.started")
            news = Event.objects.filter(Q(object__in=("host", "drift")) | delays, seq__range=(self._cursor + 1, last))
            rows = set(news.values_list("type", "object_id", "data__host"))
            signs.append(Q(host__in={key if kind.startswith("host.") else host for kind, key, host in rows} - {None}))
            signs += [Q(host=None)] if any(kind in ("host.deleted", "host.disowned") for kind, _, _ in rows) else []
        self._cursor = last
        return Q(*signs, _connector=Q.OR) if signs else None

    def _look_around(self, thoroughly: bool) -> None:
        error = next(filter(None, (follower.error for follower in self._followers)), None)
        listed = all(follower.listings for follower in self._followers)
        if not error and not listed:
            return
        if not error and (thoroughly or (not self._may_work.is_set() and not self._operator)):
            try:
                self._operator = self._live_operator()
            except KubernetesError as failure:
                error = failure
        if error:
            hint = " Are Metal3's CRDs installed?" if error.status == 404 else ""
            status = (ManagementStatus.DOWN, f"{error}{hint}")
        else:
            status = (ManagementStatus.HELD if self._operator else ManagementStatus.UP, self._operator)
        (self._may_work.set if status[0] == ManagementStatus.UP else self._may_work.clear)()
        if status != self._reported or self._is_due("last seen", 30):
            record_status(self._management, *status)
            self._reported = status
        if thoroughly and self._may_work.is_set() and self._management.discovered_namespace:
            for link in offer_discovered(self._management):
                self._queue.add((link.namespace, link.name))

    def _live_operator(self) -> str:
        """Why we must keep still, or nothing."""
        if self._management.beside_operator:
            return ""
        try:
            path = "/apis/coordination.k8s.io/v1/leases"
            leases, _ = self._kube.list(path, fieldSelector=f"metadata.name={OPERATOR_LEASE}")
        except KubernetesError as error:
            # Credentials for some namespaces alone cannot see it.
            if error.status != 403:
                raise
            return ""
        for lease in leases:
            spec = lease.get("spec") or {}
            renewed, lasts = parse_datetime(spec.get("renewTime") or ""), spec.get("leaseDurationSeconds") or 15
            if spec.get("holderIdentity") and renewed and timezone.now() < renewed + timedelta(seconds=2 * lasts):
                return (
                    f"A baremetal-operator runs in the namespace {lease['metadata']['namespace']}, and two controllers "
                    "would fight. Stop it; or, if it has other namespaces, set beside_operator."
                )
        return ""

    def _work(self) -> None:
        while not self._ending.is_set():
            if not self._may_work.wait(TICK_SECONDS) or not (key := self._queue.take(TICK_SECONDS)):
                continue
            try:
                with borrowed_connection():
                    again_in = self._guarded(lambda: self._reconciler.reconcile(*key), key)
            finally:
                self._queue.done(key)
            if again_in is not None:
                self._queue.add(key, again_in)

    def _guarded(self, reconcile: Callable[[], float | None], key: tuple[str, str]) -> float | None:
        try:
            return reconcile()
        except KubernetesError as error:
            if error.status == 409:
                # Someone wrote to it meanwhile.
                return TICK_SECONDS
            if error.status and not self._ending.is_set():
                logger.warning("BareMetalHost %s/%s in %s: %s", *key, self._management, error)
        except (OperationalError, InterfaceError):
            logger.debug("BareMetalHost %s/%s waits for the database", *key)
        except Exception:
            logger.exception("BareMetalHost %s/%s in %s could not be reconciled", *key, self._management)
        return RETRY_SECONDS
