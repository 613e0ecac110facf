"""A kubelet and a container runtime for a guest, which downloads them when it boots."""

import functools
import json
import shutil
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import yaml

from deploy.embedded.programs import kubelet_program
from deploy.lab import loopback
from deploy.lab.vm.cache import Build, prepare
from tests.vm import guests

PROGRAMS = {"containerd": "usr/bin", "containerd-shim-runc-v2": "usr/bin", "runc": "usr/sbin"}
KUBELET_SETTINGS = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "serverTLSBootstrap": True,
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "makeIPTablesUtilChains": False,
    # The image has little free space.
    "evictionHard": {"memory.available": "50Mi"},
}
# No pod runs, but a Node is Ready only once its runtime has a network's configuration.
POD_NETWORK = {"cniVersion": "0.4.0", "name": "none", "plugins": [{"type": "loopback"}]}
START = """\
#!/bin/sh -e
mount -t tmpfs tmpfs /opt
cd /opt
for program in kubelet {programs}; do
    python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' "http://lab:{port}/$program" "$program"
    chmod +x "$program"
done
systemd-run --unit=containerd --setenv=PATH=/opt:/usr/sbin:/usr/bin /opt/containerd
systemd-run --unit=kubelet --property=Restart=always --property=RestartSec=3 /opt/kubelet \\
    --config=/etc/kubernetes/kubelet.yaml --kubeconfig=/etc/kubernetes/kubeconfig --node-ip={address}
"""


def collect_programs(workspace, output):
    workspace.install_debian(["containerd", "runc"], configure=False)
    for name, folder in PROGRAMS.items():
        shutil.copyfile(workspace.root / folder / name, output / name)
    shutil.copyfile(kubelet_program(), output / "kubelet")


@contextmanager
def serving_programs(port):
    build = Build("kubelet", "a kubelet's programs", collect_programs)
    prepare([build])
    handler = functools.partial(SimpleHTTPRequestHandler, directory=build.directory)
    with ThreadingHTTPServer((loopback.IPV4, port), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield
        server.shutdown()


def kubelet_user_data(manifest, token, download_port, address):
    kubeconfig = yaml.safe_load(manifest.kubeconfig())
    kubeconfig["clusters"][0]["cluster"] |= {
        "server": f"https://lab:{manifest.ports['api']}",
        "tls-server-name": "localhost",
    }
    kubeconfig["users"][0]["user"]["token"] = token
    files = {
        "/etc/kubernetes/kubeconfig": yaml.safe_dump(kubeconfig),
        "/etc/kubernetes/kubelet.yaml": yaml.safe_dump(KUBELET_SETTINGS),
        "/etc/cni/net.d/10-none.conflist": json.dumps(POD_NETWORK),
        "/etc/kubernetes/start": START.format(programs=" ".join(PROGRAMS), port=download_port, address=address),
    }
    return guests.cloud_config(
        write_files=[{"path": path, "content": content} for path, content in files.items()],
        runcmd=[["sh", "-e", "/etc/kubernetes/start"]],
    )
