"""A real Kubernetes API server for one run of the tests, left clean by each test. Ask for `kube`.

No controller of Kubernetes runs: owner references delete nothing, an approved certificate request gets no
certificate, and a deleted namespace stays. Set METAL3_CRDS to a folder of upstream's CRDs to have their validation.

To make a client's watches expire for real, call `kube.expire_watches()`. The API server resumes a watch only from
its in-memory cache, which after a restart begins at etcd's latest revision. So the call kills the API server, moves
etcd on by one revision, and starts it again. Open watches break, and a watch resumed from any earlier
resourceVersion gets HTTP 200 with one ERROR event of code 410. `stop()` and `start()` alone expire a watch only if
something was written after its last event or bookmark.
"""

import base64
import itertools
import json
from dataclasses import dataclass
from typing import Any

import pytest

from deploy.lab.kubernetes import open_kubernetes
from deploy.lab.kubernetes_client import KubernetesClient
from deploy.lab.loopback import direct_session

RBAC = "/apis/rbac.authorization.k8s.io/v1"
NOT_BUILT_IN = "!kubernetes.io/bootstrapping,!apiserver.kubernetes.io/identity"
# Whatever a later test would see from its own namespace, or would get rights from.
REMOVED_AFTER_EACH_TEST = [
    ("/api/v1", "nodes"),
    ("/apis/certificates.k8s.io/v1", "certificatesigningrequests"),
    ("/apis/coordination.k8s.io/v1", "leases"),
    ("/apis/metal3.io/v1alpha1", "baremetalhosts"),
    ("/apis/metal3.io/v1alpha1", "hardwaredata"),
    ("/apis/metal3.io/v1alpha1", "hostfirmwaresettings"),
    ("/apis/metal3.io/v1alpha1", "hostfirmwarecomponents"),
    ("/apis/metal3.io/v1alpha1", "hostupdatepolicies"),
    ("/apis/infrastructure.cluster.x-k8s.io/v1beta1", "metal3machines"),
    (RBAC, "clusterrolebindings"),
    (RBAC, "clusterroles"),
    (RBAC, "rolebindings"),
]
_namespace_numbers = itertools.count(1)


@dataclass(frozen=True)
class Write:
    verb: str  # create, update, patch, delete or deletecollection
    resource: str  # such as "baremetalhosts" or "baremetalhosts/status"
    namespace: str | None
    name: str | None
    code: int
    body: Any

    @classmethod
    def from_audit(cls, event):
        target = event.get("objectRef", {})
        resource = "/".join(target[part] for part in ("resource", "subresource") if part in target)
        code, body = event["responseStatus"]["code"], event.get("requestObject")
        return cls(event["verb"], resource, target.get("namespace"), target.get("name"), code, body)


class Kube(KubernetesClient):
    """The administrator. `get`, `create`, `patch` and `delete` return the answer's JSON, and raise on a refusal."""

    def __init__(self, server):
        super().__init__(server.manifest)
        self._server = server
        self._began = self.mark()
        self.kubeconfig = self.manifest.kubeconfig()
        self.namespace = self.new_namespace()

    def new_namespace(self):
        name = f"test-{next(_namespace_numbers)}"
        self.create("/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    def kubeconfig_for(self, user):
        """For "ironyard", "alice" or "bob", who have no rights until the test binds a role to that User."""
        return self.manifest.kubeconfig(user)

    def stop(self):
        """Connections are refused until `start()`, which takes a few seconds."""
        self._server.stop()

    def start(self):
        self._server.start()

    def expire_watches(self):
        self._server.api_server.stop()
        with direct_session() as session:
            key = base64.b64encode(b"/tests/revision").decode()
            session.post(f"{self.manifest.etcd_url}/v3/kv/put", json={"key": key}, timeout=30).raise_for_status()
        self.start()

    def mark(self):
        log = self.manifest.audit_log
        return log.read_bytes().rfind(b"\n") + 1 if log.exists() else 0

    def writes(self, since=None, by="ironyard"):
        """What a User-Agent that begins with `by` asked to change since a `mark()`, or else since the test began.

        Refused requests and those that changed nothing count too, as do the renewals of a Lease.
        """
        with self.manifest.audit_log.open("rb") as log:
            log.seek(self._began if since is None else since)
            events = [json.loads(line) for line in log if line.endswith(b"\n")]
        return [Write.from_audit(event) for event in events if event.get("userAgent", "").startswith(by)]


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    with open_kubernetes(tmp_path_factory.mktemp("kubernetes"), for_tests=True) as server:
        server.start()
        yield server


@pytest.fixture
def kube(kubernetes):
    client = Kube(kubernetes)
    yield client
    client.close()
    restore(kubernetes)


def restore(server):
    server.start()
    client = server.client
    for group, plural in REMOVED_AFTER_EACH_TEST:
        for item in client.get(f"{group}/{plural}?labelSelector={NOT_BUILT_IN}")["items"]:
            metadata = item["metadata"]
            scope = f"{group}/namespaces/{metadata['namespace']}" if "namespace" in metadata else group
            path = f"{scope}/{plural}/{metadata['name']}"
            if metadata.get("finalizers"):
                client.request("PATCH", path, {"metadata": {"finalizers": None}})
            reply = client.request("DELETE", path)
            assert reply.ok or reply.status_code == 404, reply.text
