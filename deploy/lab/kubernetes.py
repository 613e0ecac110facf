"""The lab's Kubernetes is a real API server, with no kubelet and no controllers. It needs nothing else of the lab."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from deploy.embedded.lock import exclusive_use
from deploy.embedded.paths import DataDir
from deploy.embedded.processes import record_process, stop_orphans
from deploy.lab.kubernetes_client import KubernetesClient
from deploy.lab.kubernetes_definitions import apply_definitions, chosen_definitions
from deploy.lab.kubernetes_manifest import KubernetesManifest
from deploy.lab.kubernetes_servers import ApiServer, Etcd


class LabKubernetes:
    """This cluster keeps its address, credentials and objects across `stop()` and `start()`, and from run to run."""

    def __init__(self, directory: Path, for_tests: bool) -> None:
        self._data = DataDir(directory)
        self._definitions = chosen_definitions()
        self.manifest = KubernetesManifest.prepare(directory)
        self.client = KubernetesClient(self.manifest)
        self.etcd = Etcd(self.manifest, durable=not for_tests)
        self.api_server = ApiServer(self.manifest, audit=for_tests)

    def start(self) -> None:
        """Start whichever server is not running, and wait until the custom resources are served."""
        if stopped := [server for server in (self.etcd, self.api_server) if not server.is_running()]:
            for server in stopped:
                server.start()
                record_process(self._data, server)
                server.wait_until_ready()
            self.api_server.wait_until_ready()
            self.define_resources()

    def define_resources(self) -> None:
        apply_definitions(self.client, self._definitions)

    def stop(self) -> None:
        self.api_server.stop()
        self.etcd.stop()


@contextlib.contextmanager
def open_kubernetes(directory: Path, *, for_tests: bool = False) -> Iterator[LabKubernetes]:
    """Take the directory over from whatever ran there before, starting nothing. Leaving the block stops it.

    For tests, it keeps an audit log and does not wait for the disk.
    """
    data = DataDir(directory.resolve())
    with exclusive_use(data, "ironyard lab kubernetes"):
        stop_orphans(data)
        kubernetes = LabKubernetes(data.root, for_tests)
        try:
            yield kubernetes
        finally:
            kubernetes.stop()
