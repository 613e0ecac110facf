"""Sites, Ironics and hosts as rows alone."""

import pytest
from django.utils import timezone

from inventory.models import Conductor, Host, Ironic
from inventory.policy.access import SYSTEM, Actor
from inventory.services import images, sites
from inventory.services.accounts import user_accounts
from inventory.services.hosts import host_records, ownership
from inventory.services.ironics import ironic_records
from inventory.services.operations import operation_requests

DRIVERS = {"redfish": {"boot": ["ipxe", "redfish-virtual-media"], "deploy": ["direct", "ramdisk"]}}


class Records:
    """Rows for tests that need no Ironic. Nothing contacts these addresses."""

    def __init__(self):
        for name in ("ams", "fra"):
            sites.create_site(SYSTEM, {"name": name})
        images.create_image(SYSTEM, {"name": "os", "url": "http://127.0.0.1/os", "checksum": "a" * 64, "format": "raw"})

    def ironic(self, name, site="ams", *, status="up", drivers=DRIVERS, groups=("",), **fields):
        ironic = ironic_records.create_ironic(
            SYSTEM, {"name": name, "site": site, "url": f"http://127.0.0.1/{name}", **fields}
        )
        Ironic.objects.filter(pk=ironic.pk).update(status=status, drivers=drivers, last_seen=timezone.now())
        for group in groups:
            Conductor.objects.create(
                ironic=ironic, hostname=f"c-{group}", conductor_group=group, alive=False, drivers=list(drivers)
            )
        return Ironic.objects.get(pk=ironic.pk)

    def host(self, name="h", *, state="new", ironic=None, **fields):
        data = {"name": name, "site": "ams", "bmc_address": f"redfish://127.0.0.1/{name}"}
        host = host_records.create_host(
            SYSTEM, data | {"bmc_username": "u", "bmc_password": "marker-password"} | fields
        )
        if ironic:
            ownership.assign(host, ironic, "")
        host.state = state
        host.save()
        return Host.objects.get(pk=host.pk)

    def request(self, kind, host, actor=SYSTEM, key=None, **params):
        return operation_requests.request_operation(
            actor, {"kind": kind, "host": str(host.pk), "params": params}, key=key
        )

    def request_of(self, kind, ironic, actor=SYSTEM, **params):
        return operation_requests.request_operation(actor, {"kind": kind, "ironic": ironic.name, "params": params})

    def operator(self, name, *site_names):
        grants = [{"role": "operator", "site": site} for site in site_names]
        return Actor.for_user(user_accounts.create_user(SYSTEM, {"username": name, "grants": grants}))


@pytest.fixture
def records(db):
    return Records()
