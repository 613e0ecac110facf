"""Reads a user's kubeconfig, and refuses one that would make a Kubernetes client run commands or read files."""

import base64
import binascii
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from inventory.formats.documents import load_documents, typed
from inventory.formats.records import Unreadable

MAX_KUBECONFIG = 256 * 1024
_CLUSTER_KEYS = ("server", "certificate-authority-data", "insecure-skip-tls-verify", "tls-server-name", "proxy-url")
_USER_KEYS = ("token", "client-certificate-data", "client-key-data")
_RUNS_A_COMMAND = ("exec", "auth-provider")
_READS_A_FILE = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_HARMLESS = ("extensions", "disable-compression")


@dataclass(frozen=True)
class Kubeconfig:
    """A kubeconfig's current context, with only the keys that we know to be safe."""

    cluster: dict[str, Any]
    user: dict[str, Any] = field(repr=False)

    @property
    def server(self) -> str:
        return self.cluster["server"]

    @property
    def warnings(self) -> list[str]:
        if urlsplit(self.server).scheme == "http":
            return ["Its server has no TLS, so anyone on the way can read its credentials and give Ironyard orders."]
        if self.cluster.get("insecure-skip-tls-verify"):
            return ["It skips TLS verification, so anyone on the way can pose as its server. Give it the CA instead."]
        return []

    def as_dict(self) -> dict[str, Any]:
        return {
            "current-context": "it",
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": self.cluster}],
            "users": [{"name": "it", "user": self.user}],
        }


def read_kubeconfig(text: str) -> Kubeconfig:
    """Parse and validate a kubeconfig, or raise ValueError with the cause. No message quotes a value."""
    try:
        documents = load_documents(text)
    except Unreadable as error:
        raise ValueError(f"This is not valid YAML ({error.where}).") from None
    if len(documents) != 1 or not isinstance(config := documents[0], dict):
        raise ValueError("This is not a kubeconfig. Give its text, and not its path.")
    clusters, users, contexts = (_entries(config, kind) for kind in ("cluster", "user", "context"))
    for entry in (*clusters.values(), *users.values()):
        _refuse_side_effects(entry)
    current = config.get("current-context") or (next(iter(contexts)) if len(contexts) == 1 else None)
    if not (context := contexts.get(str(current))) or str(context.get("cluster")) not in clusters:
        raise ValueError(
            "It has no current-context with a cluster. `kubectl config view --minify --flatten` gives one."
        )
    cluster, user = clusters[str(context["cluster"])], users.get(str(context.get("user")), {})
    return Kubeconfig(_validate_cluster(_kept(cluster, _CLUSTER_KEYS)), _validate_user(_kept(user, _USER_KEYS)))


def _entries(config: dict[str, Any], kind: str) -> dict[str, dict[str, Any]]:
    listed = config.get(f"{kind}s") or []
    if not isinstance(listed, list) or not all(
        isinstance(e, dict) and isinstance(e.get(kind) or {}, dict) for e in listed
    ):
        raise ValueError(f"Its {kind}s are not a list of named entries.")
    return {str(entry.get("name")): entry.get(kind) or {} for entry in listed}


def _refuse_side_effects(entry: dict[str, Any]) -> None:
    if key := next(filter(entry.get, _RUNS_A_COMMAND), None):
        raise ValueError(f"Its {key} entry would run a command. Use a service account's token or a client certificate.")
    if key := next(filter(entry.get, _READS_A_FILE), None):
        raise ValueError(
            f"Its {key} entry would read a local file. `kubectl config view --minify --flatten` inlines it."
        )


def _kept(entry: dict[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    if unknown := [key for key, value in entry.items() if value and key not in (*known, *_HARMLESS)]:
        raise ValueError(f"Ironyard cannot honour its {str(unknown[0])[:40]} entry. Remove it.")
    if nested := [key for key in known if entry.get(key) and not isinstance(entry[key], str | bool)]:
        raise ValueError(f"Its {nested[0]} entry is not text.")
    kept: dict[str, Any] = {key: str(entry[key]).strip() for key in known if entry.get(key)}
    if "insecure-skip-tls-verify" in kept:
        kept["insecure-skip-tls-verify"] = typed(entry["insecure-skip-tls-verify"]) is True
    for key in (key for key in kept if key.endswith("-data")):
        try:
            is_pem = b"-----BEGIN" in base64.b64decode(kept[key])
        except (binascii.Error, ValueError):
            is_pem = False
        if not is_pem:
            raise ValueError(
                f"Its {key} is not PEM in base64. If it says DATA+OMITTED, use `kubectl config view --raw`."
            )
    return kept


def _validate_cluster(cluster: dict[str, Any]) -> dict[str, Any]:
    for key in {"server"} | (cluster.keys() & {"proxy-url"}):
        try:
            url = urlsplit(cluster.get(key, ""))
            fits = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            fits = False
        if not fits or (key == "server" and "@" in url.netloc):
            raise ValueError(f"Its {key} is not an http:// or https:// URL with a host and no password.")
    return cluster | {"server": cluster["server"].rstrip("/")}


def _validate_user(user: dict[str, Any]) -> dict[str, Any]:
    if ("client-certificate-data" in user) != ("client-key-data" in user):
        raise ValueError("Its user needs both client-certificate-data and client-key-data, or neither.")
    token = user.get("token", "")
    if token == "REDACTED" or not (token.isascii() and token.isprintable()):
        raise ValueError("Its token is redacted or broken. `kubectl config view --raw` shows the real one.")
    return user
