"""This module runs etcd and kube-apiserver as child processes, on loopback."""

import json
import signal
from collections.abc import Mapping
from pathlib import Path

import requests

from deploy.embedded.programs import etcd_program, kube_apiserver_program
from deploy.lab import loopback
from deploy.lab.kubernetes_client import KubernetesClient
from deploy.lab.kubernetes_manifest import KubernetesManifest
from deploy.lab.tethered import TetheredServer

AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "Request", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


class KubernetesServer(TetheredServer):
    def __init__(self, name: str, program: Path, flags: Mapping[str, object], ports: list[int]) -> None:
        command = [str(program), *(f"--{flag}={value}" for flag, value in flags.items())]
        # No inherited variables: ETCD_* would override the flags, and a proxy would take traffic off loopback.
        super().__init__(name, command, ports, {"ETCD_UNSUPPORTED_ARCH": "arm64"})


class Etcd(KubernetesServer):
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


class ApiServer(KubernetesServer):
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
