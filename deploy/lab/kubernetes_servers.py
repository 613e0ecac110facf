"""etcd and kube-apiserver as child processes, on loopback."""

import json
import os
import signal
from collections.abc import Mapping
from pathlib import Path

import requests

from deploy.embedded.child import Child
from deploy.embedded.programs import etcd_program, kube_apiserver_program
from deploy.lab import loopback
from deploy.lab.kubernetes_client import KubernetesClient
from deploy.lab.kubernetes_manifest import KubernetesManifest

# The shell becomes the server, and leaves behind a reader of a pipe that only we hold open. However we end, the
# pipe closes and the reader kills its own process group.
TETHER = '(read _ <"/dev/fd/$0"; kill -s KILL 0) >/dev/null 2>&1 & exec "$@"'
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "Request", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


class TetheredServer(Child):
    """A server that ends when this process does."""

    def __init__(self, name: str, program: Path, flags: Mapping[str, object], ports: list[int]) -> None:
        super().__init__(name, [str(program), *(f"--{flag}={value}" for flag, value in flags.items())])
        self._ports = ports
        self._tether: int | None = None

    def start(self) -> None:
        self.kill()
        for port in self._ports:
            loopback.listen(loopback.IPV4, port).close()  # a busy port gets a plain message
        far_end, self._tether = os.pipe()
        try:
            # No inherited variables: ETCD_* would override the flags, and a proxy would take traffic off loopback.
            command = ["/bin/sh", "-c", TETHER, str(far_end), *self._command]
            self._spawn(command, env={"ETCD_UNSUPPORTED_ARCH": "arm64"}, pass_fds=[far_end], umask=0o077)
        finally:
            os.close(far_end)

    def kill(self) -> None:
        super().kill()
        if self._tether is not None:
            os.close(self._tether)
            self._tether = None


class Etcd(TetheredServer):
    stops_last = True
    stop_seconds = 5.0

    def __init__(self, manifest: KubernetesManifest, durable: bool) -> None:
        self._url = manifest.etcd_url
        peer_url = f"http://{loopback.IPV4}:{manifest.ports['etcd-peer']}"
        flags = {
            "data-dir": manifest.directory / "etcd",
            "listen-client-urls": self._url,
            "advertise-client-urls": self._url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
            # It has no peers to hear from, so it may elect itself soon.
            "heartbeat-interval": 50,
            "election-timeout": 250,
            # Without it there are no bookmarks, and a watch from no resource version fails with 504.
            "experimental-watch-progress-notify-interval": "1s",
            "unsafe-no-fsync": str(not durable).lower(),
            "logger": "zap",
            "log-level": "error",
        }
        super().__init__("etcd", etcd_program(), flags, [manifest.ports["etcd"], manifest.ports["etcd-peer"]])

    def is_ready(self) -> bool:
        try:
            with loopback.direct_session() as session:
                return session.get(f"{self._url}/health", timeout=5).ok
        except requests.RequestException:
            return False


class ApiServer(TetheredServer):
    # It keeps nothing, and when asked politely it waits up to a minute for its watchers to leave.
    stop_signal = signal.SIGKILL

    def __init__(self, manifest: KubernetesManifest, audit: bool) -> None:
        self._client = KubernetesClient(manifest)
        flags = {
            "etcd-servers": manifest.etcd_url,
            "bind-address": loopback.IPV4,
            "advertise-address": loopback.IPV4,
            "secure-port": manifest.ports["api"],
            "endpoint-reconciler-type": "none",  # it would refuse a loopback address
            # The lab's server certificate is good for any port of loopback.
            "tls-cert-file": manifest.certificates / "ironic.crt",
            "tls-private-key-file": manifest.certificates / "ironic.key",
            "token-auth-file": manifest.token_file,
            "authorization-mode": "RBAC",
            "service-account-issuer": manifest.url,
            "service-account-key-file": manifest.signing_key_file,
            "service-account-signing-key-file": manifest.signing_key_file,
            "service-cluster-ip-range": "10.96.0.0/24",
            # The controllers that these two rely on do not run here.
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
            "profiling": "false",
        }
        if audit:
            policy = manifest.directory / "audit-policy.json"
            policy.write_text(json.dumps(AUDIT_POLICY))
            flags |= {"audit-policy-file": policy, "audit-log-path": manifest.audit_log, "audit-log-maxsize": 10_000}
        super().__init__("kube-apiserver", kube_apiserver_program(), flags, [manifest.ports["api"]])

    def is_ready(self) -> bool:
        return self._client.is_ready()
