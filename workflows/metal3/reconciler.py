"""Reconciles one resource against the API server. It is read afresh each time, so that no stale copy is acted on."""

import re
from contextlib import suppress
from dataclasses import replace

from django.db.models import Q

from inventory.base.encryption import redact
from inventory.metal3 import links
from inventory.metal3.context import PROBLEM_SECONDS, ReconcileOutcome
from inventory.metal3.reconcile import reconcile_resource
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
from inventory.models import Host, ManagementCluster, Resource
from workflows.kubernetes.client import Json, Kube, KubernetesError
from workflows.metal3 import paths, secrets
from workflows.metal3.firmware_resources import FirmwareResources
from workflows.metal3.reporting import REFUSALS, Reporter
from workflows.metal3.secret_updates import write_credentials

CONTROL_PLANE_LABEL = "cluster.x-k8s.io/control-plane"
_MACHINE_API = re.compile(r"infrastructure\.cluster\.x-k8s\.io/v\w+")


class Reconciler:
    def __init__(self, management: ManagementCluster, kube: Kube) -> None:
        self._management, self._kube = management, kube
        self._actor, self._reporter = links.actor_for(management), Reporter(kube)
        self.firmware = FirmwareResources(kube)

    def reconcile(self, namespace: str, name: str) -> float | None:
        """Reconcile the named resource. Return the seconds until it is due again, or None to wait for a change."""
        if not ManagementCluster.objects.filter(
            pk=self._management.pk, generation=self._management.generation
        ).exists():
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
        resource, unwritten = self._update_secret(link, resource)
        inputs = self._inputs(link, resource)
        inputs = replace(inputs, credentials_problem=unwritten or inputs.credentials_problem)
        if not (outcome := reconcile_resource(link, resource, inputs)):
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
        self.firmware.report(resource, inputs, outcome)
        return outcome.requeue_after or (PROBLEM_SECONDS if unwritten else None)

    def _update_secret(self, link: Resource, resource: BareMetalHost) -> tuple[BareMetalHost, str]:
        """Write credentials that Ironyard has changed to the Secret. Return the resource, and why that was refused."""
        host = Host.objects.filter(resource=link, secret_outdated=True).first()
        if not host or resource.deleting or DETACHED in resource.annotations or not resource.has_bmc:
            return resource, ""
        try:
            return write_credentials(self._kube, link, resource, host), ""
        except KubernetesError as error:
            if error.status not in REFUSALS:
                raise
            cause = redact(str(error), [host.bmc_password])
            return resource, f"spec.bmc.credentialsName: The BMC's new password cannot be written. {cause}"

    def _gone(self, link: Resource | None) -> None:
        if link is None:
            return
        host = Host.objects.select_related("site", "failure_domain").filter(resource=link).first()
        if link.uid is None and host:
            self._publish(link, host)
        else:
            metadata = {"namespace": link.namespace, "name": link.name, "uid": link.uid, "deletionTimestamp": ""}
            with suppress(KubernetesError):
                self._release_secrets(link, BareMetalHost({"metadata": metadata}))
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
        if (link.secret_name, link.network_secret_name) != (name, network := resource.agent_network_secret):
            self._release_secrets(link, resource, keeping=(name, network))
            Resource.objects.filter(pk=link.pk).update(secret_name=name, network_secret_name=network)
        if DETACHED in resource.annotations or not resource.has_bmc:
            return inputs
        if not resource.deleting:
            inputs = self.firmware.read(resource, inputs)
        try:
            credentials, version = secrets.bmc_credentials(self._kube, resource)
            inputs = replace(inputs, credentials=credentials, credentials_version=version)
        except secrets.UnusableSecret as unusable:
            inputs = replace(inputs, credentials_problem=str(unusable))
        try:
            inputs = replace(inputs, agent_network_data=secrets.agent_network_data(self._kube, resource))
        except secrets.UnusableSecret as unusable:
            inputs = replace(inputs, agent_network_problem=f"spec.preprovisioningNetworkDataName: {unusable}")
        idle = Host.objects.filter(resource=link, operation=None).exclude(state="provisioned")
        if resource.published_state == "provisioning" and resource.deployment and idle.exists():
            try:
                inputs = replace(inputs, config_drive=secrets.config_drive(self._kube, resource))
            except secrets.UnusableSecret as unusable:
                inputs = replace(inputs, config_drive_problem=str(unusable))
        return inputs

    def _in_control_plane(self, link: Resource, resource: BareMetalHost) -> bool | None:
        """Return whether the Metal3Machine that has claimed the resource is in a control plane, or None if unknown."""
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

    def _release_secrets(self, link: Resource, resource: BareMetalHost, keeping: tuple[str, ...] = ()) -> None:
        others = self._management.resources.filter(namespace=link.namespace).exclude(pk=link.pk)
        for name in {link.secret_name, link.network_secret_name} - {"", *keeping}:
            shared = others.filter(Q(secret_name=name) | Q(network_secret_name=name)).exists()
            secrets.release(self._kube, resource, name, shared=shared)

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

    def _finish(self, resource: BareMetalHost, outcome: ReconcileOutcome) -> None:
        link = outcome.link
        self._reporter.withdraw(resource, outcome)
        # Two resources that share a Secret may go at once, and each must not leave it to the other.
        Resource.objects.filter(pk=link.pk).update(secret_name="", network_secret_name="")
        self._release_secrets(link, resource)
        self._set_finalizer(resource, held=False)
        links.drop_link(self._actor, link.pk)
