"""Reconciling one resource. It is read afresh each time, so that nothing is done on the word of an old copy."""

import re
from contextlib import suppress
from dataclasses import replace

from inventory.metal3 import links
from inventory.metal3.pursuit import Outcome
from inventory.metal3.resource import (
    DETACHED,
    DOMAIN_LABEL,
    FINALIZER,
    HOST_ID,
    MOVED,
    PAUSED,
    SITE_LABEL,
    STATUS,
    BareMetalHost,
    Inputs,
)
from inventory.metal3.turn import take_turn
from inventory.models import Host, ManagementCluster, Resource
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.metal3 import paths, secrets
from workflows.metal3.reporting import REFUSALS, Reporter

CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"
_MACHINE_API = re.compile(r"infrastructure\.cluster\.x-k8s\.io/v\w+")


class Reconciler:
    def __init__(self, management: ManagementCluster, kube: Kube) -> None:
        self._management, self._kube = management, kube
        self._actor, self._reporter = links.actor_for(management), Reporter(kube)

    def reconcile(self, namespace: str, name: str) -> float | None:
        """Returns in how many seconds it is due again, if not only on a change."""
        if not ManagementCluster.objects.filter(pk=self._management.pk, edition=self._management.edition).exists():
            # It was edited or removed, and this controller is about to be stopped.
            return None
        known = links.named(self._management, namespace, name).first()
        document = self._kube.get(paths.metal3("baremetalhosts", namespace, name))
        if document is None:
            self._gone(known)
            return None
        resource = BareMetalHost(document)
        if PAUSED in resource.annotations:
            if known:
                links.pause(self._actor, known.pk)
            return None
        # Without our finalizer, nobody was promised that a deletion waits for the machine.
        if resource.deleting and (MOVED in resource.annotations or FINALIZER not in resource.finalizers):
            self._set_finalizer(resource, held=False)
            self._gone(known)
            return None
        if MOVED in resource.annotations or not (link := links.link_for(self._management, resource)):
            return None
        resource = self._set_finalizer(resource, held=True)
        inputs = self._inputs(link, resource)
        if not (outcome := take_turn(link, resource, inputs)):
            return None
        if outcome.finished:
            self._finish(resource, outcome)
            return None
        try:
            resource = self._reporter.report(resource, inputs, outcome)
        except KubernetesError as error:
            if error.status in REFUSALS:
                # A machine that is off for a reboot must still come back.
                self._amend(resource, outcome.annotations, outcome.labels)
                Resource.objects.filter(pk=link.pk).update(problem=f"Its status cannot be written. {error}")
            raise
        # The status annotation goes only now that the status is written.
        self._amend(resource, outcome.annotations | {STATUS: None}, outcome.labels)
        return outcome.again_in

    def _gone(self, link: Resource | None) -> None:
        if link is None:
            return
        host = Host.objects.select_related("site", "failure_domain").filter(resource=link).first()
        if link.uid is None and host:
            self._publish(link, host)
        else:
            metadata = {"namespace": link.namespace, "name": link.name, "uid": link.uid, "deletionTimestamp": ""}
            with suppress(KubernetesError):
                self._release_secret(link, BareMetalHost({"metadata": metadata}))
            links.drop_link(self._actor, link.pk)
            self._reporter.forget(link.uid)

    def _publish(self, link: Resource, host: Host) -> None:
        labels = {SITE_LABEL: host.site.name} | (
            {DOMAIN_LABEL: host.failure_domain.name} if host.failure_domain else {}
        )
        metadata = {"name": link.name, "labels": labels, "annotations": {HOST_ID: str(host.pk)}}
        spec = {"online": False, "bootMode": host.boot_mode} | (
            {"bootMACAddress": host.boot_mac} if host.boot_mac else {}
        )
        document = {"apiVersion": "metal3.io/v1alpha1", "kind": "BareMetalHost", "metadata": metadata, "spec": spec}
        self._kube.call("POST", paths.metal3("baremetalhosts", link.namespace), document)

    def _patch(self, resource: BareMetalHost, metadata: Json) -> BareMetalHost:
        patch = {"metadata": metadata | {"resourceVersion": resource.metadata["resourceVersion"]}}
        return BareMetalHost(self._kube.patch(paths.metal3("baremetalhosts", resource.namespace, resource.name), patch))

    def _set_finalizer(self, resource: BareMetalHost, *, held: bool) -> BareMetalHost:
        if (FINALIZER in resource.finalizers) == held:
            return resource
        others = [each for each in resource.finalizers if each != FINALIZER]
        return self._patch(resource, {"finalizers": [*others, FINALIZER] if held else others})

    def _inputs(self, link: Resource, resource: BareMetalHost) -> Inputs:
        inputs = Inputs(control_plane=self._in_control_plane(link, resource))
        name = str(resource.bmc.get("credentialsName") or "")[:253]
        if link.secret_name != name:
            self._release_secret(link, resource)
            Resource.objects.filter(pk=link.pk).update(secret_name=name)
        if DETACHED in resource.annotations or not resource.has_bmc:
            return inputs
        try:
            credentials, version = secrets.bmc_credentials(self._kube, resource)
            inputs = replace(inputs, credentials=credentials, credentials_version=version)
        except secrets.UnusableSecret as unusable:
            inputs = replace(inputs, credentials_problem=str(unusable))
        idle = Host.objects.filter(resource=link, operation=None).exclude(state="provisioned")
        if resource.published_state == "provisioning" and resource.deployment and idle.exists():
            try:
                inputs = replace(inputs, config_drive=secrets.config_drive(self._kube, resource))
            except secrets.UnusableSecret as unusable:
                inputs = replace(inputs, config_drive_problem=str(unusable))
        return inputs

    def _in_control_plane(self, link: Resource, resource: BareMetalHost) -> bool | None:
        """Only the Metal3Machine that has claimed it says so."""
        consumer = resource.spec.get("consumerRef") or {}
        api, name = consumer.get("apiVersion") or "", consumer.get("name") or ""
        if consumer.get("kind") != "Metal3Machine" or not name.strip(".") or not _MACHINE_API.fullmatch(api):
            return None
        if link.control_plane is not None and link.consumer == f"Metal3Machine/{name}":
            return link.control_plane
        try:
            machine = self._kube.get(paths.path_of(f"/apis/{api}", "metal3machines", resource.namespace, name))
        except KubernetesError as error:
            if error.status not in (400, 403):
                raise
            return None
        return CONTROL_PLANE_LABEL in (machine["metadata"].get("labels") or {}) if machine else None

    def _release_secret(self, link: Resource, resource: BareMetalHost) -> None:
        users = self._management.resources.filter(namespace=link.namespace, secret_name=link.secret_name)
        secrets.release(self._kube, resource, link.secret_name, shared=users.exclude(pk=link.pk).exists())

    def _amend(self, resource: BareMetalHost, annotations: Json, labels: Json) -> None:
        wanted = {"annotations": annotations, "labels": labels}
        present = {"annotations": resource.annotations, "labels": resource.labels}
        changes = {
            part: changed
            for part, values in wanted.items()
            if (changed := {key: value for key, value in values.items() if present[part].get(key) != value})
        }
        if changes:
            self._patch(resource, changes)

    def _finish(self, resource: BareMetalHost, outcome: Outcome) -> None:
        link = outcome.link
        self._reporter.withdraw(resource, outcome)
        # Two resources that share a Secret may go at once, and each must not leave it to the other.
        Resource.objects.filter(pk=link.pk).update(secret_name="")
        self._release_secret(link, resource)
        self._set_finalizer(resource, held=False)
        links.drop_link(self._actor, link.pk)
