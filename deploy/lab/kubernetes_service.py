"""This service runs the lab's Kubernetes in the foreground, started by hand or as a child of the demo."""

import os
import shlex
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from deploy.embedded.files import write_private
from deploy.embedded.paths import DataDir
from deploy.embedded.programs import etcd_program, kube_apiserver_program, kubectl_program
from deploy.embedded.supervisor import Supervisor
from deploy.lab.errors import LabError
from deploy.lab.kubernetes import open_kubernetes
from deploy.lab.kubernetes_client import KubernetesClient
from deploy.lab.kubernetes_manifest import KubernetesManifest

NAMESPACE = "metal3"


def fetch_programs() -> None:
    for program in (etcd_program, kube_apiserver_program, kubectl_program):
        program()


@dataclass(frozen=True)
class KubernetesService:
    data_dir: Path

    @property
    def directory(self) -> Path:
        return self.data_dir / "kubernetes"

    @property
    def kubeconfig(self) -> Path:
        return self.data_dir / "kubeconfig"

    @property
    def _ready_file(self) -> Path:
        return self.directory / "ready.pid"

    def kubectl_line(self) -> str:
        return shlex.join([str(kubectl_program()), "--kubeconfig", str(self.kubeconfig), "get", "baremetalhosts"])

    def connect(self) -> KubernetesClient:
        return KubernetesClient(KubernetesManifest.load(self.directory))

    def is_ready(self, pid: int | None) -> bool:
        """Return whether the process with this pid is ready, and not another that was started in the same directory."""
        try:
            with closing(self.connect()) as client:
                return self._ready_file.read_text() == str(pid) and client.is_ready()
        except (FileNotFoundError, LabError):
            return False

    def run(self, on_ready: Callable[[], None]) -> None:
        """Run until SIGTERM, SIGHUP or Ctrl-C, and restart any server that dies."""
        self.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open_kubernetes(self.directory) as kubernetes, Supervisor(DataDir(self.directory)) as supervisor:
            self._ready_file.unlink(missing_ok=True)
            for server in (kubernetes.etcd, kubernetes.api_server):
                supervisor.start(server)
                supervisor.wait_until_ready()
            kubernetes.define_resources()
            if not kubernetes.client.get(f"/api/v1/namespaces/{NAMESPACE}"):
                kubernetes.client.create("/api/v1/namespaces", {"metadata": {"name": NAMESPACE}})
            write_private(self.kubeconfig, kubernetes.manifest.kubeconfig(namespace=NAMESPACE))
            write_private(self._ready_file, str(os.getpid()))
            on_ready()
            supervisor.run_until_stopped()
