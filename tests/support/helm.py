"""Fixtures that run helm on the chart."""

import json
import subprocess
from pathlib import Path

import pytest
import yaml

from deploy.embedded.programs import helm_program

CHART = Path(__file__).parents[2] / "deploy/helm"
LEAST = {
    "image": {"repository": "ironyard"},
    "publicUrl": "https://metal.example.com:8443",
    "trustedProxies": ["10.0.0.0/8"],
    "temporal": {"address": "127.0.0.1:1"},
}


def with_dialout(*sites):
    return LEAST | {"dialout": {"enabled": True, "image": {"repository": "ironyard-sshd"}, "sites": sites}}


@pytest.fixture
def helm(subprocesses, tmp_path):
    def run(*arguments, values, kubeconfig=""):
        # Never the user's own cluster or settings.
        (tmp_path / "kubeconfig").touch(0o600)
        (tmp_path / "kubeconfig").write_text(kubeconfig)
        (tmp_path / "values.json").write_text(json.dumps(values))
        env = {"HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "kubeconfig")}
        command = [helm_program(), *arguments, CHART, "--values", tmp_path / "values.json"]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)

    return run


@pytest.fixture
def render(helm):
    def objects(values, namespace="ironyard"):
        done = helm("template", "ironyard", "--namespace", namespace, "--kube-version", "1.34.0", values=values)
        assert done.returncode == 0, done.stderr
        return list(filter(None, yaml.safe_load_all(done.stdout)))

    return objects
