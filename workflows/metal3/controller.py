"""The controller of one management cluster: it finds out which resources are due, and has threads reconcile them."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any

from django.db import InterfaceError, OperationalError
from django.db.models import Q
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from inventory import events
from inventory.base.connections import borrowed_connection, release_connection
from inventory.base.errors import IronyardError
from inventory.base.locks import Lock
from inventory.metal3.links import offer_discovered
from inventory.metal3.management_clusters import record_status
from inventory.models import Event, Ironic, ManagementCluster, ManagementStatus
from inventory.policy.restore_pause import is_paused
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.kubernetes.loop_manager import LoopManager
from workflows.kubernetes.watching import Follower
from workflows.metal3 import paths, secrets
from workflows.metal3.firmware_resources import PLURALS, lack_of
from workflows.metal3.handing_back import hand_back
from workflows.metal3.reconciler import Reconciler
from workflows.metal3.work_queue import WorkQueue
from workflows.runtime.timings import Timings

logger = logging.getLogger(__name__)

THREADS = 4
RETRY_SECONDS = 5
OPTIONAL_RETRY_SECONDS = 15
OPERATOR_LEASE = "baremetal-operator"


def controllers(timings: Timings) -> LoopManager:
    return LoopManager(Lock.CONTROLLER, _generations, partial(_run, timings), timings)


def _generations() -> dict[int, object]:
    generations: dict[int, object] = dict(ManagementCluster.objects.values_list("pk", "generation"))
    return {} if generations and is_paused() else generations


def _run(timings: Timings, management_id: int, stopping: threading.Event) -> None:
    if not (management := ManagementCluster.objects.select_related("default_site").filter(pk=management_id).first()):
        return
    try:
        kube = Kube(None if management.in_cluster else management.kubeconfig)
    except (KubernetesError, IronyardError) as error:
        record_status(management, ManagementStatus.DOWN, str(error))
        return
    Controller(management, kube, timings).run(stopping)
    hand_back(management)


class Controller:
    def __init__(self, management: ManagementCluster, kube: Kube, timings: Timings) -> None:
        self._management, self._kube, self._timings = management, kube, timings
        self._queue, self._reconciler = WorkQueue(), Reconciler(management, kube)
        self._stopping, self._may_work = threading.Event(), threading.Event()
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
        # The controller works without these.
        self._optional_followers = {
            Follower(kube, paths.metal3(plural, namespace), self._resource_changed, OPTIONAL_RETRY_SECONDS): kind
            for namespace in namespaces
            for kind, plural in PLURALS.items()
        }
        self._all_followers = [*self._followers, *self._optional_followers]
        self._cursor, self._listings = events.kept_range()[1], 0
        self._silent: set[int] = set()
        self._reported: tuple[ManagementStatus, str] | None = None
        self._operator = ""
        self._last: dict[str, float] = {}

    def run(self, stopping: threading.Event) -> None:
        followers = [
            threading.Thread(target=each.run, args=[self._stopping], daemon=True) for each in self._all_followers
        ]
        workers = [threading.Thread(target=self._work, daemon=True) for _ in range(THREADS)]
        try:
            for thread in (*followers, *workers):
                thread.start()
            while not stopping.is_set() and all(thread.is_alive() for thread in followers):
                self._tick()
                release_connection()
                stopping.wait(self._timings.controller_tick)
        finally:
            self._stopping.set()
            self._kube.close()
            for thread in workers:
                thread.join()

    def _resource_changed(self, metadata: Json) -> None:
        self._queue.add((metadata["namespace"], metadata["name"]))

    def _secret_changed(self, metadata: Json) -> None:
        self._changed_secrets.add((metadata["namespace"], metadata["name"]))

    def _is_due(self, task: str, seconds: float) -> bool:
        if due := time.monotonic() - self._last.get(task, float("-inf")) >= seconds:
            self._last[task] = time.monotonic()
        return due

    def _tick(self) -> None:
        listings = sum(follower.listings for follower in self._all_followers)
        relisted, self._listings = listings != self._listings, listings
        if relisted:
            # A CRD or a right may have been added.
            self._reconciler.firmware.try_again()
        self._poll(self._is_due("poll", self._timings.controller_poll) or relisted)
        # A listing does not name the resources that went while the watch was lost.
        self._add(Q() if self._is_due("resync", self._timings.controller_resync) or relisted else self._affected())
        self._queue.release_due()

    def _add(self, which: Q | None) -> None:
        for key in (
            self._management.resources.filter(which).values_list("namespace", "name") if which is not None else ()
        ):
            self._queue.add(key)

    def _affected(self) -> Q | None:
        """Return a filter for the resources whose Secret, host, operation or Ironic has changed."""
        signs = []
        secrets_changed = [self._changed_secrets.pop() for _ in range(len(self._changed_secrets))]
        if secrets_changed:
            names = {name for _, name in secrets_changed}
            signs.append(Q(secret_name__in=names) | Q(network_secret_name__in=names))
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

    def _poll(self, thoroughly: bool) -> None:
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
        elif self._operator:
            status = (ManagementStatus.HELD, self._operator)
        else:
            status = (ManagementStatus.UP, self._lacks())
        (self._may_work.set if status[0] == ManagementStatus.UP else self._may_work.clear)()
        if status != self._reported or self._is_due("last seen", 30):
            record_status(self._management, *status)
            self._reported = status
        if thoroughly and self._may_work.is_set() and self._management.discovered_namespace:
            for link in offer_discovered(self._management):
                self._queue.add((link.namespace, link.name))

    def _lacks(self) -> str:
        """Return which firmware resources are not acted on and why, or ""."""
        errors = ((kind, follower.error) for follower, kind in self._optional_followers.items())
        unlisted = {lack_of(kind, error) for kind, error in errors if error and error.status in (403, 404)}
        return " ".join(sorted(unlisted | self._reconciler.firmware.refusals()))

    def _live_operator(self) -> str:
        """Return a message if a baremetal-operator is running, so that we must not reconcile, or else ""."""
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
        while not self._stopping.is_set():
            tick = self._timings.controller_tick
            if not self._may_work.wait(tick) or not (key := self._queue.take(tick)):
                continue
            try:
                with borrowed_connection():
                    requeue_after = self._guarded(lambda: self._reconciler.reconcile(*key), key)
            finally:
                self._queue.done(key)
            if requeue_after is not None:
                self._queue.add(key, requeue_after)

    def _guarded(self, reconcile: Callable[[], float | None], key: tuple[str, str]) -> float | None:
        try:
            return reconcile()
        except KubernetesError as error:
            if error.status == 409:
                # Someone wrote to it meanwhile.
                return self._timings.controller_tick
            if error.status and not self._stopping.is_set():
                logger.warning("BareMetalHost %s/%s in %s: %s", *key, self._management, error)
        except (OperationalError, InterfaceError):
            logger.debug("BareMetalHost %s/%s waits for the database", *key)
        except Exception:
            logger.exception("BareMetalHost %s/%s in %s could not be reconciled", *key, self._management)
        return RETRY_SECONDS
