"""The manifest keeps the ports and credentials of the lab's Kubernetes, which are chosen once, in its directory."""

import base64
import json
import secrets
from dataclasses import dataclass
from pathlib import Path

import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from deploy.embedded.files import write_private
from deploy.lab import loopback
from deploy.lab.certificates import ensure_certificates
from deploy.lab.errors import LabError

ADMIN = "admin"
# They can sign in, and do nothing more until a role is bound to them.
USERS = ("ironyard", "alice", "bob")
MANIFEST_FILE = "kubernetes.json"


@dataclass(frozen=True)
class KubernetesManifest:
    directory: Path
    ports: dict[str, int]
    tokens: dict[str, str]

    @classmethod
    def load(cls, directory: Path) -> "KubernetesManifest":
        try:
            return cls(directory, **json.loads((directory / MANIFEST_FILE).read_text()))
        except FileNotFoundError:
            raise LabError(f"There is no Kubernetes in {directory}. Run `ironyard demo --kubernetes`.") from None
        except (ValueError, TypeError) as error:
            raise LabError(f"{directory / MANIFEST_FILE} is damaged. Delete {directory} to start afresh.") from error

    @classmethod
    def prepare(cls, directory: Path) -> "KubernetesManifest":
        """Load the directory's manifest, or create one.

        An existing one is kept, so that a kubeconfig outlasts a restart.
        """
        if (directory / MANIFEST_FILE).exists():
            return cls.load(directory)
        ports: dict[str, int] = {}
        for listener in ("api", "etcd", "etcd-peer"):
            ports[listener] = loopback.choose_port(ports.values())
        tokens = {user: f"lab-kubernetes-secret-{secrets.token_hex(16)}" for user in (ADMIN, *USERS)}
        manifest = cls(directory, ports, tokens)
        ensure_certificates(manifest.certificates)
        write_private(manifest.signing_key_file, _new_key())
        rows = [f"{tokens[ADMIN]},{ADMIN},{ADMIN},system:masters", *(f"{tokens[u]},{u},{u}" for u in USERS)]
        write_private(manifest.token_file, "\n".join(rows) + "\n")
        write_private(directory / MANIFEST_FILE, json.dumps({"ports": ports, "tokens": tokens}, indent=2))
        return manifest

    @property
    def url(self) -> str:
        return f"https://{loopback.IPV4}:{self.ports['api']}"

    @property
    def etcd_url(self) -> str:
        return f"http://{loopback.IPV4}:{self.ports['etcd']}"

    @property
    def certificates(self) -> Path:
        return self.directory / "certificates"

    @property
    def ca_file(self) -> Path:
        return self.certificates / "ca.crt"

    @property
    def signing_key_file(self) -> Path:
        return self.certificates / "service-accounts.key"

    @property
    def token_file(self) -> Path:
        return self.directory / "tokens.csv"

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    def kubeconfig(self, user: str = ADMIN, namespace: str = "default") -> str:
        """Return a kubeconfig that names no file and no command, so that Ironyard accepts it."""
        if user not in self.tokens:
            raise LabError(f"The lab's Kubernetes has no user named {user}. It has: {', '.join(self.tokens)}.")
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority-data": authority}}],
            "users": [{"name": user, "user": {"token": self.tokens[user]}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user, "namespace": namespace}}],
            "current-context": "lab",
        }
        return yaml.safe_dump(config, sort_keys=False)


def _new_key() -> str:
    key = ec.generate_private_key(ec.SECP256R1())
    pem, layout = serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(pem, layout, serialization.NoEncryption()).decode()
