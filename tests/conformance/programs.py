"""Metal3's two programs as child processes, each with its admission webhooks."""

import base64
import os
import shutil
from pathlib import Path

import psutil
import requests
import yaml

from deploy.lab import loopback
from deploy.lab.tethered import TetheredServer

OPERATOR, PROVIDER = "baremetal-operator", "cluster-api-provider-metal3"
CONTENTS = [OPERATOR, PROVIDER, "crds", f"webhooks/{OPERATOR}.yaml", f"webhooks/{PROVIDER}.yaml"]
# The operator has no flag for it, and looks here under TMPDIR.
CERTIFICATES = "k8s-webhook-server/serving-certs"
ADMISSION = "/apis/admissionregistration.k8s.io/v1"


def folder():
    return Path(os.environ["METAL3_BINARIES"]).resolve()


class Program(TetheredServer):
    """It has the administrator's rights, and watches the test's namespace."""

    def __init__(self, name, kube, directory, flags, variables):
        assert _only_loopback_is_up(), "It would listen on every address. Run tests/conformance/test_metal3.py instead."
        self.kube, self.log, self._home = kube, [], directory / name
        certificates = self._home / CERTIFICATES
        certificates.mkdir(parents=True)
        for suffix in ("crt", "key"):
            shutil.copy(kube.manifest.certificates / f"ironic.{suffix}", certificates / f"tls.{suffix}")
        (self._home / "kubeconfig").write_text(kube.kubeconfig)
        self._webhook_port = loopback.choose_port(())
        self._health = f"{loopback.IPV4}:{loopback.choose_port([self._webhook_port])}"
        flags = flags | {
            "kubeconfig": self._home / "kubeconfig",
            "namespace": kube.namespace,
            "webhook-port": self._webhook_port,
            "health-addr": self._health,
        }
        command = [str(folder() / name), *(f"--{flag}={value}" for flag, value in flags.items())]
        super().__init__(name, command, [self._webhook_port], variables | {"TMPDIR": str(self._home)})
        self.on_line = self.log.append

    def start(self):
        """Return once its webhook server answers."""
        super().start()
        self.wait_until_ready()

    def is_ready(self):
        try:
            with loopback.direct_session() as session:
                return session.get(f"http://{self._health}/readyz", timeout=5).ok
        except requests.RequestException:
            return False

    def kill(self):
        super().kill()
        (self._home / "log").write_text("\n".join(self.log))

    def _webhook_configurations(self):
        documents = yaml.safe_load_all((folder() / "webhooks" / f"{self.name}.yaml").read_text())
        return [(f"{ADMISSION}/{each['kind'].lower()}s", each) for each in documents if each]

    def add_webhooks(self):
        authority = base64.b64encode(self.kube.manifest.ca_file.read_bytes()).decode()
        for path, configuration in self._webhook_configurations():
            for webhook in configuration["webhooks"]:
                url = f"https://{loopback.IPV4}:{self._webhook_port}{webhook['clientConfig']['service']['path']}"
                webhook["clientConfig"] = {"url": url, "caBundle": authority}
            self.kube.create(path, configuration | {"metadata": {"name": self.name}})

    def delete_webhooks(self):
        for path, _ in self._webhook_configurations():
            if self.kube.get(f"{path}/{self.name}"):
                self.kube.delete(f"{path}/{self.name}")


def _only_loopback_is_up():
    return [name for name, interface in psutil.net_if_stats().items() if interface.isup] == ["lo"]


class Provider(Program):
    def __init__(self, kube, directory):
        certificates = directory / PROVIDER / CERTIFICATES
        super().__init__(PROVIDER, kube, directory, {"diagnostics-address": 0, "webhook-cert-dir": certificates}, {})
