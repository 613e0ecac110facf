"""Clusters to show, and a way to send a dialog back as a browser would."""

import re

from inventory.models import Host, Image, Ironic
from tests.support.builders import fleet
from tests.support.builders.clustered import as_running, cluster

HARDWARE = {"cpu": {"count": 64, "architecture": "x86_64"}, "memory_mb": 262144, "disks": [], "nics": []}


def free_hosts(site="ams", racks=3, each=2):
    ironic = Ironic.objects.filter(site__name=site).first() or fleet.make_ironic(f"{site}-1", site)
    observed = {"state": "available", "ironic": ironic, "power": "off", "hardware": HARDWARE}
    return [
        fleet.make_host(f"{site}-r{rack}-{slot}", site, {"failure_domain": f"rack-{rack}"}, **observed)
        for rack in range(1, racks + 1)
        for slot in range(1, each + 1)
    ]


def reserved(name="edge", **fields):
    if not Image.objects.filter(name="os").exists():
        fleet.make_image("os")
    return cluster(name, **fields)


def running(name="edge", **fields):
    return as_running(reserved(name, **fields))


def host(name):
    return Host.objects.get(name=name)


def hidden_in(response):
    return dict(re.findall(r'<input type="hidden" name="([\w-]+)"(?: value="([^"]*)")?', response.text))


def override_in(response):
    return dict(re.findall(r'name="(override_quorum)" value="(\w+)"', response.text))


def confirm(client, shown, **fields):
    """With the choices of its address, and its hidden fields."""
    request = shown.wsgi_request
    return client.post(request.path, request.GET.dict() | hidden_in(shown) | fields)
